"""Simulate every combination of some settings, and compare the results."""
