from collections.abc import Iterator, Sequence
from typing import Any, Literal

from gridharvest.adapters.backends.sge.formats import FORMATS, read
from gridharvest.adapters.contract import Batch, Format
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.inputs import Input


class GridEngineSource(FollowedSource):
    example = """\
- name: sge-cluster
  type: sge                 # Sun, Son of, Univa or Altair Grid Engine
  path: /opt/sge/default/common/accounting
"""
    formats = FORMATS

    type: Literal["sge"]

    def read(self, format: Format, inputs: Sequence[Input], notes: dict[str, Any]) -> Iterator[Batch]:
        return read(inputs, self.read_options, notes.setdefault("open_tasks", []))


SOURCES = [GridEngineSource]
