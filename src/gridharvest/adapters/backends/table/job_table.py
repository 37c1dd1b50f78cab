"""From a table's cells, in whichever format they came, to a batch of job records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from gridharvest.adapters.backends.table.column_choice import PLAIN_NUMBER, Choice, choose
from gridharvest.adapters.backends.table.column_names import KINDS, Candidate, Match
from gridharvest.adapters.backends.table.content_ids import ContentIds
from gridharvest.adapters.backends.table.proposals import column_options, mapping_advice, propose
from gridharvest.adapters.backends.table.records import job_records
from gridharvest.adapters.backends.table.sample import Sample
from gridharvest.adapters.contract import Batch, ReadOptions
from gridharvest.adapters.record import ESSENTIAL, TIME_COLUMNS
from gridharvest.adapters.tables.header import column_key
from gridharvest.adapters.tables.reading import Table
from gridharvest.common.errors import InputError

OPTIONAL = frozenset(KINDS.keys() - ESSENTIAL)
TIMES = frozenset((*TIME_COLUMNS, "wall_s", "cpu_s"))
SIZES = frozenset(("cores", "nodes", "gpus", "hosts"))


@dataclass(frozen=True)
class JobTable(Table):
    """A table of jobs. `query` gives the values as they were read, and `records` the job records that they make."""

    records: str
    notes: tuple[str, ...]

    def reads_like(self, other: Table) -> bool:
        return isinstance(other, JobTable) and (self.records, self.notes) == (other.records, other.notes)

    def as_batch(self, backend: str, ids: ContentIds) -> Batch:
        """Return the table's batch, with ids made by `ids` if it has none of its own."""
        return ids.added_to(self.batch(backend, self.records, self.notes), self.query, self.present)


def job_table(
    cells: pa.Table,
    first_row: Mapping[str, str],
    found: Mapping[str, Sequence[Candidate]],
    sample: Sample,
    options: ReadOptions,
    *,
    exported: bool = False,
) -> JobTable:
    """Return the first `cells` of a table with how it is to be read. `first_row` has a cell for each of its columns.

    Raises `InputError`, with a mapping to try, for a table that would give jobs with neither a time nor a size. One
    that gridharvest `exported` is taken as it is.
    """
    chosen = choose(found, sample)
    used = {column_key(name) for name in (*options.columns, *(choice.name for choice in chosen.values()))}
    unread = {name.strip(): cell for name, cell in first_row.items() if name.strip() and column_key(name) not in used}
    if not exported:
        _require_time_or_size(chosen, unread, sample)

    times = [chosen[name].field for name in TIME_COLUMNS if name in chosen]
    dated = any(map(sample.is_dated, times))
    notes = [*_common_names_note(chosen), *_unread_note(unread, chosen)]
    if not dated and not exported and any(sample.matching(time, PLAIN_NUMBER) for time in times):
        notes.append("A table's times are small numbers: they count from 1970-01-01 UTC (assumed).")
    query = sample.query({target: choice.field for target, choice in chosen.items()})
    lists = {target for target, choice in chosen.items() if sample.is_list(choice.field)}
    keys = {column_key(choice.name) for choice in chosen.values() if choice.match is not Match.MAPPED}
    misleading = [name for name in ("queue", "cpu_s") if column_key(name) in keys and name not in chosen]
    records = job_records(
        query, chosen.keys(), lists, misleading, options.timezone or "UTC", zero_is_never=dated and not exported
    )
    return JobTable(query, cells, [sample.origin], frozenset(chosen), records, tuple(notes))


def _require_time_or_size(chosen: Mapping[str, Choice], unread: Mapping[str, str], sample: Sample) -> None:
    # Our column may be empty, while one that we do not know has the values.
    read = {target for target, choice in chosen.items() if not unread or sample.has_values(choice.field)}
    if read & TIMES:
        return
    if not read & SIZES:
        raise InputError(f"{sample.origin}: no column gives a job's times or size; {mapping_advice(unread, read)}")
    if propose(unread, read).keys() & TIMES:
        raise InputError(f"{sample.origin}: no column gives a job's times; {mapping_advice(unread, read)}")


def _common_names_note(chosen: Mapping[str, Choice]) -> list[str]:
    readings = [
        f"{choice.name} as {target}"
        + (f" in {choice.unit}" if choice.field.scale != 1 else "")
        + (f" ({choice.remark})" if choice.remark else "")
        for target, choice in chosen.items()
        if choice.remark or choice.match not in (Match.MAPPED, Match.OWN)
    ]
    return [f"Columns read by their names (--column overrules them): {', '.join(readings)}"] if readings else []


def _unread_note(unread: Mapping[str, str], chosen: Mapping[str, Choice]) -> list[str]:
    derived = ["wait_s"] if {"submitted_at", "started_at"} <= chosen.keys() else []
    options = column_options(propose(unread, [*chosen, *derived]))
    advice = f". Perhaps (check each one and its unit): {options}" if options else ""
    return [f"Columns not read (--column maps them): {', '.join(unread)}{advice}"] if unread else []
