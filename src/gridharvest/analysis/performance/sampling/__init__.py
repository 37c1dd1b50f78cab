"""Choose the jobs that measure hardware, and say which of them did like work."""
