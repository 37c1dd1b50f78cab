"""A page for one user or account, which shows nobody else."""
