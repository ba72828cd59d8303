"""Containers that hold named weights but no graph. All are read as data, and need no torch."""
