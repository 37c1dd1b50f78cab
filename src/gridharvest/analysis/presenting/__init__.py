"""Figures and text as people and spreadsheets read them."""
