"""OpenNebula: the accounting history as jobs, and its hosts."""
