"""Names and instants, from the plain values that a Python caller has at hand."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta, timezone
from numbers import Real

from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import epoch_seconds, parse_instant

ASSUMED_UTC = timezone(timedelta(0), "UTC, assumed")
"""The zone of an instant that was given without one. It is UTC, and can still be told from a stated UTC."""


def as_names(given: object, what: str) -> tuple[str, ...]:
    """Return one name or several, each once. A whole number becomes its digits. Errors call the value `what`."""
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    names = []
    for name in given if several and isinstance(given, Iterable) else [given]:
        if isinstance(name, str):
            if name.encode(errors="replace").decode() != name:
                raise AnalysisError(f"{what} takes UTF-8 text, not {name!r}")
            names.append(str(name))
        elif isinstance(name, Real) and not isinstance(name, bool) and name % 1 == 0:
            names.append(str(int(name)))  # type: ignore[call-overload]
        else:
            raise AnalysisError(f"{what} takes a name, a whole number or a list of them, not {name!r}")
    return tuple(dict.fromkeys(names))


def as_instant(given: object, what: str, zone: timezone = UTC) -> datetime:
    """Return the instant in a text, a date or a datetime, in `zone` if it has none. Errors call the value `what`."""
    # NumPy and pandas are slow to import, so their instants are known by their ways: NaT is unequal to itself.
    is_numpy = type(given).__name__ == "datetime64"
    instant = given.astype("datetime64[us]").item() if is_numpy else given  # type: ignore[attr-defined]
    if isinstance(instant, str):
        try:
            instant = parse_instant(instant)
        except ValueError as error:
            raise AnalysisError(f"{what}: {error}") from None
    if not isinstance(instant, date) or instant != instant:
        raise AnalysisError(f"{what} takes a date such as '2026-07-01' or '2026-07-01T13:00+02:00', not {given!r}")
    if not isinstance(instant, datetime):
        instant = datetime.combine(instant, time())
    return instant if instant.tzinfo else instant.replace(tzinfo=zone)


def on_the_clock_of(instant: datetime, zone: str) -> float:
    """Return the instant in Unix seconds. One in `ASSUMED_UTC` is read in `zone` instead."""
    is_unzoned = instant.tzname() == ASSUMED_UTC.tzname(None)
    return epoch_seconds(instant.replace(tzinfo=None) if is_unzoned else instant, zone)
