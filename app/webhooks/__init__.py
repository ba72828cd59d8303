"""Telling owners what happened, by Standard Webhooks."""
