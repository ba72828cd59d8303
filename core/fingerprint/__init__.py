"""Masks, verification, calibration and the verdict."""
