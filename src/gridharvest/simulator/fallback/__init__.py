"""Demand response: the scenario file, the nodes' states over time, and the power that they draw."""
