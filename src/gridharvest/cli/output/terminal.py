"""Results on standard output; progress and remarks on standard error."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LOG_EVERY_S = 5


def print_json(document: Any) -> None:
    import msgspec

    from gridharvest.analysis.presenting.documents import as_json

    click.echo(msgspec.json.format(as_json(document), indent=2))


def printable(text: str) -> str:
    """A job's name must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Never wraps or cuts a value, so that the output can be searched and copied."""
    from tabulate import tabulate

    rows = [[printable(value) if isinstance(value, str) else value for value in row] for row in rows]
    numeric = [any(isinstance(row[place], int | float) for row in rows) for place in range(len(columns))]
    alignment = ["right" if is_number else "left" for is_number in numeric] if rows else None
    click.echo(tabulate(rows, columns, missingval="NULL", disable_numparse=True, colalign=alignment))


def remark(text: str) -> None:
    click.echo(printable(text), err=True)


@contextmanager
def progress(label: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that takes the current state: a spinner on a terminal, else a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status(Text(label)) as status:
            yield lambda state: status.update(Text(f"{label}: {state}"))
        return
    last_shown = time.monotonic()

    def show(state: str) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown >= _LOG_EVERY_S:
            last_shown = time.monotonic()
            remark(f"{label}: {state}")

    yield show
