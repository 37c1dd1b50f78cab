"""Sources of virtual machines, which may run for years and so are stored before they end."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from gridharvest.adapters.contract import Batch
from gridharvest.adapters.fetching.settings import Duration
from gridharvest.adapters.fetching.windows import WindowedSource
from gridharvest.adapters.source import Cursor, Fetched


class CloudSource(WindowedSource):
    """A running machine has one record with no end. Its identity never changes, so recounts update it."""

    recount: Duration = timedelta(hours=1)
    """How often all running machines are listed, to bring their `wall_s` up to date."""

    @abstractmethod
    def fetch_running(self, now: datetime) -> Iterator[Batch]:
        """Every machine that has not ended, with its time up to `now`."""

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        for step in super().fetch(cursor, now):
            cursor = cursor | step.cursor
            yield replace(step, cursor=cursor)
        if not cursor:  # `since` is still to come
            return
        if "counted" not in cursor or abs(now - datetime.fromisoformat(cursor["counted"])) >= self.recount:
            yield Fetched(self.fetch_running(now), cursor | {"counted": now.isoformat()})
