"""The store's traps, with real clients in other processes."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pytest

import gridharvest
from gridharvest.common.access import keep_access
from gridharvest.store import publication
from gridharvest.store.files.sidecars import work_folder
from gridharvest.store.publication import needs_replacing, publishing
from gridharvest.store.reading import connect_without_lock
from tests.support.clients import Client, plain_query
from tests.support.shared import unavailable

pytestmark = pytest.mark.long

COUNT = "SELECT count(*) FROM jobs"


def add(store, job):
    store.load_text(f"job_id,started_at,wall_s\n{job},2026-01-01T10:00:00Z,5\n", name="in.csv")


def change_the_store(store, statement):
    with publishing(store.path) as draft:
        draft.connection.execute(statement)
        draft.changed = True


def sidecar(store):
    return sorted(path.name for path in store.folder.glob("jobs.duckdb.*") if path.suffix != ".lock")


@pytest.fixture
def filled(store):
    add(store, 1)
    return store


def test_an_open_connection_keeps_its_snapshot_and_a_new_one_sees_the_harvest(filled):
    with filled.connect() as early, duckdb.connect(filled.path, read_only=True):
        add(filled, 2)
        assert (early.cursor().sql(COUNT).fetchall(), filled.value(COUNT)) == ([(1,)], 2)


def test_a_client_that_read_the_header_just_before_the_replacement_gets_the_old_snapshot(filled):
    """DuckDB reads a file's header, closes it and opens it again."""
    for job in range(2, 10):
        before, jobs = filled.path.read_bytes(), filled.jobs()
        add(filled, job)
        (mixed := filled.folder / "mixed.duckdb").write_bytes(before[:12288] + filled.path.read_bytes()[12288:])
        with gridharvest.connect(mixed) as connection:
            assert connection.sql("FROM jobs ORDER BY job_id").fetchall() == [tuple(row.values()) for row in jobs]


def test_our_own_look_at_the_store_turns_no_client_away(filled):
    with connect_without_lock(filled.path):
        assert plain_query(filled.path, COUNT, read_only=False) == [(1,)]


def test_a_read_write_client_blocks_no_query_and_no_import(filled):
    with Client(filled.path) as client:
        assert client.run("CREATE TABLE notes AS SELECT 'mine' AS note") == [(1,)]
        assert filled.cli("sql", "FROM notes", "--format", "csv").stdout == "note\nmine\n"
        add(filled, 2)
        assert plain_query(filled.path, f"SELECT ({COUNT}), note FROM notes") == [(2, "mine")]
        assert client.run(COUNT) == [(1,)]


@pytest.mark.parametrize("ending", ["close", "kill"])
def test_what_a_client_saves_after_the_store_was_replaced_is_carried_over(filled, ending):
    with Client(filled.path) as client:
        client.run("CREATE TABLE notes (n INTEGER PRIMARY KEY); INSERT INTO notes VALUES (1)")
        add(filled, 2)
        client.run("INSERT INTO notes VALUES (2); CREATE SCHEMA ana; CREATE MACRO hours(s) AS s / 3600")
        client.run("CREATE VIEW ana.z AS SELECT hours(7200) AS h, * FROM jobs; CREATE VIEW ana.a AS FROM ana.z")
        add(filled, 3)
        assert plain_query(filled.path, COUNT) == [(3,)]
        getattr(client, ending)()
    assert plain_query(filled.path, COUNT) == [(3,)]
    add(filled, 4)
    assert plain_query(filled.path, "SELECT count(*), max(h), (SELECT sum(n) FROM notes) FROM ana.a") == [(4, 2, 3)]
    assert sidecar(filled) == []


def test_a_first_write_to_a_replaced_store_fails_aloud_and_harms_no_one(filled):
    with Client(filled.path) as client:
        add(filled, 2)
        assert "Failed to commit" in client.run("CREATE TABLE late AS SELECT 1")
        assert plain_query(filled.path, COUNT, read_only=False) == [(2,)]
        client.kill()
    assert plain_query(filled.path, COUNT) == [(2,)]
    assert (needs_replacing(filled.path), sidecar(filled)) == (False, [])


def test_a_table_changed_in_two_places_is_kept_twice(filled):
    with Client(filled.path) as client:
        client.run("CREATE TABLE notes AS SELECT 1 AS n; CREATE TABLE still AS SELECT 1 AS n")
        add(filled, 2)
        client.run("UPDATE notes SET n = 2")
        change_the_store(filled, "UPDATE notes SET n = 3; UPDATE still SET n = 4")
    add(filled, 3)
    assert plain_query(filled.path, "FROM notes, notes_recovered, still") == [(3, 2, 4)]


def test_repeated_conflicts_are_numbered(filled):
    change_the_store(filled, "CREATE TABLE notes AS SELECT 0 AS n")
    for job in (2, 3):
        with Client(filled.path) as client:
            client.run("UPDATE notes SET n = 1")
            add(filled, job)
            client.run(f"UPDATE notes SET n = {job}")
            change_the_store(filled, "UPDATE notes SET n = 9")
        add(filled, job)
    assert plain_query(filled.path, "FROM notes, notes_recovered, notes_recovered_2") == [(9, 2, 3)]


@pytest.mark.parametrize(
    ("theirs", "ours", "rows"),
    [
        ("INSERT INTO notes VALUES (1), (2)", "INSERT INTO notes VALUES (2)", [1, 1, 2, 2]),
        ("INSERT INTO notes VALUES (2)", "DELETE FROM notes", [2]),
        ("UPDATE notes SET n = 5", "INSERT INTO notes VALUES (2)", [2, 5]),
    ],
)
def test_rows_added_in_one_place_join_the_changes_of_the_other(filled, theirs, ours, rows):
    with Client(filled.path) as client:
        client.run("CREATE TABLE notes AS SELECT 1 AS n")
        add(filled, 2)
        client.run(theirs)
        change_the_store(filled, ours)
    add(filled, 3)
    tables = "SELECT count(*) FROM duckdb_tables() WHERE table_name LIKE 'notes%'"
    assert plain_query(filled.path, f"SELECT list(n ORDER BY n), ({tables}) FROM notes") == [(rows, 1)]


def test_rows_are_not_carried_twice_after_a_publisher_died(filled, monkeypatch):
    with Client(filled.path) as client:
        client.run("CREATE TABLE notes AS SELECT 1 AS n")
        add(filled, 2)
        client.run("INSERT INTO notes VALUES (2)")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(publication, "_dispose_of_displaced", lambda *arguments: sys.exit())
        change_the_store(filled, "CREATE TABLE other (n INTEGER)")
    add(filled, 3)
    assert plain_query(filled.path, "SELECT list(n ORDER BY n) FROM notes") == [([1, 2],)]


SHORT_SESSIONS = """
import duckdb, os, sys, time
store, stop, saved = sys.argv[1], sys.argv[2], 0
while not (saved and os.path.exists(stop)):
    try:
        with duckdb.connect(store) as connection:
            connection.execute("BEGIN; INSERT INTO notes VALUES (1); UPDATE total SET n = n + 1; COMMIT")
            saved += 1
            print(saved, flush=True)
    except duckdb.Error:
        time.sleep(0.01)
"""


def test_a_client_that_keeps_connecting_loses_no_commit_and_undoes_no_import(filled):
    change_the_store(filled, "CREATE TABLE notes (n INTEGER); CREATE TABLE total AS SELECT 0 AS n")
    command = [sys.executable, "-c", SHORT_SESSIONS, filled.path, stop := filled.folder / "stop"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
        saved = [client.stdout.readline()]
        try:
            for job in range(2, 7):
                add(filled, job)
        finally:
            stop.touch()
        saved += client.stdout.readlines()
    add(filled, 7)
    found = plain_query(filled.path, f"SELECT ({COUNT}), (SELECT count(*) FROM notes), n FROM total")
    assert (found, sidecar(filled)) == ([(7, len(saved), len(saved))], [])


def test_a_killed_clients_log_is_folded_in(filled):
    with Client(filled.path) as client:
        client.run("CREATE VIEW mine AS SELECT count(*) FROM jobs; DROP VIEW usage_daily")
        client.kill()
    add(filled, 2)
    assert plain_query(filled.path, "SELECT * FROM mine, (SELECT jobs FROM usage_daily)") == [(2, 2)]


def test_a_log_of_another_version_of_the_file_is_set_aside(filled):
    with Client(filled.path) as client:
        client.run("CREATE TABLE notes AS SELECT 1")
        log = Path(f"{filled.path}.wal").read_bytes()
    add(filled, 2)
    add(filled, 3)
    Path(f"{filled.path}.wal").write_bytes(log)
    assert "WAL" in plain_query(filled.path, COUNT)
    assert filled.value(COUNT) == 3
    add(filled, 3)
    assert plain_query(filled.path, COUNT) == [(3,)]


def test_a_read_write_connection_in_our_own_process_is_survived_too(filled):
    with duckdb.connect(filled.path) as own:
        own.execute("CREATE TABLE notes AS SELECT 1 AS n")
        add(filled, 2)
        own.execute("INSERT INTO notes VALUES (2)")
        assert filled.value(COUNT) == 2
    add(filled, 3)
    assert filled.value("SELECT sum(n) FROM notes") == 3


def test_a_killed_process_leaves_nothing_for_long_and_a_live_one_is_left_alone(filled):
    script = "import os, sys, pathlib; from gridharvest.store.publication import publishing\n"
    script += "with publishing(pathlib.Path(sys.argv[1])): os._exit(9)"
    with work_folder(filled.path) as live:
        subprocess.run([sys.executable, "-c", script, filled.path], check=False)
        assert len(sidecar(filled)) == 2
        add(filled, 2)
        assert sidecar(filled) == [live.parent.name]


def test_a_new_store_is_private_and_a_replacement_keeps_owner_group_and_mode(filled):
    assert filled.path.stat().st_mode & 0o777 == 0o640
    ids = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(filled.path, *ids)
    filled.path.chmod(0o444)
    add(filled, 2)
    status = filled.path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (*ids, 0o444)


def test_a_group_that_we_may_not_give_the_file_to_keeps_its_rights_and_ours_gains_none():
    if os.geteuid():
        unavailable("only root can act as other users")
    owner, analysts, ours = 1234, 5678, 4321

    def readable(path, group):
        command = [shutil.which("cat"), path]
        return not subprocess.run(command, user=999, group=group, extra_groups=[], capture_output=True).returncode

    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, owner, ours)
        Path(folder).chmod(0o755)
        first, second, third = (Path(folder, name) for name in "abc")
        first.touch(0o640)
        os.chown(first, owner, analysts)
        groups = os.getgroups()
        os.setgroups([]), os.setegid(ours), os.seteuid(owner)
        try:
            for old, new in ((first, second), (second, third)):
                new.touch()
                keep_access(old, new)
        finally:
            os.seteuid(0), os.setegid(0), os.setgroups(groups)
        assert (readable(third, analysts), readable(third, ours), third.stat().st_mode & 0o777) == (True, False, 0o640)


def test_the_spare_saves_writing_and_is_never_changed_under_a_reader(filled, monkeypatch):
    monkeypatch.setattr(publication, "SPARE_FROM_BYTES", 0)

    def cycle(statement="INSERT INTO gaps VALUES ('a', now(), 'b')"):
        with publishing(filled.path, keep_spare=True) as draft:
            draft.connection.execute(statement)
            draft.changed = True
        return draft.bytes_copied / filled.path.stat().st_size

    cycle("CREATE TABLE ballast AS SELECT hash(range) FROM range(1000000)")
    cycle()
    assert cycle() < 0.2
    with filled.path.open("rb") as reader:
        before = filled.path.read_bytes()
        assert [cycle() > 0.8 for _ in range(3)] == [False, True, False]
        assert reader.read() == before
    assert gridharvest.sql("FROM gaps", filled.path).shape[0] == 5
