"""The history of rules, as imports and harvests write it."""

import re
import shutil

import msgspec
import pytest

import gridharvest
from gridharvest.adapters import rules
from gridharvest.store.publication import publishing
from gridharvest.store.rules import observe_rules, rules_have_changed
from tests.adapters.slurm.rule_samples import ASSOCIATIONS, EVENTS, OUTPUTS, QOS, RESERVATIONS, load_rules, values
from tests.adapters.slurm.samples import PARSABLE
from tests.support.batch_servers import fake_tool
from tests.support.sources import configure, harvest
from tests.support.store import run_cli, utc

pytestmark = pytest.mark.long

PRIORITIES = "SELECT priority, valid_from, valid_to FROM rule_qos WHERE qos = 'normal' ORDER BY valid_from NULLS FIRST"
SUBJECTS = {
    "config": OUTPUTS["config"],
    "partition": OUTPUTS["partitions"],
    "node": OUTPUTS["nodes"],
    "reservation": RESERVATIONS,
    "licenses": "LicenseName=matlab\n    Total=10 Used=3 Free=7 Reserved=0 Remote=no\n",
    "qos": QOS,
    "assoc": ASSOCIATIONS,
    "event": EVENTS,
    "job": "No jobs in the system\n",
}


def with_priority(priority):
    return QOS.replace("normal|10", f"normal|{priority}")


@pytest.fixture
def source(store):
    """A Slurm whose tools print the file that is named after their subject."""
    for subject, text in SUBJECTS.items():
        (store.folder / subject).write_text(text)
    fake_tool(store.folder, "sacct", f"echo '{PARSABLE}'")
    for tool in ("scontrol", "sacctmgr"):
        fake_tool(store.folder, tool, f'while [ "$1" != show ]; do shift; done; cat {store.folder}/"$2"')
    return {"name": "north", "type": "slurm", "tools": str(store.folder), "window": "60d"}


def test_every_field_of_every_rule_is_in_a_view(store):
    load_rules(store, QOS)
    for kind in (*rules.Rule.__subclasses__(), *rules.Scoped.__subclasses__()):
        if kind is not rules.Scoped:
            sql = store.value(f"SELECT sql FROM duckdb_views() WHERE sql LIKE '%kind = ''{kind.__name__.lower()}''%'")
            assert set(re.findall(r"facts ->>? '(\w+)'", sql)) == {each.name for each in msgspec.structs.fields(kind)}


def test_a_dated_import_ends_only_the_rules_that_changed_and_an_undated_one_corrects_it(store):
    june = utc("2026-06-01")
    load_rules(store, with_priority(1))
    load_rules(store, with_priority(2))
    load_rules(store, with_priority(3), valid_from="1 Jun 2026")
    assert values(store, PRIORITIES) == [(2, None, june), (3, june, None)]
    load_rules(store, with_priority(4))
    assert values(store, PRIORITIES) == [(2, None, june), (4, june, None)]
    assert values(store, "SELECT valid_from, valid_to FROM rule_qos WHERE qos = 'spare'") == [(None, None)]
    with pytest.raises(gridharvest.HarvesterError, match="import dated rules oldest first"):
        load_rules(store, with_priority(5), valid_from="2026-05-01")


def test_outages_and_reservations_add_up_and_an_outage_gets_its_end(store):
    load_rules(store, EVENTS, RESERVATIONS)
    later = "NodeName|TimeStart|TimeEnd|State\ng1|2026-03-02T09:00:00|2026-03-02T10:00:00|DOWN\n"
    load_rules(store, later, RESERVATIONS.replace("course", "exam"))
    assert values(store, "SELECT host, hour(ends_at) FROM rule_outages ORDER BY 1") == [("c2", 14), ("g1", 10)]
    assert values(store, "SELECT reservation FROM rule_reservations ORDER BY 1") == [("course",), ("exam",)]


def test_a_harvest_rewrites_the_store_only_when_the_rules_change(store, source):
    outcome = harvest(store, source)
    assert (outcome.error, outcome.warnings) == (None, [])
    assert store.value("SELECT count(DISTINCT topic) FROM rule_records") == 8
    inode = store.path.stat().st_ino
    (store.folder / "node").write_text(OUTPUTS["nodes"].replace("CPUAlloc=2", "CPUAlloc=8"))
    harvest(store, source)
    assert store.path.stat().st_ino == inode

    (store.folder / "qos").write_text(with_priority(20))
    (store.folder / "reservation").write_text("No reservations in the system\n")
    harvest(store, source)
    old, new = values(store, PRIORITIES)
    changed_at = new[1]
    assert (old, new) == ((10, None, changed_at), (20, changed_at, None))
    assert store.value("SELECT valid_to FROM rule_reservations") == changed_at is not None


@pytest.mark.parametrize("script", ["echo 'Access denied' >&2; exit 1", "echo 'Name|Priority'; echo 'a|b'", "true"])
def test_rules_that_cannot_be_fetched_cost_neither_jobs_nor_other_rules(store, source, script):
    fake_tool(store.folder, "sacctmgr", script)
    result = run_cli("harvest", "--config", configure(store, source))
    assert result.returncode == 0
    assert "north: warning: some scheduling rules were not fetched: show qos" in result.stderr
    assert store.jobs()
    assert store.value("SELECT count(*) FROM rule_partitions") == 2


def test_a_failed_fetch_ends_no_stored_rule(store, source):
    harvest(store, source)
    (store.folder / "qos").unlink()
    assert harvest(store, source).warnings
    assert values(store, PRIORITIES) == [(10, None, None)]


def test_rules_can_be_switched_off(store, source):
    assert harvest(store, source | {"rules": False}).warnings == []
    assert store.rows("FROM rule_records") == []


@pytest.mark.parametrize("pseudonymize", [False, True])
def test_a_forgotten_user_stays_out_of_the_rules(store, source, pseudonymize):
    harvest(store, source)
    gridharvest.backup(backup := store.folder / "backup.duckdb", store.path)
    removed = gridharvest.remove_user("alice", store.path, pseudonymize=pseudonymize)
    assert removed.still_named_in == []
    inode = store.path.stat().st_ino
    harvest(store, source)
    assert store.path.stat().st_ino == inode

    shares = "SELECT account, user_name FROM rule_shares WHERE shares = 2 OR user_name = 'carol' ORDER BY user_name"
    stand_in = removed.pseudonym or "[removed]"
    expected = [(f"{stand_in}_lab", "carol"), *([("physics", stand_in)] if pseudonymize else [])]
    assert values(store, shares) == expected
    shutil.copyfile(backup, store.path)
    assert values(store, shares) == expected
    load_rules(store, ASSOCIATIONS, site="south")
    assert "alice" not in str(store.rows("FROM rule_records"))


def test_a_user_who_is_removed_at_one_site_keeps_the_rules_of_another(store):
    load_rules(store, ASSOCIATIONS)
    gridharvest.remove_user("bob", store.path, site="north")
    for site in ("north", "south"):
        load_rules(store, ASSOCIATIONS, site=site)
    assert values(store, "SELECT site FROM rule_shares WHERE user_name = 'bob'") == [("south",)]


def test_mending_keeps_the_rules_and_removing_a_source_takes_only_its_own(store, source):
    harvest(store, source)
    load_rules(store, QOS)
    before = store.rows("FROM rule_records ORDER BY ALL")
    gridharvest.mend(store.path, apply=True)
    assert store.rows("FROM rule_records ORDER BY ALL") == before
    gridharvest.remove_source("north", store.path)
    assert store.rows("FROM rule_records ORDER BY ALL") == [row for row in before if row["source"] == "import"]


def test_outages_that_are_seen_only_in_progress_last_from_the_first_sight_to_the_first_miss(store):
    days = [utc(f"2026-03-0{day}") for day in range(1, 6)]
    for day, hosts in zip(days, (["a"], ["a", "b"], ["b"], ["a", "b"], ["a", "b"]), strict=True):
        seen = [rules.Outage(host=host, starts_at=day, state="down") for host in hosts]
        listings = [rules.Listing("outages", "test", seen, seen_at=day)]
        with publishing(store.path) as draft:
            assert rules_have_changed(draft.connection, "pool", "north", listings) == (day != days[-1])
            observe_rules(draft, "pool", "north", listings, day)
    assert values(store, "SELECT host, starts_at, ends_at FROM rule_outages ORDER BY ALL") == [
        ("a", days[0], days[2]),
        ("a", days[3], None),
        ("b", days[1], None),
    ]
