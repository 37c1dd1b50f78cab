from gridharvest.adapters.backends.table import csv_jobs, parquet_jobs, xlsx_jobs
from gridharvest.adapters.contract import Format

FORMATS = [
    Format("csv", csv_jobs.recognises, csv_jobs.read, generic=True, advice=csv_jobs.advice),
    Format("parquet", parquet_jobs.recognises, parquet_jobs.read),
    Format("xlsx", xlsx_jobs.recognises, xlsx_jobs.read, generic=True, advice=xlsx_jobs.advice),
]
