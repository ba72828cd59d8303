"""Long work that accuses nobody: robustness reports, and the papers' experiments."""
