import csv
import json
import re
from functools import partial

import pytest

import gridharvest
from gridharvest import InputError
from tests.adapters.slurm.rule_samples import (
    ASSOCIATIONS,
    CONF,
    CONFIG,
    EVENTS,
    NODES,
    OUTPUTS,
    PARTITIONS,
    QOS,
    RESERVATIONS,
    SECRET,
    load_rules,
    values,
)
from tests.adapters.slurm.samples import resaved
from tests.support.shared import shared
from tests.support.store import assert_has, utc

GIB = 2**30


def facts(store, site):
    return values(store, f"SELECT topic, kind, facts FROM rule_records WHERE site = '{site}' ORDER BY ALL")


def test_each_view_has_what_the_tools_printed(store):
    load_rules(store, *OUTPUTS.values(), timezone="Europe/Berlin")
    assert_has(
        store.rows("FROM rule_schedulers")[0],
        cluster="north",
        backfill="periodic",
        backfill_interval_s=10,
        backfill_window_s=2 * 86400,
        backfill_resolution_s=60,
        backfill_depth=500,
        weights={"age": 1000, "fair_share": 5000},
        half_life_s=14 * 86400,
        fair_share_formula="fair_tree",
        preempt_by="qos",
        preempt_mode="requeue",
        requeue_delay_s=31,
        counts_memory=True,
        enforces_limits=True,
    )
    expected = {
        "host, cores, memory_bytes, gpus, gpu_model, features, weight FROM rule_nodes": [
            ("c1", 8, 32 * GIB, 0, None, ["ib"], 1),
            ("c2", 8, 32 * GIB, 0, None, ["ib"], 1),
            ("g1", 8, 32 * GIB, 2, "a100", [], 10),
        ],
        "queue, hosts, is_default, tier, qos, max_time_s, billing FROM rule_partitions": [
            ("cpu", ["c1", "c2"], True, 1, None, 86400, {"cores": 1, "memory_gib": 0.25}),
            ("gpu", ["g1"], False, 2, "part", 86400, {"gpus": 30}),
        ],
        "qos, priority, preempts, preempt_mode, usage_factor FROM rule_qos": [
            ("normal", 10, ["spare"], None, 1),
            ("part", 0, [], None, 1),
            ("spare", 0, [], "cancel", 0.1),
        ],
        "parent, user_name, shares FROM rule_shares WHERE account = 'physics'": [
            ("root", None, 3),
            (None, "alice", 2),
            (None, "bob", 1),
        ],
        "coalesce(qos, account), user_name, per, resource, gpu_model, most FROM rule_limits": [
            ("alice_lab", "alice", "user", "jobs", None, 5),
            ("normal", None, "user", "cores", None, 12),
            ("normal", None, "user", "jobs", None, 4),
            ("normal", None, "user", "memory_bytes", None, 1536 * GIB),
            ("part", None, "all", "gpus", "a100", 1),
            ("physics", "alice", "user", "jobs", None, 2),
            ("physics", "bob", "user", "jobs", None, 2),
            ("physics", None, "all", "cores", None, 10),
        ],
        "licence, total FROM rule_licences": [("fluent", 1), ("matlab", 10)],
        "reservation, starts_at, ends_at, hosts FROM rule_reservations": [
            ("course", utc("2026-03-03 08:00"), utc("2026-03-03 11:00"), ["c1", "c2"])
        ],
        "host, starts_at, ends_at, state FROM rule_outages": [
            ("c2", utc("2026-03-01 12:00"), utc("2026-03-01 13:00"), "drained"),
            ("g1", utc("2026-03-02 08:00"), None, "down"),
        ],
        "setting, value, coalesce(user_name, queue, qos, reservation) FROM rule_unmodelled": [
            ("Flags", "WEEKLY", "course"),
            ("GraceTime", "30", "gpu"),
            ("GrpTRES", "license/matlab=2", "part"),
            ("GrpTRESMins", "cpu=6000", "spare"),
            ("SchedulerParameters", "bf_continue", None),
            ("Share", "parent", "carol"),
            ("TopologyPlugin", "topology/tree", None),
        ],
        "host, gpus FROM hosts": [("c1", 0), ("c2", 0), ("g1", 2)],
    }
    assert {query: values(store, f"SELECT {query} ORDER BY ALL") for query in expected} == expected


def test_slurm_conf_gives_the_same_rules_as_the_running_scheduler(store):
    load_rules(store, CONF, site="conf")
    load_rules(store, CONFIG, NODES, PARTITIONS)
    assert facts(store, "conf") == facts(store, "north")


def test_neither_order_nor_line_ends_nor_joining_the_files_matters(store):
    load_rules(store, *OUTPUTS.values())
    load_rules(store, *reversed(OUTPUTS.values()), site="reversed")
    load_rules(store, "".join(f"$ show {name}\n{text}" for name, text in OUTPUTS.items()), site="joined")
    load_rules(store, *("\ufeff" + text.replace("\n", "\r\n") for text in OUTPUTS.values()), site="windows")
    assert facts(store, "reversed") == facts(store, "joined") == facts(store, "windows") == facts(store, "north")


@pytest.mark.parametrize("order", [1, -1])
def test_the_running_scheduler_overrules_its_configuration_file(store, order):
    load_rules(store, *[CONF, NODES.replace("Weight=10", "Weight=20")][::order])
    assert store.value("SELECT weight FROM rule_nodes WHERE host = 'g1'") == 20


def test_no_secret_and_no_free_text_is_stored(store):
    load_rules(store, CONF, site="conf")
    load_rules(store, *OUTPUTS.values())
    assert SECRET not in str(store.rows("FROM rule_records"))


def test_an_included_file_is_read_from_beside_the_configuration(store):
    settings, _, nodes = CONF.partition("NodeName=DEFAULT")
    (store.folder / "nodes.conf").write_text("NodeName=DEFAULT" + nodes)
    load_rules(store, settings + "Include /no/such/folder/nodes.conf\n", site="split")
    load_rules(store, CONF)
    assert facts(store, "split") == facts(store, "north")


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("PriorityType=priority/basic", {"weights": {}}),
        ("SchedulerType=sched/builtin", {"backfill": "none", "backfill_interval_s": None}),
        ("PriorityFlags=NO_FAIR_TREE", {"fair_share_formula": "classic"}),
        ("PriorityDecayHalfLife=0", {"half_life_s": 0}),
        ("PriorityMaxAge=90", {"max_age_s": 5400}),
        ("PriorityMaxAge=1-2:30", {"max_age_s": 95400}),
        ("SelectTypeParameters=CR_Core", {"counts_memory": False}),
        ("SelectType=select/linear", {"whole_nodes": True}),
        ("AccountingStorageEnforce=associations", {"enforces_limits": False}),
        ("PreemptType = preempt/partition_prio", {"preempt_by": "partition"}),
        ("PreemptMode=SUSPEND,GANG", {"preempt_mode": "suspend"}),
    ],
)
def test_a_setting_means_what_it_means_to_slurm(store, setting, expected):
    load_rules(store, f"{CONF}{setting}\n")
    assert_has(store.rows("FROM rule_schedulers")[0], **expected)


def test_a_reservation_of_some_cores_is_named_and_takes_no_node(store):
    load_rules(store, RESERVATIONS.replace("   Users", "     NodeName=c1 CoreIDs=0-1\n   Users"))
    assert store.rows("FROM rule_reservations") == store.rows("FROM rule_nodes") == []
    assert ("CoreIDs",) in values(store, "SELECT setting FROM rule_unmodelled")


def test_of_several_clusters_the_named_or_the_configured_one_is_read(store):
    both = ASSOCIATIONS + "south|chemistry|||root|1||\n"
    with pytest.raises(InputError, match="lists the clusters north, south; choose one with --cluster"):
        load_rules(store, both)
    load_rules(store, both, cluster="south")
    assert values(store, "SELECT account FROM rule_shares") == [("chemistry",)]
    load_rules(store, both, CONFIG)
    assert store.value("SELECT count(*) FROM rule_shares") == 7


def test_the_headers_of_older_releases_are_read(store):
    load_rules(
        store, ASSOCIATIONS.replace("ParentName", "Par Name"), EVENTS.replace("TimeStart", "Time Start"), site="old"
    )
    load_rules(store, ASSOCIATIONS, EVENTS)
    assert facts(store, "old") == facts(store, "north")


def test_an_account_tree_without_parents_is_named_as_incomplete(store):
    imported = load_rules(store, "Cluster|Account|User|Share|\nnorth|physics||1|\n")
    assert "ParentName" in imported.unmodelled[0]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([NODES.replace("RealMemory=32768 State", "RealMemory=lots State")], "0.txt, line 5: RealMemory is 'lots'"),
        ([NODES + "NodeName=g2 Arch=x86_64\n"], "0.txt, line 10: CPUTot is missing"),
        ([PARTITIONS.replace("c[1-2]", "c[1-")], "0.txt, line 3: Nodes: not a host list"),
        ([PARTITIONS + "PartitionName=cut\n"], "0.txt, line 12: TotalCPUs is missing"),
        ([CONFIG[:200]], "0.txt, line 2: SelectType is missing"),
        ([CONFIG.replace("14-00:00:00", "two weeks")], "0.txt, line 11: PriorityDecayHalfLife is 'two weeks'"),
        ([QOS + "short|1\n"], "0.txt, line 5: expected 9 fields, found 2"),
        ([QOS + "sho"], "0.txt, line 5: expected 9 fields, found 1"),
        ([QOS.replace("cpu=12", "cpu=-1")], "0.txt, line 2: cpu is '-1'"),
        ([EVENTS.replace("2026-03-01T13:00:00", "Ystday 13:00")], "0.txt, line 3: TimeStart is 'Ystday 13:00'"),
        ([f"{CONF}{SECRET}\n"], "0.txt, line 26: expected Name=value"),
        ([CONF + "Include more.conf\n"], "0.txt, line 26: it includes more.conf, which is missing"),
        ([CONF + "Include 0.txt\n"], "the files include each other"),
        (["NodeName=g1 Name=gpu File=/dev/nvidia0\n"], "0.txt: this looks like gres.conf"),
        (["      Name   Priority  GraceTime \n---------- ---------- ----------\n"], "run sacctmgr again with -P"),
        ([f"StoragePass={SECRET}\n"], "0.txt: no rules were recognised"),
        (["JOBID|NAME|PRIORITY\n7|fold|100\n"], "0.txt: no rules were recognised"),
        ([QOS, ""], "1.txt: the file is empty"),
        ([QOS, QOS.replace("|10|", "|20|")], "1.txt differ on the qos"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_place_and_nothing_is_stored(store, texts, message):
    load_rules(store, RESERVATIONS, site="other")
    before = store.path.read_bytes()
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        load_rules(store, *texts)
    assert SECRET not in str(raised.value)
    assert store.path.read_bytes() == before


def test_the_command_reads_what_a_real_slurm_printed(store):
    result = store.cli("import-rules", *shared("data/slurm-trials/base/rules").iterdir(), "--site", "campus", "--json")
    counts = {"scheduler": 1, "node": 7, "partition": 4, "qos": 3, "share": 21, "limit": 2}
    assert json.loads(result.stdout)["rules"] == counts | {"reservation": 1, "outage": 1}
    assert "Not modelled, in whole or in part: SchedulerParameters" in result.stderr
    assert "read as UTC" in result.stderr
    before = store.path.read_bytes()
    gridharvest.import_rules(shared("data/slurm-trials/base/rules"), store.path, site="campus")
    assert store.path.read_bytes() == before


def test_two_real_tables_of_associations_complete_each_other(store):
    centre = shared("servers/slurm/captures/centre")
    gridharvest.import_rules([centre / "sacctmgr-assoc.txt", centre / "sacctmgr-assoc-tree.txt"], store.path, site="a")
    query = "SELECT parent, shares FROM rule_shares WHERE account = 'cfd' AND user_name IS NULL"
    assert values(store, query) == [("engineering", 50)]
    assert store.rows("FROM rule_unmodelled") == []


@pytest.mark.parametrize(
    "form", [{"delimiter": ";"}, {"delimiter": "\t"}, {"delimiter": ","}, {"delimiter": "|", "quoting": csv.QUOTE_ALL}]
)
def test_tables_that_a_spreadsheet_has_saved_give_the_same_rules(store, form):
    for site, respelled in (("plain", str), ("saved", partial(resaved, **form))):
        (folder := store.folder / site).mkdir()
        for name, table in {"accounts": ASSOCIATIONS, "qos": QOS}.items():
            (folder / name).write_text(respelled(table))
        (folder / "config").write_text(CONFIG)
        gridharvest.import_rules(folder, store.path, site=site)
    assert facts(store, "saved") == facts(store, "plain")
    assert {"accounts", "qos"} < {topic for topic, *_ in facts(store, "saved")}
