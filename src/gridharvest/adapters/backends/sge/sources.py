"""Follow Grid Engine's accounting file, and ask the cell for its rules and its queue."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from gridharvest.adapters.backends.sge import queues
from gridharvest.adapters.backends.sge.formats import ACCOUNTING, DOCUMENTS, read_accounting
from gridharvest.adapters.backends.sge.rules import live
from gridharvest.adapters.contract import Batch, Cursor, Format
from gridharvest.adapters.fetching.following.pieces import Framing
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.fetching.rule_commands import RuleCommands
from gridharvest.adapters.fetching.this_host import tool_settings
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing
from gridharvest.adapters.source import QueueSource

_DEBIANS_ROOT = "/var/lib/gridengine"


class GridEngineSource(FollowedSource, RuleCommands, QueueSource):
    example = """\
- name: sge-cluster
  type: sge                 # Grid Engine of any make, or Open Cluster Scheduler
  path: /opt/sge/default/common/accounting   # or accounting.jsonl
"""
    formats = (ACCOUNTING, DOCUMENTS)

    type: Literal["sge"]
    rules: bool | None = None
    """Whether each harvest also fetches the scheduling rules. By default it does if `ssh` or `tools` is set, or if
    `path` is in a cell's folder `common` and qconf is on the PATH."""

    @classmethod
    def on_this_host(cls) -> Iterator[dict[str, Any]]:
        common = Path(os.environ.get("SGE_ROOT", _DEBIANS_ROOT), os.environ.get("SGE_CELL", "default"), "common")
        logs = [log for log in (common / "accounting.jsonl", common / "accounting") if os.access(log, os.F_OK)]
        if logs:
            yield {"path": str(logs[0])} | tool_settings(("qconf", "qstat", "qhost"), ("SGE_QMASTER_PORT",))

    def framing(self, format: Format, log: Input) -> Framing | None:
        return Framing() if format is ACCOUNTING else None

    def read(self, format: Format, inputs: Sequence[Input], notes: dict[str, Any]) -> Iterator[Batch]:
        if format is not ACCOUNTING:
            return super().read(format, inputs, notes)
        return read_accounting(inputs, self.read_options, notes.setdefault("open_tasks", []))

    def fetch_rules(self, cursor: Cursor, now: datetime) -> Iterator[Listing]:
        cell = self._cell_variables()
        # A copied log may be of another cell than the one that this machine's tools talk to.
        if (self.rules or self.ssh or self.tools or cell) and self.wants_rules("qconf"):
            yield from live.listings(self, cell)
            yield live.outages(self, cell, now)

    @property
    def has_queue(self) -> bool:
        if "watch_queue" in self.model_fields_set:
            return self.watch_queue
        return bool(self.ssh or self.tools or self._cell_variables()) and self.has_tool("qstat")

    def fetch_queue(self, now: datetime) -> Iterator[Batch]:
        environment = self._cell_variables() | {"TZ": "UTC0"}
        with ExitStack() as stack:
            outputs = (stack.enter_context(self.run(*command, environment=environment)) for command in queues.COMMANDS)
            yield queues.live_batch(*outputs)

    def _cell_variables(self) -> dict[str, str]:
        """Return the variables that choose the cell whose folder `common` has the log, unless they are configured."""
        common = self.path if self.path.is_dir() else self.path.parent
        if self.ssh or not (common / "act_qmaster").exists():
            return {}
        variables = {"SGE_ROOT": str(common.parent.parent), "SGE_CELL": common.parent.name}
        return {name: self.environment.get(name, value) for name, value in variables.items()}


SOURCES = [GridEngineSource]
