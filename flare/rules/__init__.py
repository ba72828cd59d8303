"""The versioned rules: each one's tests, and its decision. Needs NumPy and SciPy, but no torch."""
