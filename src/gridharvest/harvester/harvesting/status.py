"""Each source's lag, counts and last error."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gridharvest.adapters.source import Source
from gridharvest.harvester.configuration.location import DEFAULT_CONFIGURATION
from gridharvest.harvester.configuration.model import Configuration, load_configuration
from gridharvest.harvester.configuration.scheduling import longest_pause
from gridharvest.harvester.harvesting.journal import Entry, is_out_of_date, read_journal
from gridharvest.store.location import DEFAULT_STORE, StorePath
from gridharvest.store.reading import connect

# `harvest` is run by someone else's clock, and is taken to run daily.
_UNSCHEDULED_LIMIT = timedelta(hours=26)
# The longest that the pace holds records back, and a margin.
_PUBLICATION_DELAY = timedelta(minutes=65)

_COUNTS = """
    SELECT source, sum(jobs), max(newest), sum(rejects), sum(gaps) FROM (
        SELECT source, count(*) AS jobs, max(ended_at) AS newest, 0 AS rejects, 0 AS gaps FROM job_sources GROUP BY 1
        UNION ALL SELECT source, 0, NULL, count(*), 0 FROM rejects GROUP BY 1
        UNION ALL SELECT source, 0, NULL, 0, count(*) FROM gaps GROUP BY 1
    ) GROUP BY 1 ORDER BY 1"""


@dataclass(frozen=True)
class SourceStatus:
    """How one source stands. `state` is ok, failing, late, never harvested, or not configured (as imports are).

    `lag_s` is the age of the last harvest that reached the store in full. `last_error` is None once the source has
    succeeded again; `earlier_error` then has it.
    """

    source: str
    state: str
    ok: bool
    lag_s: float | None
    jobs: int
    newest_job_at: datetime | None
    rejects: int
    gaps: int
    last_attempt_at: datetime | None
    last_success_at: datetime | None
    failures: int
    last_error: str | None
    earlier_error: str | None
    error_at: datetime | None


def status(
    configuration: str | os.PathLike[str] | None = DEFAULT_CONFIGURATION,
    store: StorePath | None = None,
    *,
    max_lag: timedelta | None = None,
) -> list[SourceStatus]:
    """Return the status of each configured source, and then of the store's other sources.

    With no `configuration`, every source that was ever harvested counts as configured.
    """
    settings = load_configuration(configuration) if configuration else None
    path = Path(store or (settings.store if settings else DEFAULT_STORE))
    counts = {}
    if path.exists() or not (settings and settings.sources):
        with connect(path) as connection:
            counts = {name: rest for name, *rest in connection.sql(_COUNTS).fetchall()}
    journal = read_journal(path)
    if is_out_of_date(path):
        for entry in journal.values():
            entry.fail(f"the harvester cannot write in {path.resolve().parent}; its log says why")
    if settings:
        limits = {
            source.name: lag_limit(source, settings, journal.get(source.name, Entry()).by_daemon)
            for source in settings.sources
        }
    else:
        limits = dict.fromkeys(journal, _UNSCHEDULED_LIMIT)
    found = []
    for name in dict.fromkeys([*limits, *counts]):
        entry = journal.get(name, Entry())
        state = state_of(entry, max_lag or limits[name]) if name in limits else "not configured"
        jobs, newest, rejects, gaps = counts.get(name, (0, None, 0, 0))
        found.append(
            SourceStatus(
                source=name,
                state=state,
                ok=state in ("ok", "not configured"),
                lag_s=lag_s(entry),
                jobs=jobs,
                newest_job_at=newest and newest.astimezone(UTC),
                rejects=rejects,
                gaps=gaps,
                last_attempt_at=entry.last_attempt,
                last_success_at=entry.last_success,
                failures=entry.failures,
                last_error=entry.last_error if entry.failures else None,
                earlier_error=None if entry.failures else entry.last_error,
                error_at=entry.last_error_at,
            )
        )
    return found


def lag_limit(source: Source, settings: Configuration, by_daemon: bool) -> timedelta:
    """Return the lag beyond which `source` is late: two pauses of its schedule, and time for publication."""
    if not (by_daemon or source.every or source.cron):
        return _UNSCHEDULED_LIMIT
    return 2 * longest_pause(source.every or settings.daemon.every, source.cron) + _PUBLICATION_DELAY


def lag_s(entry: Entry) -> float | None:
    """Return the seconds since the last successful harvest began, or None if there was none."""
    if not entry.last_success:
        return None
    return max(0.0, round((datetime.now(UTC) - entry.last_success).total_seconds(), 3))


def state_of(entry: Entry, limit: timedelta) -> str:
    """Return failing, never harvested, late or ok. A source is late if its lag is over `limit`."""
    if entry.failures:
        return "failing"
    if (lag := lag_s(entry)) is None:
        return "never harvested"
    return "late" if lag > limit.total_seconds() else "ok"
