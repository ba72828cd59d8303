"""Reinforcement-learning algorithms, and the run that surrounds them."""
