import pytest

from gridharvest.store.publication import publishing

pytestmark = pytest.mark.long

SORT_MORE_THAN_FITS = """
    SET threads = 1; SET memory_limit = '60MB';
    CREATE TEMP TABLE spilled AS SELECT md5(range::VARCHAR) AS text FROM range(2000000) ORDER BY text;
    SELECT count(*) FROM duckdb_temporary_files()"""


def test_writers_and_readers_can_spill_to_disk(store):
    with publishing(store.path) as draft:
        assert draft.connection.execute(SORT_MORE_THAN_FITS).fetchall() > [(0,)]
    with store.connect() as connection:
        assert connection.execute(SORT_MORE_THAN_FITS).fetchall() > [(0,)]
