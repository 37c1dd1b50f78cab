"""Keep a small table equal to rows that Python holds, without rewriting it when it already is."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from gridharvest.store.publication import Draft


def load_rows(draft: Draft, like: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Fill the temporary table `wanted`, which has the columns of the table `like`."""
    shape = draft.connection.sql(f"FROM {like}")
    structure = [dict(zip(shape.columns, map(str, shape.types), strict=True))]
    draft.connection.execute(
        "CREATE OR REPLACE TEMP TABLE wanted AS SELECT item.* FROM (SELECT unnest(from_json(?, ?)) AS item)",
        [msgspec.json.encode(rows).decode(), msgspec.json.encode(structure).decode()],
    )


def replace_rows(draft: Draft, table: str, where: str) -> bool:
    """Replace the rows of `table` that meet `where` by those of `wanted`; say whether they differed."""
    stored = f"FROM {table} WHERE {where}"
    if not draft.connection.sql(f"({stored} EXCEPT FROM wanted) UNION ALL (FROM wanted EXCEPT {stored})").fetchall():
        return False
    draft.connection.execute(f"DELETE {stored}; INSERT INTO {table} SELECT DISTINCT * FROM wanted")
    draft.changed = True
    return True
