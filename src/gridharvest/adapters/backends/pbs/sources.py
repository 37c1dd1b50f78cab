"""Follow the accounting logs of PBS Pro, OpenPBS or Torque."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from gridharvest.adapters.backends.pbs.formats import LOG, read
from gridharvest.adapters.contract import Batch, Format
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.inputs import Input


class PbsSource(FollowedSource):
    example = """\
- name: pbs-cluster
  type: pbs                 # PBS Pro, OpenPBS or Torque
  path: /var/spool/pbs/server_priv/accounting
"""
    formats = (LOG,)

    type: Literal["pbs"]
    scaled_durations: bool = False
    """Whether the nodes multiply their times by `$wallmult` and `$cputmult`. Needed for factors below 1."""

    def read(self, format: Format, inputs: Sequence[Input], notes: dict[str, Any]) -> Iterator[Batch]:
        waiting = notes.setdefault("waiting", {})
        dependencies = notes.setdefault("dependencies", {})
        return read(inputs, self.read_options, waiting, dependencies, scaled=self.scaled_durations)


SOURCES = [PbsSource]
