"""The DIRAC workload management system."""
