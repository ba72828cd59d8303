"""Signatures, time-stamps, the Merkle log and the bundle check. Never imports torch."""
