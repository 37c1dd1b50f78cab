"""Harvest the accounting database of a running ARC CE."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from gridharvest.adapters.backends.arc.database import SETTLING_S, opened, pages
from gridharvest.adapters.backends.arc.formats import batch
from gridharvest.adapters.contract import Batch, Cursor
from gridharvest.adapters.fetching.settings import Duration
from gridharvest.adapters.source import Fetched, Source
from gridharvest.common.errors import InputError
from gridharvest.common.yaml_files.reading import FilePath


class ArcSource(Source):
    example = """\
- name: arc-ce
  type: arc
  path: /var/spool/arc/jobstatus/accounting/accounting.db
"""

    type: Literal["arc"]
    path: FilePath
    """A-REX's accounting database: `accounting/accounting.db` in its control folder (ARC 7: `accounting_v2.db`)."""
    overlap: Duration = timedelta(hours=1)
    """How far each harvest reaches back before the last job's end, for jobs that were written late."""

    def check(self) -> str:
        with opened(self._database(), str(self.path)) as db:
            (count,) = db.execute("SELECT count(*) FROM AAR").fetchone()
        return f"an ARC accounting database with {count:,} jobs"

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        """Yield the jobs that ended since `cursor`.

        The cursor is a time and not a row id, since A-REX makes a job's row at its submission and changes it later.
        """
        after = self.since.timestamp() if self.since else 0
        if cursor:
            after = max(after, cursor["ended"] - max(self.overlap.total_seconds(), SETTLING_S))
        with opened(self._database(), str(self.path)) as db:
            for page in pages(db, after):
                # One end in the future, from a wrong clock, must not hide the jobs before it.
                ends = [int(end) for end in page["EndTime"].to_pylist() if end.isdigit()]
                ended = max((end for end in ends if end <= now.timestamp()), default=0)
                cursor = {"ended": max(ended, min(cursor.get("ended", 0), int(now.timestamp())))}
                yield Fetched([batch(page, str(self.path))], cursor)

    def fetch_again(self, since: datetime, until: datetime) -> Iterator[Batch]:
        # A-REX is done with a job some time after the batch system, whose end is the one stored.
        latest = (until + max(self.overlap, timedelta(days=1))).timestamp()
        with opened(self._database(), str(self.path)) as db:
            yield from (batch(page, str(self.path)) for page in pages(db, since.timestamp() - 1, latest))

    def _database(self) -> Path:
        if not self.path.is_file():
            raise InputError(f"{self.path}: no such file; A-REX keeps it in <controldir>/accounting")
        return self.path


SOURCES = [ArcSource]
