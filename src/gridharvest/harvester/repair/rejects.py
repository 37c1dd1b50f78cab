"""Read rejected records again, after an upgrade or a correction at their source."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import msgspec

from gridharvest.adapters.conform import MAX_REJECT_CHARS
from gridharvest.adapters.contract import Batch, FileDigests, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.record import TABLE_BACKENDS
from gridharvest.adapters.registry import formats
from gridharvest.adapters.source import Source
from gridharvest.common.errors import InputError
from gridharvest.harvester.configuration.model import load_configuration
from gridharvest.harvester.harvesting.checking import describe_failure
from gridharvest.store.database import first_value
from gridharvest.store.files.sidecars import work_folder
from gridharvest.store.location import DEFAULT_STORE, StorePath
from gridharvest.store.merging import Merged, last_stored_row, merge
from gridharvest.store.publication import Draft, publishing
from gridharvest.store.reading import connect
from gridharvest.store.staging import Staged, stage

# A line of these would be read without its file's header, and wrongly.
_NEED_THEIR_HEADER = ("swf", "slurm", *TABLE_BACKENDS)
_OWN_TEXT = "the table rejects"
_A_DAY = timedelta(days=1)


@dataclass
class Retried:
    """The jobs `added`, and the rejects `resolved` and `remaining`. `problems` names what could not be read again."""

    added: int = 0
    resolved: int = 0
    remaining: int = 0
    problems: list[str] = field(default_factory=list)


def retry_rejects(store: StorePath = DEFAULT_STORE, configuration: str | os.PathLike[str] | None = None) -> Retried:
    """Read each reject's source or imported file again, and its own text where that makes sense alone.

    A reject is deleted only once its job has been read.
    """
    configured = load_configuration(configuration).chosen_sources() if configuration else []
    sources = {source.name: source for source in configured}
    result = Retried()
    staged: list[Staged] = []
    with work_folder(Path(store)) as folder:
        with connect(store) as connection:
            for name, batches, options in _readings(connection, sources):
                try:
                    staged.extend(stage(batches, options, folder))
                except (InputError, OSError) as error:
                    result.problems.append(f"{name}: {describe_failure(error)}")
        with publishing(Path(store)) as draft:
            last_row = last_stored_row(draft.connection)
            merged = merge(draft, staged, with_rejects=False)
            result.added = merged.added
            result.resolved = _delete_resolved(draft, last_row, staged, merged) if staged else 0
            result.remaining = first_value(draft.connection, "SELECT count(*) FROM rejects")
            draft.changed |= bool(result.resolved)
    return result


def _readings(
    connection: duckdb.DuckDBPyConnection, sources: dict[str, Source]
) -> Iterator[tuple[str, Iterator[Batch], ReadOptions]]:
    """Yield each way to read the rejects again, as the source's name, the batches and their options.

    A reject's own text comes first: its file or source has more context, and so should win.
    """
    groups = connection.sql(f"""
        SELECT source, backend, read_options, list(DISTINCT file), min(rejected_at), max(rejected_at),
            list(text) FILTER (length(text) < {MAX_REJECT_CHARS})
        FROM rejects GROUP BY ALL""").fetchall()
    periods: dict[str, list[datetime]] = {}
    for name, backend, options_json, files, first, last, texts in groups:
        options = msgspec.json.decode(options_json, type=ReadOptions)
        if backend not in _NEED_THEIR_HEADER:
            own_texts = [Input(_OWN_TEXT, f"{text}\n".encode()) for text in texts or ()]
            yield name, _read(own_texts, backend, options), options
        if name in sources:
            periods.setdefault(name, []).extend((first.astimezone(UTC), last.astimezone(UTC)))
        else:
            yield name, _read_files(files, backend, options), options
    for name, times in periods.items():
        source = sources[name]
        # A first harvest rejects records that are years old, and a reject has no time of its own.
        oldest = first_value(connection, "SELECT min(ended_at) FROM jobs WHERE source = ?", name)
        since = source.since or min(oldest or min(times) - 30 * _A_DAY, *times) - _A_DAY
        yield name, source.fetch_again(since, max(times)), source.read_options


def _read_files(names: list[str], backend: str, options: ReadOptions) -> Iterator[Batch]:
    inputs = [Input(name, Path(name)) for name in names if Path(name).is_file()]
    files = {file.name: FileDigests.of(file) for file in inputs}
    for batch in _read(inputs, backend, options):
        yield replace(batch, files=files)


def _read(inputs: list[Input], backend: str, options: ReadOptions) -> Iterator[Batch]:
    candidates = [format for format in formats() if format.name == backend]
    for format in candidates:
        mapped = format.generic and bool(options.columns)
        fitting = [file for file in inputs if mapped or format.recognises(file)]
        yield from _read_readable(format, fitting, options)


def _read_readable(format: Format, inputs: list[Input], options: ReadOptions) -> Iterator[Batch]:
    """Yield the batches of those `inputs` that can be read, halving the list to find the ones that cannot."""
    if not inputs:
        return
    try:
        yield from format.read(inputs, options)
    except InputError:
        if middle := len(inputs) // 2:
            yield from _read_readable(format, inputs[:middle], options)
            yield from _read_readable(format, inputs[middle:], options)


def _delete_resolved(draft: Draft, last_row: int, staged: list[Staged], merged: Merged) -> int:
    """Delete the rejects whose jobs have now been read, and return their number.

    A reject whose id could not be read is matched by the id of an added job standing in its text.
    """
    # An old text still fails after its source was corrected, so only the source's verdict keeps a reject.
    from_origin = [number for number, batch in enumerate(staged) if _OWN_TEXT not in batch.origins]
    resolved: int = first_value(
        draft.connection,
        rf"""
        DELETE FROM rejects WHERE rowid IN (
            SELECT old.rowid FROM rejects old JOIN {merged.accepted_records} accepted USING (backend, job_id)
            WHERE old.site IS NULL OR old.site = accepted.site
            UNION
            SELECT place FROM (
                SELECT rowid AS place, backend, site, unnest(regexp_extract_all(text, '[\w.\[\]-]+')) AS job_id
                FROM rejects WHERE job_id IS NULL
            ) old JOIN (FROM job_records WHERE rowid > {last_row}) added USING (backend, job_id)
            WHERE old.site IS NULL OR old.site = added.site
        ) AND text NOT IN (SELECT raw FROM {merged.staged_records} WHERE raw IS NOT NULL AND batch IN {from_origin})""",
    )
    return resolved
