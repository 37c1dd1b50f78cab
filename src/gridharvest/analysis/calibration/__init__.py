"""Fit a site model to the store, and score it against the log."""
