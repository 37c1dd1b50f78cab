"""Follow LSF's accounting file, and ask `bjobs` for the queue."""

import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from gridharvest.adapters.backends.lsf import queues
from gridharvest.adapters.backends.lsf.formats import ACCOUNTING
from gridharvest.adapters.contract import Batch
from gridharvest.adapters.fetching.commands import CommandSource
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.fetching.this_host import setting_in, tool_settings
from gridharvest.adapters.source import QueueSource


class LsfSource(FollowedSource, CommandSource, QueueSource):
    example = """\
- name: lsf-cluster
  type: lsf
  path: /opt/lsf/work/cluster1/logdir/lsb.acct
"""
    formats = (ACCOUNTING,)

    type: Literal["lsf"]

    @classmethod
    def on_this_host(cls) -> Iterator[dict[str, Any]]:
        if shared := setting_in(Path(os.environ.get("LSF_ENVDIR", "/etc"), "lsf.conf"), "LSB_SHAREDIR"):
            settings = tool_settings(("bjobs",), ("LSF_ENVDIR",))
            logs = sorted(Path(shared).glob("*/logdir/lsb.acct"))
            # bjobs shows the queue of one cluster, and nothing here says of which.
            without_queue = {"watch_queue": False} if len(logs) > 1 else {}
            yield from ({"name": log.parent.parent.name, "path": str(log)} | settings | without_queue for log in logs)

    @property
    def has_queue(self) -> bool:
        return self.watch_queue if "watch_queue" in self.model_fields_set else self.has_tool("bjobs")

    def fetch_queue(self, now: datetime) -> Iterator[Batch]:
        command = ("bjobs", "-u", "all", "-o", " ".join(queues.FIELDS).lower(), "-json")
        with self.run(*command, environment={"TZ": "UTC0", "LSB_DISPLAY_YEAR": "Y"}) as output:
            yield from queues.batches([output], local_clock=False)


SOURCES = [LsfSource]
