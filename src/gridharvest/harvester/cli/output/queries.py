"""Print a query's result as a table, CSV or JSON. DuckDB does the formatting, and rows are streamed."""

import csv
import sys
from collections.abc import Iterator
from itertools import islice

from duckdb import DuckDBPyRelation

from gridharvest.adapters.sql.quoting import literal
from gridharvest.analysis.presenting.spreadsheet import inert_text_sql
from gridharvest.harvester.cli.output.terminal import print_table, remark

MOST_TABLE_ROWS = 10_000


def _columns(result: DuckDBPyRelation) -> Iterator[tuple[str, str, str]]:
    """Each column's name, type and SQL. Columns are taken by place, since names may repeat."""
    for place, (name, column_type) in enumerate(zip(result.columns, map(str, result.types), strict=True), 1):
        value = f"#{place}"
        if column_type.startswith("TIMESTAMP"):
            value = f"regexp_replace(replace({value}::VARCHAR, ' ', 'T'), '([-+]\\d\\d)$', '\\1:00')"
        elif column_type in ("DOUBLE", "FLOAT"):
            value = f"CASE WHEN isfinite({value}) THEN {value} END"
        yield name, column_type, value


def _as_table(result: DuckDBPyRelation) -> None:
    rows = list(islice(result.iter_rows(), MOST_TABLE_ROWS + 1))
    print_table(result.columns, rows[:MOST_TABLE_ROWS])
    if len(rows) > MOST_TABLE_ROWS:
        remark(f"These are the first {MOST_TABLE_ROWS:,} rows; --format csv or json prints all.")


def _as_csv(result: DuckDBPyRelation) -> None:
    cells = (
        inert_text_sql(value) if column_type == "VARCHAR" else f"{value}::VARCHAR"
        for _, column_type, value in _columns(result)
    )
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(result.columns)
    writer.writerows(result.project(", ".join(cells)).iter_rows())


def _as_json(result: DuckDBPyRelation) -> None:
    members = ", ".join(f"{literal(name)}, {value}" for name, _, value in _columns(result))
    opening = "["
    for (row,) in result.project(f"json_object({members})").iter_rows():
        sys.stdout.write(opening + row)
        opening = ",\n"
    sys.stdout.write("[]\n" if opening == "[" else "]\n")


PRINTERS = {"table": _as_table, "csv": _as_csv, "json": _as_json}
