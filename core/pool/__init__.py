"""Independent agents: references that shape masks, and controls that calibrate verdicts."""
