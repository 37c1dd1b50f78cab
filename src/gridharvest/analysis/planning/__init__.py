"""Size a production from a small sample of its jobs."""
