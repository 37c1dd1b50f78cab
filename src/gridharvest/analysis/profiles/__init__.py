"""What each workload needs, and what it should ask for."""
