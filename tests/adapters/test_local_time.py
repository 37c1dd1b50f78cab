import duckdb
import pytest

from gridharvest.adapters.sql.local_time import instant
from tests.support.store import utc


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14 17:30:00+02:00",
        "2026-03-14 17:30:00 +02:00",
        "2026-03-14T17:30:00.0 +02",
        "2026-03-14 10:30:00 -0500",
        "2026-03-14 17:30 +02:00",
        "2026-03-14 17:30+02:00",
        "2026-03-14 15:30Z",
        "2026-03-14 15:30:00 Z",
        "2026-03-14 15:30:00 UTC",
        "2026-03-15 00:30:00",
    ],
)
def test_a_stated_offset_overrules_the_zone(text):
    query = f"SELECT epoch({instant('written', 'Asia/Tokyo')}) FROM (SELECT ? AS written)"
    assert duckdb.execute(query, [text]).fetchall() == [(utc("2026-03-14 15:30").timestamp(),)]
