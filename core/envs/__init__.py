"""Environment profiles and batched rollouts. Nothing here needs torch."""
