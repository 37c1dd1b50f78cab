"""What a back end's live source must do."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator

from gridharvest.adapters.contract import Batch, Cursor, Host, ReadOptions
from gridharvest.adapters.fetching.settings import Duration, Instant, Settings
from gridharvest.adapters.rules import Listing
from gridharvest.common.errors import InputError
from gridharvest.common.zones import Zone


@dataclass(frozen=True)
class Fetched:
    """One step of a harvest: a bounded number of records, and the cursor that is stored together with them.

    `batches` may be lazy; it is read to its end before the next step is asked for. `gap` describes records that are
    gone for good. A step that `continues` is stored together with the next.
    """

    batches: Iterable[Batch]
    cursor: Cursor
    gap: str | None = None
    continues: bool = False


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]*", name):
        raise ValueError("a source's name is one word, of letters, digits and _ . @ + -")
    return name


class Source(Settings, ABC):
    """The base of every live source. Its fields are the settings of one entry of `sources:`.

    A subclass narrows `type` to a Literal. Its methods raise `InputError`, with no secret in the text, on any failure.
    """

    # A few YAML lines for `init`: one list item that shows the usual settings.
    example: ClassVar[str]

    name: Annotated[str, AfterValidator(_plain_name)]
    """Names the source in the store and in logs."""
    type: str
    """The kind of back end."""
    site: str | None = None
    """The site of records that name none. The default is the source's name."""
    timezone: Zone | None = None
    """The zone of times that state none. The default is the site's, else UTC."""
    since: Instant | None = None
    """How far back the first harvest goes."""
    timeout: Duration = timedelta(minutes=5)
    """The longest that one request or command may take."""
    every: Duration | None = None
    """Time between the daemon's harvests."""
    cron: str | None = None
    """A crontab schedule for the daemon, instead of `every`."""

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(
            source=self.name, site=self.site or self.name, timezone=self.timezone, site_named=bool(self.site)
        )

    @classmethod
    def on_this_host(cls) -> Iterable[dict[str, Any]]:
        """Return the settings of each such back end that is installed on this machine. `init` tries them."""
        return ()

    @abstractmethod
    def check(self) -> str:
        """Try the access and the credentials, and return a few words on what answered."""

    @abstractmethod
    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        """Yield what is new since `cursor`, oldest first. Fetching a record twice is harmless."""

    def fetch_again(self, since: datetime, until: datetime) -> Iterator[Batch]:
        """Yield at least the records from `since` to `until`, whatever has been harvested before."""
        for step in self.fetch({}, until):
            yield from step.batches

    def inventory(self) -> Iterable[Host]:
        """Return the back end's hosts as they are now, if it knows them."""
        return ()

    def fetch_rules(self, cursor: Cursor, now: datetime) -> Iterable[Listing | InputError]:
        """Yield the scheduler's rules as they are now, and an error in place of each listing that cannot be had.

        `cursor` is the one from which this harvest began.
        """
        return ()


class QueueSource(Source):
    """The base of sources that also list the jobs that are running or waiting."""

    watch_queue: bool = True
    """Whether each harvest also reads the running and waiting jobs."""
    queue_every: Duration = timedelta(seconds=45)
    """Time between the daemon's reads of the queue."""

    @property
    def has_queue(self) -> bool:
        """Whether the queue is to be read with these settings."""
        return self.watch_queue

    @abstractmethod
    def fetch_queue(self, now: datetime) -> Iterator[Batch]:
        """Yield all running and waiting jobs. No batch means an empty queue, so any failure must raise `InputError`.

        The batches have the columns of `record.LIVE_COLUMNS`. The daemon may call this while `fetch` goes on.
        """

    def fetch_after_queue(self, queue: Sequence[Batch] | None, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        """Yield what `fetch` does, in a harvest that has just read `queue`, or has failed to and gives None."""
        return self.fetch(cursor, now)
