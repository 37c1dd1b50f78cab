"""The DuckDB file: its schema, and how batches are staged, merged and published."""
