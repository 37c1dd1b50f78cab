"""Run the store's jobs through the simulator."""
