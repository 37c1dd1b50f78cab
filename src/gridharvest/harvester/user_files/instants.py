"""Instants that people pass to the harvester's functions."""

from datetime import datetime

from gridharvest.common.errors import HarvesterError
from gridharvest.common.instants import parse_instant, utc_by_default


def given_instant(given: datetime | str, argument: str) -> datetime:
    """Return the instant in a datetime or a text, in UTC if it has no zone. An error names the `argument`."""
    try:
        return utc_by_default(parse_instant(given) if isinstance(given, str) else given)
    except ValueError as error:
        raise HarvesterError(f"{argument}: {error}") from None
