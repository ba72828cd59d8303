"""Fingerprint sets. Their masks and keys never leave the service."""
