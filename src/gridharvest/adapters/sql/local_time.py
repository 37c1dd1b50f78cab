"""SQL that turns a record's times into instants, also across a daylight-saving change."""

from gridharvest.adapters.record import TIME_COLUMNS
from gridharvest.common.quoting import literal

_HAS_OFFSET = r"'\d:\d\d(\.\d+)? ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$'"
# DuckDB takes whatever follows a space for the name of a zone.
_SPACE_BEFORE_OFFSET = r"' (Z|[-+]\d\d(:?\d\d)?)$'"
_WORD_AFTER_CLOCK = r"':\d\d(\.\d+)? *[A-Za-z]'"


def stated_instant(column: str, given_type: str) -> str:
    """Return SQL for the instant in `column`, whose DuckDB type is `given_type`, or NULL if it needs a zone.

    A TIMESTAMPTZ, Unix seconds and text with an offset need none.
    """
    if given_type == "TIMESTAMP WITH TIME ZONE":
        return column
    if given_type.startswith(("TIMESTAMP", "DATE")):
        return "NULL::TIMESTAMPTZ"
    from_epoch = f"try(to_timestamp(try_cast({column} AS DOUBLE)))"
    if given_type != "VARCHAR":
        return from_epoch
    return f"""CASE
        WHEN NOT contains({column}, '-') THEN {from_epoch}
        WHEN {column} NOT LIKE '____-__-_____:__:__' AND regexp_matches({column}, {_HAS_OFFSET})
        THEN try_cast(regexp_replace({column}, {_SPACE_BEFORE_OFFSET}, '\\1') AS TIMESTAMPTZ)
    END"""


def clock_reading(column: str, given_type: str) -> str:
    """Return SQL for `column` as a TIMESTAMP on a local clock, for the values that state no instant."""
    if given_type.startswith(("TIMESTAMP", "DATE")):
        return f"try_cast({column} AS TIMESTAMP)"
    if given_type == "VARCHAR":
        # The cast would drop a word after the clock unread, be it PM or CEST.
        return f"""CASE WHEN {column} LIKE '____-__-_____:__:__' OR NOT regexp_matches({column}, {_WORD_AFTER_CLOCK})
            THEN try_cast({column} AS TIMESTAMP) END"""
    return "NULL::TIMESTAMP"


def instant(text: str, zone: str) -> str:
    """Return SQL for the instant of the time in `text`, read in `zone` if it states none."""
    return f"coalesce({stated_instant(text, 'VARCHAR')}, timezone({literal(zone)}, {clock_reading(text, 'VARCHAR')}))"


def utc_instant(text: str) -> str:
    """Return SQL for the instant of a time that is in UTC unless it states an offset."""
    return f"try_cast({text} AS TIMESTAMPTZ)"


def utc_text(text: str) -> str:
    """Return SQL for `utc_instant` as text. A time that cannot be read stays, so that the reject shows it."""
    return f"coalesce({utc_instant(text)}::VARCHAR, {text})"


def from_seconds(seconds: str, *, local_clock: bool) -> str:
    """Return SQL for a record's time from `seconds` since 1970.

    With `local_clock` they count as if the local clock showed UTC, and become a TIMESTAMP to be read in the site's
    zone.
    """
    return f"try(make_timestamp(({seconds} * 1e6)::BIGINT))" if local_clock else seconds


def instants(rows: str, zone: str) -> str:
    """Return the query `rows` with each of `TIME_COLUMNS` added as an instant. Clock readings are read in `zone`.

    `rows` has `wall_s`, `extra` and, for each time, `<time>_stated` and `<time>_clock`. A clock reading in the repeated
    hour has an early and a late meaning; the pair that best fits the elapsed time wins. Where `wall_s` leaves out a
    suspension, `extra.suspended_s` may say how long that was.
    """
    if zone == "UTC":
        columns = (f"coalesce({t}_stated, make_timestamptz(epoch_us({t}_clock))) AS {t}" for t in TIME_COLUMNS)
        return f"SELECT *, {', '.join(columns)} FROM ({rows})"

    name = literal(zone)
    # DuckDB gives the late meaning.
    late = (f"coalesce({t}_stated, timezone({name}, {t}_clock)) AS {t}_late" for t in TIME_COLUMNS)
    hour_before = "make_timestamptz(epoch_us({}_late) - 3600000000)".format
    early = (
        f"CASE WHEN {t}_stated IS NULL AND timezone({name}, {hour_before(t)}) = {t}_clock "
        f"THEN {hour_before(t)} ELSE {t}_late END AS {t}_early"
        for t in TIME_COLUMNS
    )

    def misfit(start: str, end: str) -> str:
        span = f"(epoch(ended_at_{end}) - epoch({start}))"
        # Suspension makes a span longer than the elapsed time, but nothing makes it shorter.
        shortest = "coalesce(wall_s, 0) + coalesce(try_cast(extra ->> 'suspended_s' AS DOUBLE), 0)"
        return f"CASE WHEN {span} + 60 < {shortest} THEN 1e9 - {span} ELSE {span} END"

    def best_fit(start: str) -> str:
        return f"least({misfit(start, 'early')}, {misfit(start, 'late')})"

    return f"""
        SELECT *,
            CASE WHEN submitted_at_late <= started_at THEN submitted_at_late
                ELSE submitted_at_early END AS submitted_at,
            CASE WHEN eligible_at_late <= started_at THEN eligible_at_late ELSE eligible_at_early END AS eligible_at,
            CASE WHEN ended_at_early = ended_at_late THEN ended_at_late
                WHEN {misfit("started_at", "late")} < {misfit("started_at", "early")} THEN ended_at_late
                ELSE ended_at_early END AS ended_at
        FROM (
            SELECT *, CASE
                WHEN started_at_early = started_at_late THEN started_at_late
                WHEN started_at_early < submitted_at_early THEN started_at_late
                WHEN wall_s IS NOT NULL AND {best_fit("started_at_late")} < {best_fit("started_at_early")}
                THEN started_at_late
                ELSE started_at_early
            END AS started_at
            FROM (SELECT *, {", ".join(early)} FROM (SELECT *, {", ".join(late)} FROM ({rows})))
        )"""
