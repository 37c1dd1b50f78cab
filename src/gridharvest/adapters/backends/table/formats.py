from gridharvest.adapters.backends.table import csv_jobs, parquet_jobs
from gridharvest.adapters.contract import Format

FORMATS = [
    Format("csv", csv_jobs.recognises, csv_jobs.read, generic=True),
    Format("parquet", parquet_jobs.recognises, parquet_jobs.read),
]
