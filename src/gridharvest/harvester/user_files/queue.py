"""A saved list of the jobs that were running and waiting."""

import os
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from gridharvest.adapters.contract import ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.record import LIVE_COLUMNS
from gridharvest.adapters.registry import discover, queue_format
from gridharvest.common.errors import InputError, UnrecognisedInput
from gridharvest.common.instants import epoch_seconds, instant_at, parse_instant
from gridharvest.common.zones import known_zone
from gridharvest.store.database import open_database
from gridharvest.store.queue_staging import stage_queue


def read_queue(
    path: str | os.PathLike[str], at: datetime | str | None = None, timezone: str | None = None
) -> pd.DataFrame:
    """Return the running and waiting jobs in a back end's saved output, with the columns of the view `live_jobs`.

    `at` is when it was saved; the default is the latest time that the file shows. `timezone` is for times that state
    none, and is UTC by default. Raises `InputError` for a file of another kind, and for any job that cannot be read.
    """
    source = Input(str(path), Path(path))
    try:
        timezone = known_zone(timezone or "UTC")
        at = parse_instant(at) if isinstance(at, str) else at
        format = queue_format(source)
    except ValueError as error:
        raise InputError(str(error)) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    if format is None:
        known = ", ".join(sorted({each.name for each in discover("queues")}))
        raise UnrecognisedInput(
            f"{path}: not a list of running and waiting jobs ({known}); docs/queue.md has the commands that save one"
        )
    seen_at = instant_at(epoch_seconds(at, timezone)) if at else None
    options = ReadOptions(timezone=timezone)
    with TemporaryDirectory(prefix="gridharvest-") as folder, open_database() as database:
        queue = stage_queue(format.read([source], options), options, seen_at, Path(folder))
        if queue.unreadable:
            raise InputError(queue.unreadable)
        if queue.batches:
            query = f"SELECT {', '.join(LIVE_COLUMNS)} FROM ({queue.jobs}) ORDER BY place"
        else:
            query = (
                f"SELECT {', '.join(f'NULL::{column.type} AS {name}' for name, column in LIVE_COLUMNS.items())} LIMIT 0"
            )
        jobs: pd.DataFrame = database.sql(query).df()
    return jobs
