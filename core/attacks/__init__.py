"""What a thief does to a stolen policy."""
