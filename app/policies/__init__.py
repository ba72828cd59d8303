"""Owners' policies."""
