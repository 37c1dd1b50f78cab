"""Run one read of a queue into Parquet files, and say what its jobs were at the moment of the read."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from gridharvest.adapters.conform import conformed_queue_query
from gridharvest.adapters.contract import Batch, ReadOptions
from gridharvest.common.quoting import literal
from gridharvest.store.staging import Staged, stage

# A job that waits again may still show these of its last run.
_OF_A_RUN = ("started_at", "wait_s", "queued_s", "cpu_s", "host", "hosts")


@dataclass(frozen=True)
class StagedQueue:
    """One whole read of a queue. With no `seen_at`, its time is the latest that its records show."""

    options: ReadOptions
    seen_at: datetime | None
    batches: list[Staged]

    @property
    def unreadable(self) -> str | None:
        """How many records could not be read, and where and why the first could not. None if all could."""
        faults = [
            (origin, tally)
            for batch in self.batches
            for origin, tally in zip(batch.origins, batch.tallies, strict=True)
            if tally.rejected
        ]
        if not faults:
            return None
        origin, first = faults[0]
        count = sum(tally.rejected for _, tally in faults)
        return f"{origin}, {first.first_problem}" + (f" (and {count - 1} more)" if count > 1 else "")

    @property
    def job_count(self) -> int:
        return sum(tally.jobs for batch in self.batches for tally in batch.tallies)

    @property
    def jobs(self) -> str:
        """A query for the jobs, with the staged columns and each one's `place`. It needs at least one batch."""
        paths = ", ".join(literal(str(batch.path)) for batch in self.batches)
        seen_at = "max(greatest(seen_at, submitted_at, if(has_started, started_at, NULL))) OVER ()"
        if self.seen_at:
            seen_at = f"to_timestamp({self.seen_at.timestamp()})"
        while_started = (f"if(has_started, {name}, NULL) AS {name}" for name in _OF_A_RUN)
        since_start_s = "epoch(read_at) - epoch(started_at)"
        suspended_s = "coalesce(try_cast(extra ->> 'suspended_s' AS DOUBLE), 0)"
        return f"""
            SELECT * EXCLUDE (has_started, read_at) REPLACE (
                read_at AS seen_at, {", ".join(while_started)},
                if(has_started, NULL, expected_start_at) AS expected_start_at,
                CASE WHEN has_started AND coalesce(wall_s, epoch(started_at)) IS NOT NULL
                    THEN greatest(coalesce(wall_s, {since_start_s} - {suspended_s}), 0) END AS wall_s,
                if(state = 'suspended' AND {since_start_s} > wall_s, json_merge_patch(
                    coalesce(extra, '{{}}'), json_object('suspended_s', ({since_start_s} - wall_s)::BIGINT)
                ), extra) AS extra
            )
            FROM (
                SELECT *, state IN ('running', 'suspended') AS has_started, {seen_at} AS read_at,
                    file_index::BIGINT * {2**32} + file_row_number AS place
                FROM read_parquet([{paths}]) WHERE problem IS NULL AND skipped IS NULL
            )"""

    def delete_files(self) -> None:
        for batch in self.batches:
            batch.path.unlink(missing_ok=True)


def stage_queue(batches: Iterable[Batch], options: ReadOptions, seen_at: datetime | None, folder: Path) -> StagedQueue:
    """Stage all the `batches` of one read in `folder`."""
    return StagedQueue(options, seen_at, list(stage(batches, options, folder, conformed_queue_query)))
