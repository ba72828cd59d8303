"""Agents that an owner suspects of being copies."""
