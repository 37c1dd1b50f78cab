"""Bring edited rates, budgets and energy figures into the store without waiting for an import or a harvest."""

import os
from pathlib import Path

import yaml

from gridharvest.common.errors import HarvesterError
from gridharvest.common.yaml_files.parsing import parse_file, reporting_faults
from gridharvest.common.yaml_files.values import folded
from gridharvest.harvester.configuration.location import BOOK_KEYS, DEFAULT_CONFIGURATION, configured_store
from gridharvest.store.location import StorePath
from gridharvest.store.publication import publishing
from gridharvest.store.reading import connect


def apply_books(configuration: str | os.PathLike[str] = DEFAULT_CONFIGURATION, store: StorePath | None = None) -> bool:
    """Give the `store`, or the configuration's own, the file's rates, budgets and energy figures.

    Returns whether it had others. A file with none of those keys leaves the store alone. Raises `HarvesterError` if
    the store differs and cannot be changed.
    """
    if not _has_books(Path(configuration)):
        return False
    from gridharvest.harvester.configuration.model import load_configuration

    settings = load_configuration(configuration)
    path = Path(store or configured_store(Path(configuration)))
    with connect(path) as connection:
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


def _has_books(configuration: Path) -> bool:
    with reporting_faults(configuration, HarvesterError):
        root = parse_file(configuration)
    return isinstance(root, yaml.MappingNode) and any(folded(str(key.value)) in BOOK_KEYS for key, _ in root.value)
