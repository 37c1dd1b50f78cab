"""Print a query's result as a table, CSV or JSON. DuckDB does the formatting, and rows are streamed."""

import csv
import re
import sys
from collections.abc import Iterator
from itertools import islice

from duckdb import DuckDBPyRelation

from gridharvest.adapters.sql.quoting import literal
from gridharvest.analysis.presenting.spreadsheet import inert_text_sql
from gridharvest.harvester.cli.output.terminal import print_table, remark

MOST_TABLE_ROWS = 10_000
_ROWS_AT_A_TIME = 2048
_PLAIN_TYPE = re.compile(r"[A-Z]*INT(EGER)?|DOUBLE|FLOAT|BOOLEAN|DATE|TIMESTAMP[A-Z_ ]*")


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
    """DuckDB's own writer needs a file, and Python's takes several times as long as joining the cells in SQL."""
    cells = []
    for _, column_type, value in _columns(result):
        text = inert_text_sql(value) if column_type == "VARCHAR" else f"{value}::VARCHAR"
        quoted = f"""'"' || replace({text}, '"', '""') || '"'"""
        needs_quotes = (
            "false" if _PLAIN_TYPE.fullmatch(column_type) else rf"""regexp_matches({value}::VARCHAR, '[",\r\n]')"""
        )
        cells.append(f"CASE WHEN {needs_quotes} THEN {quoted} ELSE coalesce({text}, '') END")
    csv.writer(sys.stdout, lineterminator="\n").writerow(result.columns)
    for lines in _in_blocks(result, f"""coalesce(nullif(concat_ws(',', {", ".join(cells)}), ''), '""')"""):
        sys.stdout.write("\n".join(lines) + "\n")


def _in_blocks(result: DuckDBPyRelation, line: str) -> Iterator[list[str]]:
    rows = result.project(line).iter_rows()
    while block := [text for (text,) in islice(rows, _ROWS_AT_A_TIME)]:
        yield block


def _as_json(result: DuckDBPyRelation) -> None:
    members = ", ".join(f"{literal(name)}, {value}" for name, _, value in _columns(result))
    opening = "["
    for objects in _in_blocks(result, f"json_object({members})"):
        sys.stdout.write(opening + ",\n".join(objects))
        opening = ",\n"
    sys.stdout.write("[]\n" if opening == "[" else "]\n")


PRINTERS = {"table": _as_table, "csv": _as_csv, "json": _as_json}
