"""Follow Grid Engine's accounting file."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from gridharvest.adapters.backends.sge.formats import ACCOUNTING, DOCUMENTS, read_accounting
from gridharvest.adapters.contract import Batch, Format
from gridharvest.adapters.fetching.following.pieces import Framing
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.inputs import Input


class GridEngineSource(FollowedSource):
    example = """\
- name: sge-cluster
  type: sge                 # Grid Engine of any make, or Open Cluster Scheduler
  path: /opt/sge/default/common/accounting   # or accounting.jsonl
"""
    formats = (ACCOUNTING, DOCUMENTS)

    type: Literal["sge"]

    def framing(self, format: Format, log: Input) -> Framing | None:
        return Framing() if format is ACCOUNTING else None

    def read(self, format: Format, inputs: Sequence[Input], notes: dict[str, Any]) -> Iterator[Batch]:
        if format is not ACCOUNTING:
            return super().read(format, inputs, notes)
        return read_accounting(inputs, self.read_options, notes.setdefault("open_tasks", []))


SOURCES = [GridEngineSource]
