"""Configuration, harvesting, importing, the daemon, repair, the job probe and the demo."""
