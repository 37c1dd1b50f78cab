"""Write results as CSV."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from gridharvest.analysis.presenting.spreadsheet import inert_text_sql
from gridharvest.common.atomic_files import replacing
from gridharvest.common.quoting import identifier
from gridharvest.store.database import open_database


def write_table(parts: Iterable[pd.DataFrame], path: Path, store: Path | None = None) -> None:
    """Write one table from its parts, with times in UTC. A name that ends in .gz or .zst is compressed.

    The file is no more open than the `store` that the table comes from.
    """
    with (
        replacing(path, store) as draft,
        draft.open("wb") as file,
        open_database() as connection,
        TemporaryDirectory() as folder,
    ):
        # DuckDB cannot append to a file.
        scratch = Path(folder, f"part{path.suffix}")
        for number, frame in enumerate(parts):
            connection.from_df(frame).project(_as_written(frame)).write_csv(str(scratch), header=not number)
            with scratch.open("rb") as part:
                shutil.copyfileobj(part, file)
            scratch.unlink()


def _as_written(frame: pd.DataFrame) -> str:
    """Return SQL for the columns as they are written: times in ISO 8601, and text that no spreadsheet would run."""
    columns = []
    for name, kind in frame.dtypes.items():
        value = column = identifier(str(name))
        if kind.kind == "M":
            value = f"replace(make_timestamp(epoch_us({column}))::VARCHAR, ' ', 'T') || '+00:00'"
        elif kind.kind == "O":
            value = inert_text_sql(f"{column}::VARCHAR")
        columns.append(f"{value} AS {column}")
    return ", ".join(columns)
