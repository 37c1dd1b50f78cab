"""Sources that ask a server for the records of a period."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from gridharvest.adapters.contract import Batch, Cursor
from gridharvest.adapters.fetching.settings import Duration
from gridharvest.adapters.source import Fetched, Source

FIRST_HARVEST = timedelta(days=30)
_LEAPS_KEPT = 8


def _before_the_clock_leapt(leaps: list[list[str]], ahead: timedelta, now: datetime, default: datetime) -> datetime:
    """Return the time from which to harvest again, after a clock that ran `ahead` has been put right.

    While it was ahead, each harvest asked for a period that had not come, and found nothing. `leaps` are the last long
    pauses between harvests, and the wrong step forward looked like one of them. If none fits, return `default`.
    """
    spans = [(datetime.fromisoformat(first), datetime.fromisoformat(last)) for first, last in leaps]
    return min((first for first, last in spans if last - first >= ahead and first <= now), default=default)


class WindowedSource(Source):
    """The base of sources that ask for one period after another. The cursor is the end of the last period."""

    overlap: Duration = timedelta(minutes=30)
    """How far each harvest reaches back into the last, for late and corrected records."""
    window: Duration = timedelta(days=1)
    """The longest period asked for at once."""
    retention: Duration | None = None
    """How long the server keeps records. A cursor older than this is reported as a gap."""

    @abstractmethod
    def fetch_window(self, start: datetime, end: datetime) -> Iterator[Batch]:
        """Yield the records that ended or changed from `start` to `end`. Both are in UTC."""

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        start = self.since or now - FIRST_HARVEST
        gap = None
        leaps: list[list[str]] = cursor.get("leaps", [])
        if cursor:
            reached = datetime.fromisoformat(cursor["until"])
            if reached - self.overlap > now:
                reached = _before_the_clock_leapt(leaps, reached - now - self.overlap, now, start)
                leaps = []
            reached = min(reached, now)
            start = reached - self.overlap
            if self.since:
                start = max(start, min(self.since, reached))
            if self.retention and reached < now - self.retention:
                gap = (
                    f"the server may have purged records from {reached:%Y-%m-%d %H:%M} "
                    f"to {now - self.retention:%Y-%m-%d %H:%M} UTC before they were harvested"
                )
            if now - reached > self.overlap:
                leaps = [*leaps, [reached.isoformat(), now.isoformat()]][-_LEAPS_KEPT:]
        for first, last in self._windows(start, now):
            yield Fetched(self.fetch_window(first, last), {"until": last.isoformat(), "leaps": leaps}, gap)
            gap = None

    def fetch_again(self, since: datetime, until: datetime) -> Iterator[Batch]:
        for first, last in self._windows(since, until):
            yield from self.fetch_window(first, last)

    def _windows(self, start: datetime, end: datetime) -> Iterator[tuple[datetime, datetime]]:
        start = start.astimezone(UTC)
        end = end.astimezone(UTC)
        while start < end:
            yield start, min(start + self.window, end)
            start += self.window


class CloudSource(WindowedSource):
    """The base of sources of virtual machines, which may run for years and so are stored before they end.

    A running machine has one record with no end, which each recount updates.
    """

    recount: Duration = timedelta(hours=1)
    """How often all running machines are listed, to bring their `wall_s` up to date."""

    @abstractmethod
    def fetch_running(self, now: datetime) -> Iterator[Batch]:
        """Yield the record of every machine that has not ended, with its time up to `now`."""

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        for step in super().fetch(cursor, now):
            cursor = cursor | step.cursor
            yield replace(step, cursor=cursor)
        if not cursor:  # `since` is still to come
            return
        if "counted" not in cursor or abs(now - datetime.fromisoformat(cursor["counted"])) >= self.recount:
            yield Fetched(self.fetch_running(now), cursor | {"counted": now.isoformat()})
