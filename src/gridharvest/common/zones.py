"""Time zones as people name them, and times that name none."""

from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache
from zoneinfo import available_timezones


@cache
def zones() -> dict[str, str]:
    """By their names in lower case. Listing them opens every file of the zone database."""
    return {zone.lower(): zone for zone in available_timezones()}


def known_zone(name: str) -> str:
    """The zone's own spelling. Raises ValueError."""
    if zone := zones().get(name.lower()):
        return zone
    close = get_close_matches(name.lower(), zones(), n=1)
    fix = f"did you mean {zones()[close[0]]}?" if close else "use an IANA name such as Europe/Berlin"
    raise ValueError(f"unknown time zone {name!r}; {fix}")


def utc_by_default(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
