"""Long work. The job's row is the truth about it."""
