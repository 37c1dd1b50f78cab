"""Follow LSF's accounting file, and ask `bjobs` for the queue."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from gridharvest.adapters.backends.lsf import queues
from gridharvest.adapters.backends.lsf.formats import ACCOUNTING
from gridharvest.adapters.contract import Batch
from gridharvest.adapters.fetching.commands import CommandSource
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.source import QueueSource


class LsfSource(FollowedSource, CommandSource, QueueSource):
    example = """\
- name: lsf-cluster
  type: lsf
  path: /opt/lsf/work/cluster1/logdir/lsb.acct
"""
    formats = (ACCOUNTING,)

    type: Literal["lsf"]

    @property
    def has_queue(self) -> bool:
        return self.watch_queue if "watch_queue" in self.model_fields_set else self.has_tool("bjobs")

    def fetch_queue(self, now: datetime) -> Iterator[Batch]:
        command = ("bjobs", "-u", "all", "-o", " ".join(queues.FIELDS).lower(), "-json")
        with self.run(*command, environment={"TZ": "UTC0", "LSB_DISPLAY_YEAR": "Y"}) as output:
            yield from queues.batches([output], local_clock=False)


SOURCES = [LsfSource]
