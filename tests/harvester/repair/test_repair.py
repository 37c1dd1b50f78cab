import json

import pytest

import gridharvest
from gridharvest.adapters import conform
from gridharvest.common.errors import HarvesterError
from gridharvest.harvester.repair.backups import backup
from gridharvest.harvester.repair.rejects import retry_rejects
from gridharvest.harvester.repair.removal import remove_source, remove_user
from gridharvest.store import publication
from gridharvest.store.queries import drop_view, save_view
from tests.support.clients import plain_query
from tests.support.daemons import PbsLog, pbs_line
from tests.support.sources import configure
from tests.support.store import assert_has, utc

pytestmark = pytest.mark.long

NAME = "zygmunt"
COUNT = "SELECT count(*) FROM jobs"


@pytest.fixture
def log(store):
    log = PbsLog(store.folder)
    log.harvest = lambda: gridharvest.harvest(configure(store, log.source))[0]
    return log


def all_bytes(store):
    return b"".join(path.read_bytes() for path in store.folder.glob("jobs.duckdb*")).lower()


@pytest.mark.parametrize("pseudonymize", [False, True])
def test_a_removed_user_is_gone_from_every_byte_and_stays_gone(store, log, pseudonymize, monkeypatch):
    monkeypatch.setattr(publication, "SPARE_FROM_BYTES", 0)
    log.add(2, user=NAME)
    log.add(1)
    log.write(pbs_line(9, NAME).replace("end=", "end=x"))
    table = "job_id,user_name,job_name,failure_reason,wall_s,extra\n"
    table += f'20,{NAME},Zygmunts-run,,5,"{{""dn"": ""/CN=Z Nowak""}}"\n21,ana,,cancelled by {NAME},5,\n'
    store.load_text(table)
    log.harvest()
    save_view("mine", "SELECT count(*) FROM jobs", store.path)
    assert NAME.encode() in all_bytes(store)

    result = store.cli("remove-user", NAME, "--yes", "--json", *["--pseudonymize"] * pseudonymize)
    removed = json.loads(result.stdout)
    assert_has(removed, jobs=3, still_named_in=[])
    assert (NAME.encode() in all_bytes(store), b"nowak" in all_bytes(store)) == (False, False)

    log.write(log.path.read_text())
    assert_has(vars(log.harvest()), added=0, updated=0)
    assert store.load_text(table).updated == 0
    log.add(1, user=NAME)
    log.harvest()
    assert (NAME.encode() in all_bytes(store), b"nowak" in all_bytes(store)) == (False, False)
    assert NAME not in str(store.jobs() + store.rows("FROM rejects")).lower()
    users = {row["user_name"]: row["n"] for row in store.rows("SELECT user_name, count(*) n FROM jobs GROUP BY 1")}
    assert users == {"ana": 2} | ({removed["pseudonym"]: 4} if pseudonymize else {})
    assert plain_query(store.path, "FROM mine") == [(sum(users.values()),)]
    assert store.value("SELECT count(comment) > 40 FROM duckdb_columns() WHERE table_name = 'jobs'")
    assert store.value("SELECT tags['storage_version'] FROM duckdb_databases() WHERE path IS NOT NULL") == "v1.4.0+"


def test_a_pseudonym_replaces_each_part_of_the_name_in_the_users_own_jobs(store):
    table = "job_id,user_name,job_name,group_name,host,wall_s\n"
    store.load_text(table + "1,li.de.garcia,LI_GarciaMD,garcia-lab,garcia-vm,5\n2,ana,lisa_md,linear,n1,5\n")
    alias = remove_user("li.de.garcia", store.path, pseudonymize=True).pseudonym
    store.load_text(table + "3,li.de.garcia,/home/garcia/fit,linear,n1,5\n", "more.csv")
    assert_has(store.job("1"), job_name=f"{alias}_{alias}MD", group_name=f"{alias}-lab", hosts=[f"{alias}-vm"])
    assert_has(store.job("3"), workload=f"/home/{alias}/fit", group_name="linear", host="n1")
    assert b"garcia" not in all_bytes(store)


def test_removal_may_follow_a_pseudonym_and_spare_a_namesake_elsewhere(store):
    table = f"job_id,site,user_name,wall_s\n1,north,{NAME},5\n2,south,{NAME},5\n"
    store.load_text(table)
    remove_user(NAME, store.path, site="north", pseudonymize=True)
    removed = remove_user(NAME, store.path, site="north")
    store.load_text(table)
    assert (removed.jobs, removed.still_named_in, store.job()["site"]) == (1, ["job_records.user_name"], "south")


def test_a_removed_source_leaves_the_others_and_can_be_harvested_anew(store, log):
    log.add(3)
    log.harvest()
    store.load_text("job_id,wall_s\n1,5\n")
    assert store.cli("remove-source", "pbs", input="n\n").returncode == 1
    with pytest.raises(HarvesterError, match="it has import, pbs"):
        remove_source("psb", store.path)
    assert (remove_source("pbs", store.path), store.value(COUNT), log.harvest().added) == (3, 1, 3)


def test_a_period_is_harvested_again(store, log):
    log.add(3)
    log.harvest()
    with publication.publishing(store.path) as draft:
        draft.connection.execute("DELETE FROM job_records WHERE job_id LIKE '0%'; UPDATE job_records SET cpu_s = 1")
        draft.changed = True
    assert store.cli("reharvest", "--since", "2026-01-01").stdout == "pbs: 1 added, 2 updated, 0 rejected\n"


def test_rejects_are_retried_after_an_upgrade_from_their_source_file_or_text(store, log, monkeypatch):
    log.add(2)
    log.write(pbs_line(7).replace("end=", "end=x"))
    with monkeypatch.context() as old_release:
        old_release.setattr(conform, "_faults", lambda given, names: ["'a fault of the old release'"])
        log.harvest()
        good = "job_id,started_at,wall_s\n50,2026-01-01 12:00,5\n"
        old_release.setattr(conform, "_faults", lambda given, names: ["if(job_id LIKE '5%', 'a fault', NULL)"])
        store.load_text(good + "60,,5\n", name="kept.csv", timezone="Asia/Tokyo")
        store.load_text(pbs_line(51) + pbs_line(61), name="deleted.log")
    (store.folder / "deleted.log").unlink()
    result = store.cli("retry-rejects")
    assert result.stdout == "4 jobs added; 4 rejects resolved, 1 remain.\n"
    assert store.job("50")["started_at"] == utc("2026-01-01 03:00")
    assert ";7.server;" in store.value("SELECT text FROM rejects")
    assert retry_rejects(store.path).resolved == 0


def test_a_damaged_store_is_not_backed_up(store):
    store.load_text("job_id,wall_s\n1,5\n")
    data = bytearray(store.path.read_bytes())
    data[20_000::50_000] = bytes(byte ^ 1 for byte in data[20_000::50_000])
    store.path.write_bytes(data)
    with pytest.raises(HarvesterError, match="damaged"):
        backup(store.folder / "saved.duckdb", store.path)


def test_own_views_follow_harvests_and_cannot_displace_ours(store, log):
    log.harvest()
    assert store.cli("save-view", "total", "SELECT count(*) AS n FROM jobs;").returncode == 0
    save_view("frozen", "FROM total", store.path, table=True)
    log.add(2)
    log.harvest()
    assert plain_query(store.path, "FROM total, frozen") == [(2, 0)]
    for name, query in (("Jobs", "SELECT 1"), ("mine", "SELECT 1; DELETE FROM job_records"), ("mine", "FROM nothing")):
        with pytest.raises(HarvesterError):
            save_view(name, query, store.path)
    drop_view("total", store.path)
    assert "does not exist" in plain_query(store.path, "FROM total")


@pytest.mark.parametrize("pseudonymize", [False, True])
def test_a_removed_user_stays_removed_after_a_restore(store, log, pseudonymize):
    log.add(2, user=NAME)
    log.add(1)
    log.harvest()
    store.load(log.path)
    backup(store.folder / "saved.duckdb", store.path)
    removed = remove_user(NAME, store.path, pseudonymize=pseudonymize)
    (store.folder / "saved.duckdb").replace(store.path)
    users = {"ana": 1} | ({removed.pseudonym: 2} if pseudonymize else {})
    assert store.value("SELECT histogram(user_name) FROM jobs") == users
    log.harvest()
    assert dict(plain_query(store.path, "SELECT user_name, count(*) FROM jobs GROUP BY ALL")) == users
    assert NAME.encode() not in all_bytes(store)
