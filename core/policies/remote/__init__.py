"""A suspect behind someone else's API. Needs no torch."""
