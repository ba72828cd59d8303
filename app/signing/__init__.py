"""The Ed25519 keys of owners and of the service."""
