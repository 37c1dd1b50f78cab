"""Test the configuration and each source's access, without touching the store."""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from gridharvest.adapters.masking import masked
from gridharvest.adapters.source import Source
from gridharvest.common.errors import HarvesterError, InputError
from gridharvest.harvester.configuration.location import DEFAULT_CONFIGURATION
from gridharvest.harvester.configuration.model import load_configuration

_LONGEST_MESSAGE = 4000


@dataclass(frozen=True)
class Checked:
    source: str
    ok: bool
    message: str


def check(
    configuration: str | os.PathLike[str] = DEFAULT_CONFIGURATION, *, sources: Collection[str] = ()
) -> list[Checked]:
    """Try the access of the named `sources`, or of all, and return a result for each.

    Raises `HarvesterError` or `InputError` for a mistake in the configuration or the files that it names.
    """
    settings = load_configuration(configuration)
    settings.check_files()
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_check, settings.chosen_sources(sources)))


def _check(source: Source) -> Checked:
    try:
        return Checked(source.name, True, masked(source.check()))
    except Exception as error:
        return Checked(source.name, False, describe_failure(error))


def describe_failure(error: Exception) -> str:
    """Return a message for `error` that is safe to show and to keep: short, and with secrets masked."""
    expected = isinstance(error, InputError | HarvesterError | OSError)
    message = masked(str(error)[:_LONGEST_MESSAGE])
    return message if expected else f"unexpected {type(error).__name__}: {message[:300]}"
