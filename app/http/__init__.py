"""The conventions that every route shares."""
