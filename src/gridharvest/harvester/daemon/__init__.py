"""Harvest for ever: schedules, signals, logs and metrics."""
