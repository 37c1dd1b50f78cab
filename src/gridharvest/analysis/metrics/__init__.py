"""Site figures for Prometheus: usage, waits, failures and bad hosts, in windows that end now."""
