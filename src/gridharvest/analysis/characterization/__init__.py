"""How a site is used: job sizes, daily rhythm, utilization, users, applications and waits."""
