"""Names and instants, from the plain values that a Python caller has at hand."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from numbers import Real

import numpy as np
import pandas as pd

from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import parse_instant, utc_by_default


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


def as_instant(given: object, what: str) -> datetime:
    """Return the instant in a text, a date or a datetime, in UTC if it has no zone. Errors call the value `what`."""
    instant = pd.Timestamp(given) if isinstance(given, np.datetime64) else given
    if isinstance(instant, str):
        try:
            instant = parse_instant(instant)
        except ValueError as error:
            raise AnalysisError(f"{what}: {error}") from None
    if instant is pd.NaT or not isinstance(instant, date):
        raise AnalysisError(f"{what} takes a date such as '2026-07-01' or '2026-07-01T13:00+02:00', not {given!r}")
    if not isinstance(instant, datetime):
        instant = datetime.combine(instant, time())
    return utc_by_default(instant)
