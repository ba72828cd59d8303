"""Speed and memory, each against a baseline in the same run. Not part of the package."""
