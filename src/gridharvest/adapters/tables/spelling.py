"""How a table spells its numbers and dates. What one cell leaves open, the others may settle."""

from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.common import durations, instants
from gridharvest.common.errors import InputError

# Cells that can be read in one way only.
_DECIMAL_POINT = r"\.\d{0,2}(?:\D*$|[eE])|\.\d{4}|\d{4}\.|^\D*0?\.|,\d{3}[.,]"
_DECIMAL_COMMA = r",\d{1,2}(?:\D*$|[eE])|,\d{4}|\d{4},|^\D*0,|\.\d{3}[.,]|[ \x{a0}\x{202f}]\d{3},"
_DAY_FIRST = r"^\s*(?:1[3-9]|[23]\d)[-/]\d\d?[-/]\d{2}(?:\d\d)?\b"
_MONTH_FIRST = r"^\s*\d\d?[-/](?:1[3-9]|[23]\d)[-/]\d{2}(?:\d\d)?\b"

_AMBIGUOUS_COMMA = r"^\s*[-+]?[1-9]\d{0,2},\d{3}\s*$"
_AMBIGUOUS_POINT = _AMBIGUOUS_COMMA.replace("},", r"}\.")
_AMBIGUOUS_DATE = r"^\s*\d\d?[-/]\d\d?[-/]\d{2}(?:\d\d)?\b"
# Days since 1900, for the years 1982 to 2064.
_SERIAL_DATE = r"^\s*(?:[345]\d{4}(?:[.,]\d*)?)?\s*$"
# Any one of these could be Unix seconds; a whole column of them is not.
_COMPACT_DATE = rf"^\s*(?:{instants.COMPACT_SHAPE})?\s*$"
_YEAR = r"^\s*(?:199\d|20[0-4]\d)?\s*$"

# Full-width marks and digits, and the minus sign.
_OTHER_DIGITS = "".join(map(chr, [*range(0xFF0B, 0xFF1A), 0x2212]))
# A clock and what may follow it. DuckDB's cast drops anything else unread, be it PM or CEST.
_ISO_CLOCK = r"^\d{4}-\d\d?-\d\d?[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?(Z|UTC|[-+]\d\d(:?\d\d)?))?$"
_LONG_CLOCK = f"{durations.CLOCK}|{durations.DAYS_AND_SHORT_CLOCK}"


@dataclass(frozen=True)
class Spelling:
    """A table's way of writing values.

    A field is None if the table's first part does not show it. A later cell that depends on it is not read.
    """

    decimal_comma: bool | None = None
    day_first: bool | None = None
    compact_dates: bool = False

    def number(self, cell: str) -> str:
        """Return SQL for the cell as a DOUBLE; NULL if it is no number."""
        as_written = cell
        cell = f"translate({cell}, '{_OTHER_DIGITS}', '{normalize('NFKC', _OTHER_DIGITS[:-1])}-')"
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

        ambiguous = f"WHEN regexp_matches({cell}, '{_AMBIGUOUS_COMMA}') THEN NULL" if self.decimal_comma is None else ""
        careful = f"CASE {ambiguous} WHEN {with_comma} THEN {plain('.', ',')} ELSE {plain(',', '.')} END"
        # Within a CASE, or DuckDB would work out the careful reading's shared parts for every cell.
        plain_enough = f"NOT contains({as_written}, '.')" if self.decimal_comma else "true"
        quick = f"CASE WHEN {plain_enough} THEN try_cast({as_written} AS DOUBLE) END"
        return f"coalesce({quick}, CASE WHEN {as_written} <> '' THEN {careful} END)"

    def duration(self, cell: str, scale: float) -> str:
        """Return SQL for the cell in seconds; NULL if it is no duration. A plain number counts `scale` seconds.

        `10:30` is read only where `scale` says that it begins with hours or with minutes.
        """
        days = rf"coalesce(try_cast(regexp_extract({cell}, '^(\d+)[- ]', 1) AS DOUBLE), 0)"
        clock = rf"replace(regexp_extract({cell}, '\d+:[\d:.,]+$'), ',', '.')"
        first, second, third = (f"try_cast(split_part({clock}, ':', {place}) AS DOUBLE)" for place in (1, 2, 3))
        two_parts = f"({first} + {second} / 60) * {scale}" if scale in (60, 3600) else "NULL"
        words = f"lower({cell})"
        has_units = f"{cell} <> '' AND regexp_full_match({words}, '{durations.WITH_UNITS}')"
        by_units = " + ".join(
            f"{seconds} * coalesce(try_cast({_amount(words, spellings[0])} AS DOUBLE), 0)"
            for spellings, seconds in durations.UNITS.items()
        )
        return rf"""CASE
            WHEN NOT contains({cell}, ':')
            THEN coalesce(nullif({self.number(cell)}, 'NaN') * {scale}, CASE WHEN {has_units} THEN {by_units} END)
            WHEN regexp_full_match({words}, '{_LONG_CLOCK}')
            THEN 86400 * {days} + 3600 * {first} + 60 * {second} + coalesce({third}, 0)
            WHEN regexp_full_match({cell}, '\d+:[0-5]\d[.,]\d+') THEN 60 * {first} + {second}
            WHEN regexp_full_match({cell}, '\d+:[0-5]\d') THEN {two_parts}
        END"""

    def time(self, cell: str) -> str:
        """Return SQL for the cell as ISO 8601 text or Unix seconds; NULL if it is neither."""
        if self.compact_dates:
            return f"try_strptime({cell}, {list(instants.COMPACT)})::VARCHAR"
        orders = {True: instants.DAY_FIRST, False: instants.MONTH_FIRST, None: ()}
        year_last = (*orders[self.day_first], *instants.UNAMBIGUOUS)
        dashed = rf"regexp_replace({cell}, '^(\d{{4}})[/.](\d\d?)[/.]', '\1-\2-')"
        with_utc = f"replace({dashed}, ' GMT', ' UTC')"
        # The commonest forms come first, since LIKE is much cheaper than a regular expression.
        # A cell with no digit is ruled out early, since it would fail every format in turn.
        common = " ".join(f"WHEN {cell} LIKE '____-__-_____:__:__{zone}' THEN {cell}" for zone in ("", "Z", "+__:__"))
        return rf"""CASE {common}
            WHEN regexp_matches({cell}, '{_ISO_CLOCK}') THEN {_with_zone_attached(cell)}
            WHEN NOT regexp_matches({cell}, '\d') THEN NULL
            WHEN try_cast({cell} AS DOUBLE) > 1e17 THEN ({cell}::DOUBLE / 1e9)::VARCHAR
            WHEN try_cast({cell} AS DOUBLE) > 1e14 THEN ({cell}::DOUBLE / 1e6)::VARCHAR
            WHEN try_cast({cell} AS DOUBLE) > 1e11 THEN ({cell}::DOUBLE / 1000)::VARCHAR
            WHEN isfinite(try_cast({cell} AS DOUBLE)) THEN {cell}
            WHEN regexp_matches({with_utc}, '{_ISO_CLOCK}') THEN {_with_zone_attached(with_utc)}
            WHEN regexp_matches({cell}, '^\d{{4}}[-/.]') THEN {_date_and_clock(dashed, instants.YEAR_FIRST)}
            ELSE {_date_and_clock(cell, year_last)}
        END"""


def _with_zone_attached(text: str) -> str:
    """Return SQL for ISO 8601 text with no space before its zone. DuckDB would drop an offset after a space unread."""
    for spelling, attached in (("UTC", "Z"), (" Z", "Z"), (" +", "+"), (" -", "-")):
        text = f"replace({text}, '{spelling}', '{attached}')"
    return text


def _amount(cell: str, letter: str) -> str:
    """Return SQL for the number that stands before the unit that begins with `letter`."""
    return rf"replace(regexp_extract({cell}, '([\d.,]+) *{letter}', 1), ',', '.')"


def _date_and_clock(cell: str, dates: Sequence[str]) -> str:
    """Return SQL for the cell as ISO 8601 text, if it is one of `dates` with or without a clock and a zone."""
    formats = [form for date in dates for form in (date, *(f"{date} {clock}" for clock in instants.CLOCKS))]

    def read(text: str) -> str:
        return f"try_strptime(replace({text}, ',', ' '), {formats})::VARCHAR"

    without_zone = rf"regexp_replace({cell}, '{instants.DATE_CLOCK_ZONE}', '\1 \2')"
    offset = f"regexp_extract({cell}, '{instants.DATE_CLOCK_ZONE}', 3)"
    zone = f"if(regexp_matches({cell}, '{instants.ENDS_IN_UTC}'), 'Z', {offset})"
    # Few cells have a zone or a T, and only those pay for the regular expressions.
    return f"coalesce({read(cell)}, CASE WHEN contains({cell}, ':') THEN {read(without_zone)} || {zone} END)"


def find_spelling(
    cells: pa.Table, numbers: Sequence[str], times: Sequence[str], origin: str, day_first: bool | None, separator: str
) -> Spelling:
    """Return the spelling that the columns `numbers` and `times` show. Raises `InputError` for an ambiguous cell."""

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
        if has_point == has_comma and (cell := example(numbers, _AMBIGUOUS_COMMA)):
            raise InputError(f"{cell} may have a decimal comma or a thousands comma; save numbers as 1234.5")
        if not has_point and not has_comma and (cell := example(numbers, _AMBIGUOUS_POINT)):
            raise InputError(f"{cell} may have a decimal point or a thousands point; save numbers as 1234.5 or 1234,5")
        decimal_comma = not has_point if has_point or has_comma else None

    for column in times:
        if all_like([column], _SERIAL_DATE) and (cell := example([column], r"\d")):
            raise InputError(f"{cell} looks like a spreadsheet's day number; save dates as 2026-07-01 13:00:00")

    if day_first is None and (cell := example(times, instants.YEAR_FIRST_OR_LAST)):
        raise InputError(f"{cell} may have the year first or last; save dates as 2026-07-01")
    if day_first is None and (cell := example(times, _AMBIGUOUS_DATE)):
        day_first = bool(example(times, _DAY_FIRST))
        if day_first == bool(example(times, _MONTH_FIRST)):
            raise InputError(
                f"{cell} may have the day or the month first; save dates as 2026-07-01, "
                "or import with --day-first or --month-first"
            )
    if all_like(times, _YEAR) and (cell := example(times, r"\d")):
        raise InputError(f"{cell} looks like a year alone; save dates as 2026-07-01")
    return Spelling(decimal_comma, day_first, all_like(times, _COMPACT_DATE) and bool(example(times, r"\d")))
