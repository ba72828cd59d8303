"""A suspect tested against a fingerprint set."""
