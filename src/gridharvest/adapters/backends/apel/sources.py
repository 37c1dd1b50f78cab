"""Follow APEL's messages and CAR files, as they appear in a spool folder."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from gridharvest.adapters.backends.apel.formats import CAR, FORMATS, read_car, read_messages
from gridharvest.adapters.contract import Batch, Format
from gridharvest.adapters.fetching.following.pieces import Framing
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.inputs import Input


def _closed_records(data: bytes) -> int:
    """Return the length of `data` up to its last `%%`."""
    return data.rfind(b"\n%%") + 3 if b"\n%%" in data else 0


class ApelSource(FollowedSource):
    example = """\
- name: apel
  type: apel                # individual job messages or CAR XML
  path: /var/spool/apel/outgoing
"""
    formats = FORMATS

    type: Literal["apel"]
    scaled_durations: bool = False
    """Whether the site multiplies its times by each node's factor. Needed for factors below 1."""

    def framing(self, format: Format, log: Input) -> Framing | None:
        return None if format is CAR else Framing(_closed_records)

    def read(self, format: Format, inputs: Sequence[Input], notes: dict[str, Any]) -> Iterator[Batch]:
        read = read_car if format is CAR else read_messages
        return read(inputs, self.read_options, scaled=self.scaled_durations)


SOURCES = [ApelSource]
