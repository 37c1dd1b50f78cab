import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.samples import Sample

CSV = """\
job_id,user_name,state,started_at,wall_s,cores
1,José,completed,2026-03-14 10:00:00,1234.5,4
2,bo,failed,2026-03-02 15:30:00,60.25,1
"""


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


ROWS = [["job_id", "wall_s"], [1, 5], [2, 6.5]]
SAMPLES = [
    Sample("csv", "csv", CSV, 2, CSV + "3,bo,failed,2026-03-02 15:30:00,#REF!,1\n", 4),
    Sample(
        "parquet",
        "parquet",
        parquet(job_id=[1, 2], wall_s=[5.0, 6.5]),
        2,
        parquet(job_id=[1, None, 2], wall_s=[5, 6, 7]),
        2,
    ),
    Sample("xlsx", "xlsx", workbook(Jobs=ROWS), 2, workbook(Jobs=[*ROWS, [3, "#REF!"]]), 4),
]
