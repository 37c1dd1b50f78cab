"""OpenStack Nova: instances as jobs, hypervisors as hosts."""
