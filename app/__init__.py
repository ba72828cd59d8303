"""The HTTP API, one folder a feature. Never imports torch. Only the HTTP surface is public."""
