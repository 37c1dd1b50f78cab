"""What every analysis asks of the store: which jobs, when they ran, how they ended, and how large their site is."""
