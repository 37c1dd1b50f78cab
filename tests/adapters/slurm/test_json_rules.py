"""Slurm's rules as JSON. The replies are made up after the parsers in Slurm's source."""

import json
import re

import pytest

import gridharvest
from gridharvest import InputError
from tests.adapters.slurm.rule_samples import CONF, SECRET, load_rules, values
from tests.adapters.slurm.samples import PARSABLE
from tests.support.http_server import serving
from tests.support.shared import shared
from tests.support.sources import check, harvest
from tests.support.store import assert_has

UNLIMITED = {"set": False, "infinite": True, "number": 0}
NODES = [{"name": name, "cpus": 8, "real_memory": 32768, "gres": "", "weight": 1} for name in ("c1", "c2", "g1")]
PARTITIONS = [
    {"name": name, "nodes": {"configured": hosts}, "maximums": {"shares": 1, "time": UNLIMITED}}
    for name, hosts in (("cpu", "c[1-2]"), ("gpu", "g1"), ("added", "c1"))
]
# Of Slurm 26.05.
SETTINGS = {
    "ClusterName": "north",
    "AuthInfo": f"socket=/run/{SECRET},cred_expire=30",
    "AccountingStorageEnforce": ["associations", "limits", "qos"],
    "controllers": [{"hostname": "head"}],
    "JobRequeue": True,
    "PreemptMode": ["REQUEUE"],
    "PreemptType": "preempt/qos",
    "PreemptExemptTime": UNLIMITED,
    "PriorityDecayHalfLife": "14-00:00:00",
    "PriorityFavorSmall": False,
    "PriorityFlags": ["FAIR_TREE"],
    "PriorityUsageResetPeriod": ["NONE"],
    "PriorityWeightAge": 1000,
    "PriorityWeightFairshare": 5000,
    "SchedulerParameters": ["bf_interval=10", "bf_window=2880", "bf_continue"],
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": ["CR_CORE_MEMORY"],
    "SuspendTime": UNLIMITED,
    "TopologyPlugin": "topology/tree",
}


def reply(**lists):
    return json.dumps({**lists, "errors": []}, indent=2)


def rest_source(url, version):
    return {"name": "north", "type": "slurmrestd", "url": url, "token": {"env": "SLURM_JWT"}, "api_version": version}


def answering(**lists):
    """Answer as slurmrestd does, with an empty list for each subject that is not given."""

    def answer(request):
        subject = request.path.partition("?")[0].rpartition("/")[2]
        key = {"conf": "slurm_conf"}.get(subject, subject)
        return 200, reply(**{key: lists.get(key, [])}).encode()

    return serving(answer)


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("SLURM_JWT", "abc.def")


def test_the_newest_api_states_the_settings_as_slurm_conf_does(store):
    with answering(slurm_conf=SETTINGS, nodes=NODES) as url:
        outcome = harvest(store, rest_source(url, "v0.0.45") | {"window": "60d"})
    assert outcome.error is None
    assert "it lists no associations" in outcome.warnings[0]
    load_rules(store, CONF, site="conf")
    query = "SELECT kind, facts FROM rule_records WHERE topic = 'scheduler' AND site = '{}' ORDER BY ALL"
    assert values(store, query.format("north")) == values(store, query.format("conf"))
    assert SECRET not in str(store.rows("FROM rule_records"))


def test_settings_that_do_not_name_fair_tree_have_the_classic_formula(store):
    load_rules(store, reply(slurm_conf=SETTINGS | {"PriorityFlags": []}))
    assert store.value("SELECT fair_share_formula FROM rule_schedulers") == "classic"


def test_the_newest_api_states_all_of_a_partition(store):
    sharing = {"exclusive": "NODE", "oversubscribe": "NO"}
    load_rules(
        store,
        reply(partitions=[PARTITIONS[0] | {"flags": ["DEFAULT"], "preempt_mode": ["CANCEL"], "partition": sharing}]),
    )
    assert_has(store.rows("FROM rule_partitions")[0], is_default=True, preempt_mode="cancel", whole_nodes=True)
    assert store.rows("FROM rule_unmodelled") == []


def test_a_reservation_takes_its_nodes_unless_it_is_of_some_cores(store):
    whole = {"name": "a", "start_time": 1800000000, "end_time": 1800003600, "node_list": "c[1-2]"}
    some_cores = {"name": "b", "core_specializations": [{"node": "c1", "core": "0-1"}]}
    imported = load_rules(store, reply(reservations=[whole | {"core_specializations": []}, whole | some_cores]))
    assert values(store, "SELECT reservation, hosts FROM rule_reservations") == [("a", ["c1", "c2"])]
    assert imported.unmodelled == ["CoreIDs"]


def test_what_the_json_leaves_out_is_null_and_slurm_conf_fills_it_in(store):
    query = "SELECT queue, is_default, preempt_mode, whole_nodes FROM rule_partitions ORDER BY ALL"
    imported = load_rules(store, reply(partitions=PARTITIONS))
    assert "ExclusiveUser or LLN or ReqResv" in imported.unmodelled[0]
    assert values(store, query) == [(queue, None, None, False) for queue in ("added", "cpu", "gpu")]
    load_rules(store, reply(partitions=PARTITIONS), CONF)
    filled = [("added", None, None, False), ("cpu", True, "requeue", False), ("gpu", False, "requeue", False)]
    assert values(store, query) == filled


@pytest.mark.long
def test_an_imported_slurm_conf_completes_what_rest_harvests(store):
    store.load_text(PARSABLE, site="north")
    by_partition = CONF.replace("preempt/qos", "preempt/partition_prio")
    load_rules(store, by_partition.replace("Default=YES", "Default=YES PreemptMode=CANCEL"))
    with answering(nodes=NODES, partitions=PARTITIONS) as url:
        source = rest_source(url, "v0.0.42") | {"window": "60d"}
        assert "does not state the scheduler's settings" in check(store, source).message
        assert harvest(store, source).error is None
    result = store.cli("calibrate", "--site", "north", "--no-search", "--out", store.folder / "north.yaml")
    site = gridharvest.read_site_file(store.folder / "north.yaml")
    modes = [(each.name, each.default, each.preempt_mode) for each in site.partitions]
    assert modes == [("cpu", True, "cancel"), ("added", False, "requeue"), ("gpu", False, "requeue")]
    assert "own mode of preemption (partition added)" in " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (reply(nodes=[NODES[0], NODES[1] | {"cpus": "many"}]), "0.txt, node 2: CPUTot is 'many'"),
        (reply(qos=[{"name": "a", "priority": {"number": 1}}]), "QOS 1: priority has a form that Slurm does not"),
        (reply(partitions=[{}]), "partition 1: PartitionName is missing"),
        (reply(nodes=NODES)[:-30], "0.txt, line"),
        (json.dumps({"qos": [], "errors": [{"error": "Access denied"}]}), "Slurm reported an error: Access denied"),
    ],
    ids=["value", "form", "no name", "cut short", "error"],
)
def test_a_fault_in_the_json_is_named_with_its_place(store, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_rules(store, text)


def test_real_nodes_are_the_same_as_json_and_as_text(store):
    centre = shared("servers/slurm/captures/centre")
    gridharvest.import_rules(centre / "queue-at-1653/sinfo.json", store.path, site="json")
    gridharvest.import_rules(centre / "scontrol-node.txt", store.path, site="text")
    query = "SELECT * EXCLUDE (site) FROM rule_nodes WHERE site = '{}' ORDER BY host"
    assert len(store.rows(query.format("json"))) == 6
    assert store.rows(query.format("json")) == store.rows(query.format("text"))
