"""Configuration, store, harvesting, daemon, job probe, demo and the command line."""
