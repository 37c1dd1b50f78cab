"""Durations as people type them.

The patterns are the one grammar of durations, in lower case. The reader of tables uses them in SQL as well.
"""

import re

# Each unit's spellings, which all begin with the same letter, and its seconds.
UNITS = {
    "w|weeks?": 604800,
    "d|days?": 86400,
    "h|hrs?|hours?": 3600,
    "m|mins?|minutes?": 60,
    "s|secs?|seconds?": 1,
}
# 1h30m, 90 min, 1,5 h. There is one group for each unit's amount.
WITH_UNITS = "".join(rf"(?:(\d*\.?\d+|\d+,\d\d?) *(?:{spellings}) *)?" for spellings in UNITS)
# 26:00:05, 1-02:00:05, and '1 day, 2:00:05' as Python and pandas write it.
CLOCK = r"(?:(\d+)(?:-| days?,? ))?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)"
# 1-02:00, as Slurm writes it. Without the days, nothing would say whether hours or minutes come first.
DAYS_AND_SHORT_CLOCK = r"(\d+)-(\d\d?):([0-5]\d)"

_SECONDS_OF_GROUPS = {
    WITH_UNITS: tuple(UNITS.values()),
    CLOCK: (86400, 3600, 60, 1),
    DAYS_AND_SHORT_CLOCK: (86400, 3600, 60),
}


def seconds_in(text: str) -> float | None:
    """Return the seconds in "30s", "1h30m", "2 weeks" or "1-02:00:05". A bare number or other text gives None."""
    text = text.strip().lower()
    for pattern, seconds in _SECONDS_OF_GROUPS.items():
        if text and (found := re.fullmatch(pattern, text)):
            amounts = [float(amount.replace(",", ".")) for amount in found.groups("0")]
            return sum(amount * each for amount, each in zip(amounts, seconds, strict=True))
    return None
