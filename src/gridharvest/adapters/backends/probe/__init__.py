"""What `gridharvest probe` recorded."""
