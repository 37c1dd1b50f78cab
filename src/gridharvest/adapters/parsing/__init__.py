"""Cut bytes into records that DuckDB can take: Arrow arrays, JSON and XML documents."""
