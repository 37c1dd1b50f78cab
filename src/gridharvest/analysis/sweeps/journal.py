"""Finished runs, kept so that an interrupted sweep can go on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from gridharvest.analysis.sweeps.runs import Result


def read_journal(path: Path) -> dict[str, Result]:
    results = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        # A line that an interruption cut short is a run to do again.
        with suppress(msgspec.DecodeError):
            result = msgspec.json.decode(line, type=Result)
            results[result.key] = result
    return results


def add_to_journal(path: Path, results: Sequence[Result]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as journal:
        journal.write(b"".join(b"\n" + msgspec.json.encode(result) for result in results))
