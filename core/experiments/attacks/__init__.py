"""The attacks that only the papers' experiments use."""
