"""What the service, its clients and the evidence exchange. Needs neither torch nor NumPy."""
