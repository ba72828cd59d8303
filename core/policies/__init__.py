"""The policy interfaces, and one reader for each file format."""
