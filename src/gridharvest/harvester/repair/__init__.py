"""Mend and tidy the store. Each of these is safe while the daemon runs."""
