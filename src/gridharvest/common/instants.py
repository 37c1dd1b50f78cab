"""Instants: as seconds since 1970, and as people type them."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo


def epoch_seconds(instant: datetime, timezone: str) -> float:
    """Return the instant as seconds since 1970. One written without a zone is taken to be in `timezone`."""
    return (instant if instant.tzinfo else instant.replace(tzinfo=ZoneInfo(timezone))).timestamp()


def instant_at(epoch_s: float) -> datetime:
    """Return the instant that is `epoch_s` seconds after 1970 began, in UTC."""
    return datetime.fromtimestamp(epoch_s, UTC)


def utc_by_default(instant: datetime) -> datetime:
    """Return the instant with its own zone, or in UTC if it has none."""
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
