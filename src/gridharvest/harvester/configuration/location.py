"""Find the configuration and its store without loading the back ends, so that a query starts quickly."""

from pathlib import Path

from gridharvest.common.errors import HarvesterError
from gridharvest.store.location import DEFAULT_STORE

DEFAULT_CONFIGURATION = Path("gridharvest.yaml")
BOOK_KEYS = ("rates", "budgets", "energy", "power")


def configured_store(configuration: Path) -> Path:
    """Return the path of the store that the configuration file names, or of the default store beside it."""
    from gridharvest.common.yaml_files.parsing import parse_file, reporting_faults, text_under

    with reporting_faults(configuration, HarvesterError):
        named = text_under("store", parse_file(configuration))
    return configuration.parent / Path(named or DEFAULT_STORE).expanduser()
