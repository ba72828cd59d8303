"""The experiments of the two papers, and an owner's robustness report."""
