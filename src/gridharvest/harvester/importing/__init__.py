"""Bring files into the store by hand."""
