"""Fetch what is new from the configured sources."""
