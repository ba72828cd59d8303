"""The algorithms. Internal: no HTTP, no database, no queue."""
