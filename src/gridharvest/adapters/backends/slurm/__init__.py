"""Slurm accounting."""
