"""Demand response: the nodes' states over time, and the power that they draw."""
