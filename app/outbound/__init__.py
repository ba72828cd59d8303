"""Requests to addresses that users choose: remote agents and webhooks."""
