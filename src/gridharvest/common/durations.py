"""Durations as people write them."""

import re

_UNIT_S = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
}


def seconds_in(text: str) -> float | None:
    """The seconds in "30s", "1.5 h" or "2 weeks"; None if the text is no such duration."""
    found = re.fullmatch(rf"(\d*\.?\d+|\d+,\d\d?) *({'|'.join(_UNIT_S)})", text.strip().lower())
    return float(found[1].replace(",", ".")) * _UNIT_S[found[2]] if found else None
