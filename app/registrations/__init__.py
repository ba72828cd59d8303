"""Signed registrations, their receipts, and reveals."""
