import duckdb
import pytest

from gridharvest.common.errors import HarvesterError
from gridharvest.store import schema
from gridharvest.store.job_columns import JOB_COLUMNS
from tests.adapters.swf.samples import JOBS


def test_the_view_has_the_records_columns_each_with_a_comment(store):
    store.load_text(JOBS)
    columns = store.rows("SELECT column_name, data_type, comment FROM duckdb_columns() WHERE table_name = 'jobs'")
    assert [tuple(column.values()) for column in columns] == [
        (name, str(duckdb.sqltype(column.type)), column.meaning) for name, column in JOB_COLUMNS.items()
    ]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE TABLE store_info AS SELECT 99 AS format_version", "upgrade gridharvest"),
        ("CREATE TABLE recipes (name TEXT)", "not a gridharvest store"),
    ],
)
def test_a_file_that_is_not_ours_to_change_is_left_alone(store, statement, message):
    with duckdb.connect(store.path) as connection:
        connection.execute(statement)
    before = store.path.read_bytes()
    with pytest.raises(HarvesterError, match=message):
        store.load_text(JOBS)
    assert store.path.read_bytes() == before


def test_a_later_release_migrates_the_store_once_and_keeps_its_jobs(store, monkeypatch):
    store.load_text(JOBS)
    jobs = store.jobs()
    (migration := store.folder / "next.sql").write_text("ALTER TABLE gaps ADD COLUMN cause VARCHAR")
    monkeypatch.setattr(schema, "_MIGRATIONS", [*schema._MIGRATIONS, migration])
    monkeypatch.setattr(schema, "FORMAT_VERSION", schema.FORMAT_VERSION + 1)
    store.load_text(JOBS)
    store.load_text(JOBS)
    assert (store.rows("SELECT cause FROM gaps"), store.jobs()) == ([], jobs)
    assert store.value("SELECT format_version FROM store_info") == schema.FORMAT_VERSION


def test_older_clients_can_read_the_file(store):
    store.load_text(JOBS)
    assert store.value("SELECT tags['storage_version'] FROM duckdb_databases() WHERE path IS NOT NULL") == "v1.4.0+"
