"""APEL's months. A job belongs wholly to the UTC month in which it ended."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta

from gridharvest.common.errors import AnalysisError

Months = str | date | Iterable[str | date] | None

END_MONTH = "date_trunc('month', make_timestamp(floor(end_s)::BIGINT * 1000000))::DATE"
"""SQL for the first day of a job's month, given its `end_s`."""


def chosen_months(given: Months) -> list[date]:
    """Return the first day of each month given, in order. With none, they are last month and this one.

    Raises `AnalysisError` for what is no month, and for a month to come, which APEL refuses.
    """
    this_month = datetime.now(UTC).date().replace(day=1)
    listed = [given] if isinstance(given, str | date) else list(given or ())
    if not listed:
        return [(this_month - timedelta(days=1)).replace(day=1), this_month]
    months = sorted(set(map(_first_day, listed)))
    if months[-1] > this_month:
        raise AnalysisError(f"{months[-1]:%Y-%m} has not begun")
    return months


def _first_day(month: str | date) -> date:
    if isinstance(month, date):
        return date(month.year, month.month, 1)
    found = re.fullmatch(r"([12]\d{3})[-/.](0?[1-9]|1[0-2])", str(month).strip())
    if not found:
        raise AnalysisError(f"write a month as its year and number, such as 2026-07, not {month!r}")
    return date(int(found[1]), int(found[2]), 1)
