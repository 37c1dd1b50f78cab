"""One self-contained HTML page on the store."""
