"""Results on standard output; progress and remarks on standard error."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LOG_EVERY_S = 5
_ROWS_AT_A_TIME = 2000
_COMPILER_LOG = "gridharvest.simulator.engine.compiling"
_ERASE_LINE = "\r\x1b[K"


def print_json(document: Any) -> None:
    import msgspec

    from gridharvest.analysis.presenting.documents import as_json

    if not hasattr(document, "columns") or len(document) <= _ROWS_AT_A_TIME:
        click.echo(msgspec.json.format(as_json(document), indent=2))
        return
    # A long table is printed in parts, each without its own brackets, so that its text is never held whole.
    for start in range(0, len(document), _ROWS_AT_A_TIME):
        part = msgspec.json.format(as_json(document.iloc[start : start + _ROWS_AT_A_TIME]), indent=2)
        click.echo((b"," if start else b"[") + part[1:-2], nl=False)
    click.echo(b"\n]")


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that a job's name cannot steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], right: Sequence[bool] = ()) -> None:
    """Print an aligned table. No value is wrapped or cut, so that the output can be searched and copied.

    `right` says which columns to align to the right, by default those with numbers.
    """
    from tabulate import tabulate

    rows = [[printable(value) if isinstance(value, str) else value for value in row] for row in rows]
    numeric = right or [any(isinstance(row[place], int | float) for row in rows) for place in range(len(columns))]
    alignment = ["right" if is_number else "left" for is_number in numeric] if rows else None
    click.echo(tabulate(rows, columns, missingval="NULL", disable_numparse=True, colalign=alignment))


def remark(text: str) -> None:
    """Print a line on standard error, in place of any progress line."""
    click.echo((_ERASE_LINE if _can_redraw() else "") + printable(text), err=True)


@contextmanager
def progress(label: str) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows how far the work is: in one line on a terminal, else in a new line now and then."""
    last_shown = time.monotonic()

    def show(state: str) -> None:
        nonlocal last_shown
        if _can_redraw():
            _redraw(f"{label}: {state} ...")
        elif time.monotonic() - last_shown >= _LOG_EVERY_S:
            last_shown = time.monotonic()
            remark(f"{label}: {state}")

    compiler_log = logging.getLogger(_COMPILER_LOG)
    compiler_log.setLevel(logging.DEBUG)
    compiler_log.addHandler(handler := _Compiling(show))
    if _can_redraw():
        _redraw(f"{label} ...")
    try:
        yield show
    finally:
        compiler_log.removeHandler(handler)
        if _can_redraw():
            _redraw("")


class _Compiling(logging.Handler):
    """Says once that the simulator is being compiled, and then shows how far that is."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show
        self._announced = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.DEBUG:
            self._show(record.getMessage())
        elif not self._announced:
            self._announced = True
            remark(record.getMessage())


def _can_redraw() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _redraw(text: str) -> None:
    # A line that wraps could not be erased.
    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    click.echo(_ERASE_LINE + printable(text)[: width - 1], err=True, nl=False)
