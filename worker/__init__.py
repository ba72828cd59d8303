"""Runs jobs. Internal. Only `child` and `compute` load torch, in a process of their own."""
