"""What cutting power saves, whom it delays, and what incentive it can pay for."""
