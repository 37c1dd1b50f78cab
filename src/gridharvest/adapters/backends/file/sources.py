"""Follow files of any format that `import` reads."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

from pydantic import field_validator

from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.fetching.following.pieces import Framing
from gridharvest.adapters.fetching.following.source import FollowedSource
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START
from gridharvest.adapters.registry import discover, format_names, recognise
from gridharvest.common.errors import UnrecognisedInput

# Read whole, since a row needs others (a job its steps, a date its column), but written line by line.
_TABLES = ("csv", "slurm", "panda")
_ACCOUNTING_LOGS = ("pbs", "sge", "lsf")
_SWF_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t]*(?:;.*)?\r?\n)*")


def _swf_header(start: bytes) -> int:
    """Return the length of the comment lines with which an SWF log begins."""
    header = _SWF_HEADER.match(start)
    return header.end() if header else 0


class FileSource(FollowedSource):
    example = """\
- name: exports
  type: file                # anything that `import` reads
  path: /data/exports/*.csv
"""

    type: Literal["file"]
    format: str | None = None
    """One of the formats of `import`. The default is to recognise each file from its content."""
    columns: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """For a table with its own column names: the `jobs` view's column for each."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February, for a table that leaves it open."""

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        name = name and name.lower()
        if name not in (None, *format_names()):
            raise ValueError(f"unknown format {name!r}; the formats are {', '.join(format_names())}")
        return name

    @property
    def read_options(self) -> ReadOptions:
        return replace(super().read_options, columns=self.columns, day_first=self.day_first)

    def format_of(self, log: Input) -> Format | None:
        named = log.name == str(self.path)
        try:
            format = recognise(log, self.format, mapped=bool(self.columns))
        except UnrecognisedInput:
            if named:
                raise
            return None
        return format if named or self.columns or format.recognises(log) else None

    def framing(self, format: Format, log: Input) -> Framing | None:
        if source := self._own_source(format):
            return source.framing(format, log)
        return Framing(header=_swf_header) if format.name == "swf" else None

    def read(self, format: Format, inputs: Sequence[Input], notes: dict[str, Any]) -> Iterator[Batch]:
        source = self._own_source(format)
        return source.read(format, inputs, notes) if source else super().read(format, inputs, notes)

    def document(self, format: Format, log: Input, *, quiet: bool) -> tuple[Input, bool]:
        """Return what to read and whether that is all. A table's last line is left out while it may be half written."""
        if quiet or format.name not in _TABLES or DOCUMENT_START.match(log.head):
            return log, True
        last = ""
        for block in log.text_blocks():
            last = block or last
        if last.endswith(("\n", "\r")):
            return log, True
        data = b"".join(log.document_blocks())
        return Input(log.name, data[: data.rfind(b"\n") + 1]), False

    def grows(self, format: Format) -> bool:
        """Return True only for accounting logs. An export is often written afresh, and then nothing is lost."""
        return format.name in _ACCOUNTING_LOGS

    def _own_source(self, format: Format) -> FollowedSource | None:
        """Return the back end's own source for `format`, which knows where its records end, or None if it has none."""
        kind = _source_of_format().get(format)
        settings = {name: getattr(self, name) for name in FollowedSource.model_fields}
        return kind.model_construct(**settings) if kind else None


@cache
def _source_of_format() -> dict[Format, type[FollowedSource]]:
    kinds = (kind for kind in discover("sources") if issubclass(kind, FollowedSource) and kind is not FileSource)
    return {format: kind for kind in kinds for format in kind.formats}


SOURCES = [FileSource]
