"""Erasing policies and suspects, which touches every feature that stores something of them."""
