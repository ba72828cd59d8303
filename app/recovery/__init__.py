"""Noticing a database that went back in time, and making it safe to use."""
