"""Parties, their roles and their API keys."""
