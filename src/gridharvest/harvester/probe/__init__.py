"""Measure one job from the inside, on its worker node."""
