"""Find the formats and sources of the built-in back ends and of installed plug-ins."""

import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any

from gridharvest.adapters import backends
from gridharvest.adapters.contract import Format
from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import InputError, UnrecognisedInput


def discover(kind: str) -> Iterator[Any]:
    """Yield every back end's "formats", "queues", "sources", "inventories" or "rules", as `kind` says.

    A built-in back end lists them in its module of that name, such as `formats.FORMATS`. An installed package names
    them as entry points, in a group such as `gridharvest.formats`.
    """
    for backend in pkgutil.iter_modules(backends.__path__):
        module = f"{backends.__name__}.{backend.name}.{kind}"
        if find_spec(module):
            yield from getattr(import_module(module), kind.upper())
    for entry_point in entry_points(group=f"gridharvest.{kind}"):
        yield entry_point.load()


@cache
def formats() -> list[Format]:
    """Return all formats in the order in which they are tried: the generic ones come last."""
    return sorted(discover("formats"), key=lambda format: format.generic)


def queue_format(source: Input) -> Format | None:
    """Return the format of `source` if it is a saved list of running and waiting jobs, and otherwise None."""
    return next((format for format in discover("queues") if format.recognises(source)), None)


def format_names() -> list[str]:
    return sorted({format.name for format in formats()})


def recognise(source: Input, name: str | None = None, *, mapped: bool = False) -> Format:
    """Return the format of `source`, from among those called `name` if one is given.

    `mapped` says that the user has mapped the columns, so a table needs no names that we know. Raises
    `UnrecognisedInput` if no format fits.
    """
    try:
        return _first_fit(source, name, mapped)
    except UnrecognisedInput as error:
        if queue_format(source):
            raise UnrecognisedInput(f"{error}. It is a saved queue, which `forecast --queue` reads") from None
        raise


def _first_fit(source: Input, name: str | None, mapped: bool) -> Format:
    candidates = [format for format in formats() if name in (None, format.name)]
    known = ", ".join(format_names())
    if not candidates:
        raise InputError(f"unknown format {name!r}; the formats are {known}")
    if not source.head.strip():
        raise UnrecognisedInput(f"{source.name}: the file is empty")
    for format in candidates:
        if not (mapped and format.yields_to_mapping) and format.recognises(source):
            return format
    if name:
        return candidates[0]
    for format in candidates:
        if advice := format.advice(source):
            if mapped:
                return format
            raise UnrecognisedInput(f"{source.name}: not a known format; {advice}")
    if mapped:
        return next(format for format in candidates if format.generic)
    first_line = source.head.strip().splitlines()[0][:60]
    raise UnrecognisedInput(f"{source.name}: not a known format ({known}); it starts with {first_line!r}")
