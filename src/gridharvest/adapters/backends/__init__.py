"""One subpackage per back end: `formats.py` normalizes its records, `sources.py` fetches them."""
