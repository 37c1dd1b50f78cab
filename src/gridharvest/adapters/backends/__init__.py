"""One subpackage per back end.

`formats.py` normalizes its records, `sources.py` fetches them, and `inventories.py` reads its host lists.
"""
