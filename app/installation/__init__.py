"""This copy of the service: its backups, its restores, and noticing that it was rolled back."""
