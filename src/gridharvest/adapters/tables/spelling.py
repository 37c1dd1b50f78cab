"""How a table spells its numbers and dates. What one cell leaves open, the others may settle."""

from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.common.errors import InputError

# Cells that can be read in one way only.
_DECIMAL_POINT = r"\.\d{0,2}(?:\D*$|[eE])|\.\d{4}|\d{4}\.|^\D*0?\.|,\d{3}[.,]"
_DECIMAL_COMMA = r",\d{1,2}(?:\D*$|[eE])|,\d{4}|\d{4},|^\D*0,|\.\d{3}[.,]|[ \x{a0}\x{202f}]\d{3},"
_DAY_FIRST = r"^\s*(?:1[3-9]|[23]\d)[-/]\d\d?[-/]\d{2}(?:\d\d)?\b"
_MONTH_FIRST = r"^\s*\d\d?[-/](?:1[3-9]|[23]\d)[-/]\d{2}(?:\d\d)?\b"

_OPEN_COMMA = r"^\s*[-+]?[1-9]\d{0,2},\d{3}\s*$"
_OPEN_POINT = _OPEN_COMMA.replace("},", r"}\.")
_OPEN_DATE = r"^\s*\d\d?[-/]\d\d?[-/]\d{2}(?:\d\d)?\b"
_OPEN_YEAR = r"^\s*\d\d-\d\d-\d\d\b"
# Days since 1900, for the years 1982 to 2064.
_SERIAL_DATE = r"^\s*(?:[345]\d{4}(?:[.,]\d*)?)?\s*$"
# Any one of these could be Unix seconds; a whole column of them is not.
_COMPACT_DATE = r"^\s*(?:(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:T?\d{4}|T?\d{6})?)?\s*$"
_YEAR = r"^\s*(?:199\d|20[0-4]\d)?\s*$"
_COMPACT_FORMATS = ["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M", "%Y%m%dT%H%M%S"]

# Full-width marks and digits, and the minus sign.
_OTHER_DIGITS = "".join(map(chr, [*range(0xFF0B, 0xFF1A), 0x2212]))
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", "T%H:%M:%S")
_PLAIN_DATES = (
    "%d.%m.%y",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
)
# A clock and what may follow it. DuckDB's cast drops anything else unread, be it PM or CEST.
_ISO_CLOCK = r"^\d{4}-\d\d?-\d\d?[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?(Z|UTC|[-+]\d\d(:?\d\d)?))?$"
# 26:00:05, 1-02:00:05, 1-02:00, and '1 day, 2:00:05' as Python and pandas write it.
_LONG_CLOCK = r"(\d+(-| days?,? ))?\d+:[0-5]\d:[0-5]\d([.,]\d+)?|\d+-\d\d?:[0-5]\d"
# 1h30m, 90 min.
_WITH_UNITS = "".join(
    rf"(\d+(\.\d+)? ?({unit}) ?)?" for unit in ("d|days?", "h|hrs?|hours?", "m|mins?|minutes?", "s|secs?|seconds?")
)


@dataclass(frozen=True)
class Spelling:
    """None is for what the table's first part does not show. A later cell that depends on it is not read."""

    decimal_comma: bool | None = None
    day_first: bool | None = None
    compact_dates: bool = False

    def number(self, cell: str) -> str:
        """SQL for the cell as a DOUBLE; NULL if it is no number."""
        as_written, cell = cell, f"translate({cell}, '{_OTHER_DIGITS}', '{normalize('NFKC', _OTHER_DIGITS[:-1])}-')"
        with_comma = (
            f"NOT regexp_matches({cell}, '{_DECIMAL_POINT}')"
            if self.decimal_comma
            else f"regexp_matches({cell}, '{_DECIMAL_COMMA}')"
        )

        def plain(thousands: str, decimal: str) -> str:
            gap = rf"[{thousands} \x{{a0}}\x{{202f}}'']"
            shape = rf"[-+]?(\d{{1,3}}({gap}\d{{3}})+|\d*)([{decimal}]\d*)?([eE][-+]?\d+)?"
            digits = f"replace(regexp_replace({cell}, '{gap}', '', 'g'), ',', '.')"
            return f"CASE WHEN regexp_full_match({cell}, '{shape}') THEN try_cast({digits} AS DOUBLE) END"

        left_open = f"WHEN regexp_matches({cell}, '{_OPEN_COMMA}') THEN NULL" if self.decimal_comma is None else ""
        careful = f"CASE {left_open} WHEN {with_comma} THEN {plain('.', ',')} ELSE {plain(',', '.')} END"
        # Within a CASE, or DuckDB would work out the careful reading's shared parts for every cell.
        plain_enough = f"NOT contains({as_written}, '.')" if self.decimal_comma else "true"
        quick = f"CASE WHEN {plain_enough} THEN try_cast({as_written} AS DOUBLE) END"
        return f"coalesce({quick}, CASE WHEN {as_written} <> '' THEN {careful} END)"

    def duration(self, cell: str, scale: float) -> str:
        """SQL for the cell in seconds; NULL if it is no duration. A plain number counts `scale` seconds.

        `10:30` is read only where `scale` says that it begins with hours or with minutes.
        """
        days = rf"coalesce(try_cast(regexp_extract({cell}, '^(\d+)[- ]', 1) AS DOUBLE), 0)"
        clock = rf"replace(regexp_extract({cell}, '\d+:[\d:.,]+$'), ',', '.')"
        first, second, third = (f"try_cast(split_part({clock}, ':', {place}) AS DOUBLE)" for place in (1, 2, 3))
        two_parts = f"({first} + {second} / 60) * {scale}" if scale in (60, 3600) else "NULL"
        has_units = f"{cell} <> '' AND regexp_full_match({cell}, '{_WITH_UNITS}')"
        by_units = " + ".join(
            rf"{seconds} * coalesce(try_cast(regexp_extract({cell}, '([\d.]+) ?{letter}', 1) AS DOUBLE), 0)"
            for letter, seconds in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
        )
        return rf"""CASE
            WHEN NOT contains({cell}, ':')
            THEN coalesce(nullif({self.number(cell)}, 'NaN') * {scale}, CASE WHEN {has_units} THEN {by_units} END)
            WHEN regexp_full_match({cell}, '{_LONG_CLOCK}')
            THEN 86400 * {days} + 3600 * {first} + 60 * {second} + coalesce({third}, 0)
            WHEN regexp_full_match({cell}, '\d+:[0-5]\d[.,]\d+') THEN 60 * {first} + {second}
            WHEN regexp_full_match({cell}, '\d+:[0-5]\d') THEN {two_parts}
        END"""

    def time(self, cell: str) -> str:
        """SQL for the cell as ISO 8601 text or Unix seconds; NULL if it is neither."""
        if self.compact_dates:
            return f"try_strptime({cell}, {_COMPACT_FORMATS})::VARCHAR"
        orders = {True: ["%d/%m/"], False: ["%m/%d/"], None: []}[self.day_first]
        dates = [(order + year).replace("/", mark) for order in orders for mark in "/-" for year in ("%y", "%Y")]
        formats = [date + clock for date in (*dates, *_PLAIN_DATES) for clock in _CLOCKS]
        year_first = [f"%Y-%m-%d{clock}" for clock in _CLOCKS]
        dashed = rf"regexp_replace({cell}, '^(\d{{4}})[/.](\d\d?)[/.]', '\1-\2-')"
        with_utc = f"replace({dashed}, ' GMT', ' UTC')"
        # The commonest forms come first, since LIKE is much cheaper than a regular expression.
        common = " ".join(f"WHEN {cell} LIKE '____-__-_____:__:__{zone}' THEN {cell}" for zone in ("", "Z", "+__:__"))
        return rf"""CASE {common}
            WHEN regexp_matches({cell}, '{_ISO_CLOCK}') THEN {cell}
            WHEN try_cast({cell} AS DOUBLE) > 1e17 THEN ({cell}::DOUBLE / 1e9)::VARCHAR
            WHEN try_cast({cell} AS DOUBLE) > 1e14 THEN ({cell}::DOUBLE / 1e6)::VARCHAR
            WHEN try_cast({cell} AS DOUBLE) > 1e11 THEN ({cell}::DOUBLE / 1000)::VARCHAR
            WHEN isfinite(try_cast({cell} AS DOUBLE)) THEN {cell}
            WHEN regexp_matches({with_utc}, '{_ISO_CLOCK}') THEN {with_utc}
            WHEN regexp_matches({cell}, '^\d{{4}}[-/.]') THEN try_strptime({dashed}, {year_first})::VARCHAR
            ELSE try_strptime({cell}, {formats})::VARCHAR
        END"""


def find_spelling(
    cells: pa.Table, numbers: Sequence[str], times: Sequence[str], origin: str, day_first: bool | None, separator: str
) -> Spelling:
    """Raises `InputError` where the table leaves the meaning of a cell open."""

    def example(columns: Sequence[str], pattern: str) -> str | None:
        for column in columns:
            found = cells.select(["position", column]).filter(pc.match_substring_regex(cells[column], pattern))
            if len(found):
                return f"{origin}, line {found['position'][0].as_py()}: {found[column][0].as_py()!r}"
        return None

    def all_like(columns: Sequence[str], pattern: str) -> bool:
        return all(pc.all(pc.match_substring_regex(cells[column], pattern)).as_py() for column in columns)

    decimal_comma = None
    # Spreadsheets separate with semicolons where the comma is the decimal mark, and there 3.600 is 3600.
    if separator == ";" or example(numbers, r",|\.\d{3}\."):
        has_point, has_comma = (bool(example(numbers, shape)) for shape in (_DECIMAL_POINT, _DECIMAL_COMMA))
        if has_point == has_comma and (cell := example(numbers, _OPEN_COMMA)):
            raise InputError(f"{cell} may have a decimal comma or a thousands comma; save numbers as 1234.5")
        if not has_point and not has_comma and (cell := example(numbers, _OPEN_POINT)):
            raise InputError(f"{cell} may have a decimal point or a thousands point; save numbers as 1234.5 or 1234,5")
        decimal_comma = not has_point if has_point or has_comma else None

    for column in times:
        if all_like([column], _SERIAL_DATE) and (cell := example([column], r"\d")):
            raise InputError(f"{cell} looks like a spreadsheet's day number; save dates as 2026-07-01 13:00:00")

    if day_first is None and (cell := example(times, _OPEN_YEAR)):
        raise InputError(f"{cell} may have the year first or last; save dates as 2026-07-01")
    if day_first is None and (cell := example(times, _OPEN_DATE)):
        day_first = bool(example(times, _DAY_FIRST))
        if day_first == bool(example(times, _MONTH_FIRST)):
            raise InputError(
                f"{cell} may have the day or the month first; save dates as 2026-07-01, "
                "or import with --day-first or --month-first"
            )
    if all_like(times, _YEAR) and (cell := example(times, r"\d")):
        raise InputError(f"{cell} looks like a year alone; save dates as 2026-07-01")
    return Spelling(decimal_comma, day_first, all_like(times, _COMPACT_DATE) and bool(example(times, r"\d")))
