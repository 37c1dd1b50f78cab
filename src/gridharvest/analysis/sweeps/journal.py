"""Finished runs, kept so that an interrupted sweep can go on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from gridharvest.analysis.sweeps.runs import Result
from gridharvest.common.atomic_files import replacing


def open_journal(path: Path, store: Path | None) -> dict[str, Result]:
    """The runs so far. The file is made, or made again, no more open than the `store`, since notes can name users."""
    content = path.read_bytes() if path.exists() else b""
    with replacing(path, store) as draft:
        draft.write_bytes(content)
    results = {}
    for line in content.splitlines():
        # A line that an interruption cut short is a run to do again.
        with suppress(msgspec.DecodeError):
            result = msgspec.json.decode(line, type=Result)
            results[result.key] = result
    return results


def add_to_journal(path: Path, results: Sequence[Result]) -> None:
    with path.open("ab") as journal:
        journal.write(b"".join(b"\n" + msgspec.json.encode(result) for result in results))
