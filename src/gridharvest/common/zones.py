"""Time zones as people name them."""

from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any
from zoneinfo import available_timezones


@cache
def zones() -> dict[str, str]:
    """Return the names of all zones, keyed by their lower case. The first call opens every file of the database."""
    return {zone.lower(): zone for zone in available_timezones()}


def known_zone(name: str) -> str:
    """Return the zone's name in its proper case, or raise a ValueError that suggests a similar name."""
    if name.upper() == "UTC":
        # The usual case needs no listing.
        return "UTC"
    if zone := zones().get(name.lower()):
        return zone
    close = get_close_matches(name.lower(), zones(), n=1)
    fix = f"did you mean {zones()[close[0]]}?" if close else "use an IANA name such as Europe/Berlin"
    raise ValueError(f"unknown time zone {name!r}; {fix}")


class _KnownZone:
    """Stands for `AfterValidator(known_zone)`, so that the file readers can use this module without pydantic."""

    @staticmethod
    def __get_pydantic_core_schema__(source: type, handler: Any) -> Any:
        from pydantic import AfterValidator

        return AfterValidator(known_zone).__get_pydantic_core_schema__(source, handler)


Zone = Annotated[str, _KnownZone]
"""A model's field that names a time zone."""
