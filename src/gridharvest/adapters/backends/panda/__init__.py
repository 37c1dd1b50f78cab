"""The PanDA workload management system."""
