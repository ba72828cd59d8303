"""The service under load, with real PostgreSQL, Redis and an S3 server on loopback."""
