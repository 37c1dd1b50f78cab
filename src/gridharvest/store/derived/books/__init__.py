"""What each job used and costs: its energy, its CO2 and its charge, by the figures that the configuration gave."""
