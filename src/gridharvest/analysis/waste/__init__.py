"""What jobs held and did not use, what that cost, and what to ask for instead."""
