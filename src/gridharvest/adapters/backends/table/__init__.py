"""Job tables as CSV, Parquet or xlsx, under the jobs view's column names, common ones, or the user's mapping."""
