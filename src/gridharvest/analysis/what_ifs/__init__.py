"""Answers for a purchase: a what-if in words and pictures, and the fewest nodes that meet a bound."""
