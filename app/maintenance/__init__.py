"""What an operator does to a whole installation: checking, saving and restoring it."""
