"""Bring edited rates, budgets and energy figures into the store without waiting for an import or a harvest."""

import os
from pathlib import Path

import yaml

from gridharvest.common.errors import HarvesterError
from gridharvest.common.yaml_files.parsing import parse_file, reporting_faults
from gridharvest.common.yaml_files.values import folded
from gridharvest.harvester.configuration.location import BOOK_KEYS, DEFAULT_CONFIGURATION, configured_store
from gridharvest.store.database import has_rows
from gridharvest.store.location import StorePath
from gridharvest.store.publication import publishing
from gridharvest.store.reading import connect

_TABLES = ("rates", "budgets", "energy_factors", "power_figures")


def apply_books(configuration: str | os.PathLike[str] = DEFAULT_CONFIGURATION, store: StorePath | None = None) -> bool:
    """Give the `store`, or the configuration's own, the file's rates, budgets and energy figures.

    Returns whether it had others. A file with none of those keys leaves the store alone. Raises `HarvesterError` if
    the store differs and cannot be changed.
    """
    sections = _book_sections(Path(configuration))
    if not sections:
        return False
    path = Path(store or configured_store(Path(configuration)))
    with connect(path) as connection:
        # `init` leaves the keys blank. Loading all that reads a configuration would double the time of a short command.
        is_blank = not any(section.value for section in sections)
        if is_blank and not any(has_rows(connection, table) for table in _TABLES):
            return False
        from gridharvest.harvester.configuration.model import load_configuration

        settings = load_configuration(configuration)
        if settings.books_are_applied(connection):
            return False
    try:
        with publishing(path) as draft:
            settings.apply_books(draft)
    except OSError as error:
        raise HarvesterError(
            f"{path} has other rates or energy figures than {configuration}, and cannot be changed ({error.strerror}); "
            "its owner can run `gridharvest harvest`"
        ) from None
    return True


def _book_sections(configuration: Path) -> list[yaml.Node]:
    """Return what the file has under each of the `BOOK_KEYS` that it uses."""
    with reporting_faults(configuration, HarvesterError):
        root = parse_file(configuration)
    entries = root.value if isinstance(root, yaml.MappingNode) else []
    return [section for key, section in entries if folded(str(key.value)) in BOOK_KEYS]
