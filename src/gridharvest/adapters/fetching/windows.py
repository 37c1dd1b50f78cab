"""Sources that ask a server for the records of a period."""

from abc import abstractmethod
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from gridharvest.adapters.contract import Batch
from gridharvest.adapters.fetching.settings import Duration
from gridharvest.adapters.source import Cursor, Fetched, Source

FIRST_HARVEST = timedelta(days=30)


class WindowedSource(Source):
    overlap: Duration = timedelta(minutes=30)
    """How far each harvest reaches back into the last, for late and corrected records."""
    window: Duration = timedelta(days=1)
    """The longest period asked for at once."""
    retention: Duration | None = None
    """How long the server keeps records. A cursor older than this is reported as a gap."""

    @abstractmethod
    def fetch_window(self, start: datetime, end: datetime) -> Iterator[Batch]:
        """The records that ended or changed from `start` to `end`. Both are in UTC."""

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        start, gap = self.since or now - FIRST_HARVEST, None
        if cursor:
            reached = datetime.fromisoformat(cursor["until"])
            # After the clock was wrongly ahead, only the last cursor before that can be trusted.
            if reached > now:
                reached = min(datetime.fromisoformat(cursor["from"]), now)
            start = reached - self.overlap
            if self.retention and reached < now - self.retention:
                gap = (
                    f"the server may have purged records from {reached:%Y-%m-%d %H:%M} "
                    f"to {now - self.retention:%Y-%m-%d %H:%M} UTC before they were harvested"
                )
        for first, last in self._windows(start, now):
            yield Fetched(self.fetch_window(first, last), {"from": start.isoformat(), "until": last.isoformat()}, gap)
            gap = None

    def fetch_again(self, since: datetime, until: datetime) -> Iterator[Batch]:
        for first, last in self._windows(since, until):
            yield from self.fetch_window(first, last)

    def _windows(self, start: datetime, end: datetime) -> Iterator[tuple[datetime, datetime]]:
        start, end = start.astimezone(UTC), end.astimezone(UTC)
        while start < end:
            yield start, min(start + self.window, end)
            start += self.window
