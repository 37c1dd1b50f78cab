"""Print a query's result as a table, CSV or JSON. DuckDB does the formatting, and rows are streamed."""

import csv
import re
import sys
from collections.abc import Iterator

from gridharvest.analysis.presenting.spreadsheet import inert_text_sql
from gridharvest.cli.output.terminal import print_table, remark
from gridharvest.common.quoting import literal
from gridharvest.store.queries import Result

MOST_TABLE_ROWS = 10_000
_PLAIN_TYPE = re.compile(r"[A-Z]*INT(EGER)?|DOUBLE|FLOAT|BOOLEAN|DATE|TIMESTAMP[A-Z_ ]*")


def _columns(result: Result) -> Iterator[tuple[str, str, str]]:
    """Yield each column's name, type and SQL. Columns are taken by place, since names may repeat."""
    for place, (name, column_type) in enumerate(
        zip(result.relation.columns, map(str, result.relation.types), strict=True), 1
    ):
        value = f"#{place}"
        if column_type.startswith("TIMESTAMP"):
            value = f"regexp_replace(replace({value}::VARCHAR, ' ', 'T'), '([-+]\\d\\d)$', '\\1:00')"
        elif column_type in ("DOUBLE", "FLOAT"):
            value = f"CASE WHEN isfinite({value}) THEN {value} END"
        yield name, column_type, value


def _as_table(result: Result) -> None:
    rows = result.relation.limit(MOST_TABLE_ROWS + 1).fetchall()
    print_table(result.relation.columns, rows[:MOST_TABLE_ROWS])
    if len(rows) > MOST_TABLE_ROWS:
        remark(f"These are the first {MOST_TABLE_ROWS:,} rows; --format csv or json prints all.")


def _as_csv(result: Result) -> None:
    """Print the result as CSV. Cells are joined in SQL: DuckDB's writer needs a file, and Python's is slow."""
    cells = []
    for _, column_type, value in _columns(result):
        text = inert_text_sql(value) if column_type == "VARCHAR" else f"{value}::VARCHAR"
        quoted = f"""'"' || replace({text}, '"', '""') || '"'"""
        needs_quotes = (
            "false" if _PLAIN_TYPE.fullmatch(column_type) else rf"""regexp_matches({value}::VARCHAR, '[",\r\n]')"""
        )
        cells.append(f"CASE WHEN {needs_quotes} THEN {quoted} ELSE coalesce({text}, '') END")
    csv.writer(sys.stdout, lineterminator="\n").writerow(result.relation.columns)
    for lines in result.texts(f"""coalesce(nullif(concat_ws(',', {", ".join(cells)}), ''), '""')"""):
        sys.stdout.write("\n".join(lines) + "\n")


def _as_json(result: Result) -> None:
    members = ", ".join(f"{literal(name)}, {value}" for name, _, value in _columns(result))
    opening = "["
    for objects in result.texts(f"json_object({members})"):
        sys.stdout.write(opening + ",\n".join(objects))
        opening = ",\n"
    sys.stdout.write("[]\n" if opening == "[" else "]\n")


PRINTERS = {"table": _as_table, "csv": _as_csv, "json": _as_json}
