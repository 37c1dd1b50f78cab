"""Fit a scheduler's settings to the recorded waits."""
