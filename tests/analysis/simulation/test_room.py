import duckdb
import pytest

from gridharvest.analysis.jobs.memory import little_memory


@pytest.mark.parametrize("own", ["4GB", "17GB", "900MB"])
def test_the_connection_s_own_limit_comes_back_however_often_it_is_lowered(own):
    connection = duckdb.connect(config={"memory_limit": own, "threads": 1})

    def limit():
        return connection.execute("SELECT current_setting('memory_limit')").fetchall()

    before = limit()
    for _ in range(5):
        with little_memory(connection):
            assert limit() != before
    assert limit() == before
