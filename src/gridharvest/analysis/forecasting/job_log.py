"""A site's finished, running and waiting jobs as arrays, which can be turned back to an earlier moment."""

from dataclasses import dataclass, replace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from gridharvest.analysis.jobs.outcomes import REPLAYED_CORES
from gridharvest.analysis.simulation.replay import replay_of_rows
from gridharvest.simulator.jobs import Flags, Floats, Integers, Jobs
from gridharvest.simulator.model.site import Site

_LIMIT = "nullif(time_limit_s, 0)"
# What jobs have in common with those like them, from the most alike to the least.
_KINDS = (
    f"user_name, coalesce(job_name, workload), queue, cores, gpus, {_LIMIT}",
    f"user_name, workload, queue, {_LIMIT}",
    f"user_name, workload, {_LIMIT} IS NULL",
    f"queue, {_LIMIT} IS NULL",
    f"{_LIMIT} IS NULL",
)
_COLUMNS = {
    "start_s": "coalesce(start_s, 'inf')",
    "end_s": "coalesce(end_s, 'inf')",
    "eligible_s": "coalesce(epoch(eligible_at), 'nan')",
    "was_interrupted": "state IN ('preempted', 'requeued', 'node_fail')",
    "is_held": "state = 'held'",
    "place": "coalesce(place, -1)",
    "given_run_s": "coalesce(run_s, 'nan')",
    "hosts": "coalesce(hosts, [host])",
} | {f"kind_{level}": f"(hash({columns}) >> 1)::BIGINT" for level, columns in enumerate(_KINDS)}
_MOST_RECENT = 20_000


@dataclass(frozen=True)
class JobLog:
    """Each array has an entry for each of the jobs, which are in order of submission."""

    jobs: Jobs
    """What they ask of the site. `run_s` means nothing here."""
    job_id: pa.ChunkedArray
    start_s: Floats
    """Infinite for a job that has not started, or never did."""
    end_s: Floats
    """When it ended or was withdrawn. It is infinite for a job that is still there."""
    eligible_s: Floats
    """When nothing of its own kept it any longer, or NaN."""
    was_interrupted: Flags
    """Whether it was stopped to be run again, so that it needed longer than it ran."""
    is_held: Flags
    serial: Integers
    """Its position in the log as that was read."""
    place: Integers
    """Its row in the queue that is to be forecast, or -1."""
    given_run_s: Floats
    """The run time that a caller has fixed, or NaN."""
    hosts: pa.ChunkedArray
    kinds: Integers
    """A column for each degree of likeness, from the closest on. Like jobs have the same number in it."""

    def __len__(self) -> int:
        return len(self.jobs)

    def take(self, which: Integers) -> "JobLog":
        """Return the jobs at these positions."""
        columns = vars(self).items()
        taken: dict[str, Any] = {
            name: each[which] if isinstance(each, np.ndarray) else each.take(which) for name, each in columns
        }
        return JobLog(**taken)

    def as_known_at(self, at_s: float, *, is_when_seen: bool = False) -> "JobLog":
        """Return the jobs that were there at the moment and the latest before them, without what happened later.

        `is_when_seen` says that the jobs with a `place` are from a queue that was seen at this very moment.
        """
        submitted = int(np.searchsorted(self.jobs.submit_s, at_s, "right"))
        is_recent = np.arange(submitted) >= submitted - _MOST_RECENT
        known = self.take(np.flatnonzero(is_recent | (self.end_s[:submitted] > at_s)))
        has_ended = known.end_s <= at_s
        # Only a queue that was seen at the moment can tell a begin time from a hold that is lifted later.
        is_stated = (known.place >= 0) & is_when_seen
        eligible_s = np.where(is_stated | (known.eligible_s <= at_s), known.eligible_s, np.nan)
        # A job that is submitted at this instant has yet to meet the scheduler.
        has_started = (known.start_s <= at_s) & (is_stated | (known.jobs.submit_s < at_s))
        # A waiting job's age counts from then. Of other jobs, only a delay that no other job caused would repeat.
        is_own = (known.jobs.begin_s == eligible_s) & (known.jobs.array_limit == 0)
        begin_s = np.where(is_own | ~(has_started | has_ended), eligible_s, np.nan)
        return replace(
            known,
            jobs=replace(known.jobs, begin_s=begin_s),
            start_s=np.where(has_started, known.start_s, np.inf),
            end_s=np.where(has_ended, known.end_s, np.inf),
            eligible_s=eligible_s,
            was_interrupted=known.was_interrupted & has_ended,
            is_held=known.is_held & is_stated,
        )


def read_job_log(connection: duckdb.DuckDBPyConnection, rows: str, site: Site) -> JobLog | None:
    """Return those of the `rows` that have a size, or None if none has.

    `rows` is a subquery like `timed_jobs`, with the further columns `place` and `run_s`.
    """
    sized = f"""(
        SELECT * REPLACE (1 AS attempt, 1::DOUBLE AS wall_s, NULL::DOUBLE AS cpu_s) FROM {rows}
        WHERE {REPLAYED_CORES} > 0 AND submit_s IS NOT NULL
    )"""
    if not connection.execute(f"SELECT 1 FROM {sized} LIMIT 1").fetchall():
        return None
    replay, table = replay_of_rows(connection, sized, _COLUMNS)
    kinds = [name for name in _COLUMNS if name.startswith("kind_")]
    return JobLog(
        jobs=replay.jobs_for([site]),
        job_id=replay.job_id,
        serial=np.arange(len(table)),
        hosts=table["hosts"],
        kinds=np.column_stack([table[name].to_numpy() for name in kinds]),
        **{name: table[name].to_numpy() for name in _COLUMNS.keys() - {"hosts", *kinds}},
    )
