"""The independent agents that calibrate verdicts."""
