"""Instants: as people type them, and as seconds since 1970.

The spellings below are the one grammar of dates. `parse_instant` reads a single text with them, and the reader of
tables turns them into SQL for whole columns. So the formats and patterns must mean the same to Python and to DuckDB.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")
# A short year comes before the long one, since DuckDB's %Y would take 26 for the year 26.
DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y")
MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y")
# Dots mean that the day is first. A comma counts as a space.
UNAMBIGUOUS = ("%d.%m.%y", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d %Y", "%B %d %Y")
CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
COMPACT = ("%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M", "%Y%m%dT%H%M%S")

COMPACT_SHAPE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:T?\d{4}|T?\d{6})?"
YEAR_FIRST_OR_LAST = r"^\s*\d\d-\d\d-\d\d\b"
# The groups are the date, the clock, and the offset from UTC if it is a number.
DATE_CLOCK_ZONE = r"(?i)^(.*?\d)[\sT,]+(\d\d?:[\d:.]+(?:\s+[AP]M)?)\s*(?:Z|UTC|GMT|([-+]\d\d(?::?\d\d)?))?$"
ENDS_IN_UTC = r"(?i)(?:Z|UTC|GMT)$"

# Unix times count seconds, or thousandths, millionths or billionths of one. Their length says which.
_UNIX_TICKS_BY_DIGITS = {9: 1, 10: 1, 13: 10**3, 16: 10**6, 19: 10**9}


def parse_instant(text: str) -> datetime:
    """Return the instant that a person typed. It has a zone only if the text states one or is a Unix time.

    Raises a ValueError that quotes the text and says why it has no meaning, or two.
    """
    text = text.strip()
    meanings = _meanings(text)
    if meanings and re.match(YEAR_FIRST_OR_LAST, text):
        problem = "may have the year first or last"
    elif len(meanings) == 1:
        return meanings.pop()
    else:
        problem = "may have the day or the month first" if meanings else "is not a date"
    raise ValueError(f"{text[:40]!r} {problem}; write 2026-07-01 or 2026-07-01 13:00+02:00")


def epoch_seconds(instant: datetime, timezone: str) -> float:
    """Return the instant as seconds since 1970. One written without a zone is taken to be in `timezone`."""
    return (instant if instant.tzinfo else instant.replace(tzinfo=ZoneInfo(timezone))).timestamp()


def instant_at(epoch_s: float) -> datetime:
    """Return the instant that is `epoch_s` seconds after 1970 began, in UTC."""
    return datetime.fromtimestamp(epoch_s, UTC)


def utc_by_default(instant: datetime) -> datetime:
    """Return the instant with its own zone, or in UTC if it has none."""
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def _meanings(text: str) -> set[datetime]:
    if re.fullmatch(COMPACT_SHAPE, text):
        # The length chooses the format, since strptime would also read 1330 as 13:03:00.
        return _readings(text, [form for form in COMPACT if len(form) + 2 == len(text)])
    unix_time = re.fullmatch(r"(\d+)(\.\d+)?", text)
    if unix_time and (ticks := _UNIX_TICKS_BY_DIGITS.get(len(unix_time[1]))):
        return {instant_at(float(text) / ticks)}
    with suppress(ValueError):
        return {datetime.fromisoformat(re.sub(r"(?i)(?<=:\d\d) ?(?:UTC|GMT|Z)$", "Z", text))}

    parts = re.match(DATE_CLOCK_ZONE, text)
    date, clock, offset = parts.groups("") if parts else (text, "0:00", "")
    if parts and re.search(ENDS_IN_UTC, text):
        offset = "Z"
    days = _readings(date.replace(",", " ").strip(), (*YEAR_FIRST, *DAY_FIRST, *MONTH_FIRST, *UNAMBIGUOUS))
    clocks = _readings(clock, CLOCKS)
    try:
        return {datetime.fromisoformat(f"{day.date()} {time.time()}{offset}") for day in days for time in clocks}
    except ValueError:
        return set()


def _readings(text: str, formats: Iterable[str]) -> set[datetime]:
    readings = set()
    for form in formats:
        with suppress(ValueError):
            readings.add(datetime.strptime(text, form))  # noqa: DTZ007 (the caller knows the zone)
    return readings
