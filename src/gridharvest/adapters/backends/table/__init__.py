"""Job tables, CSV or Parquet, under the column names of the jobs view."""
