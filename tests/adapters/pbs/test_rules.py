import re

import pytest

import gridharvest
from gridharvest import InputError
from tests.adapters.pbs.rule_samples import (
    LISTED,
    NODES,
    NODES_AS_JSON,
    PRINTED,
    RESOURCE_GROUP,
    SCHED,
    SCHED_CONFIG,
    SECRET,
    TORQUE_NODES,
    TORQUE_SERVER,
)
from tests.adapters.pbs.samples import T0, ended
from tests.adapters.slurm.rule_samples import load_rules, values
from tests.support.batch_servers import fake_tool
from tests.support.sources import harvest
from tests.support.store import assert_has

GIB = 2**30
EVERYTHING = (PRINTED, SCHED, NODES, SCHED_CONFIG, RESOURCE_GROUP)


def facts(store, site):
    query = f"SELECT topic, kind, facts FROM rule_records WHERE site = '{site}' AND topic <> 'outages'"
    return values(store, f"{query} AND facts::VARCHAR NOT LIKE '%down or offline%' ORDER BY ALL")


def test_each_view_has_what_the_tools_and_files_say(store):
    imported = load_rules(store, *EVERYTHING)
    scheduler = store.rows("FROM rule_schedulers")[0]
    assert_has(scheduler, job_order="weighted", backfill="easy", half_life_s=43200, preempt_by="partition")
    expected = {
        "host, cores, memory_bytes, gpus, gpu_model, features, weight FROM rule_nodes": [
            ("c1", 8, 32 * GIB, 0, None, ["ib"], 2),
            ("c2", 8, 32 * GIB, 0, None, [], 1),
            ("c3", 8, 32 * GIB, 0, None, [], 2),
            ("g1", 8, 32 * GIB, 2, "a100", [], 2),
        ],
        "queue, hosts, is_default, tier, preempt_mode, whole_nodes, max_time_s FROM rule_partitions": [
            ("gpu", ["g1"], False, 1, "suspend", True, None),
            ("urgent", ["c1", "c2", "c3"], False, 2, None, False, None),
            ("workq", ["c1", "c2"], True, 1, "suspend", False, 48 * 3600),
        ],
        "queue, user_name, per, resource, most FROM rule_limits": [
            ("gpu", None, "account", "gpus", 1),
            ("urgent", None, "all", "jobs", 1),
            ("workq", "ada", "all", "jobs", 3),
            ("workq", None, "user", "jobs", 2),
            (None, None, "all", "memory_bytes", 40 * GIB),
        ],
        "user_name, shares FROM rule_shares": [("ada", 20), ("bob", 10), ("cat", 10)],
    }
    assert {query: values(store, f"SELECT {query} ORDER BY ALL") for query in expected} == expected
    named = "\n".join(imported.unmodelled)
    for words in ("max_queued", "server_dyn_res", "by_queue outside prime time", "branches", "vnodes", "offline"):
        assert words in named
    assert SECRET not in str(store.rows("FROM rule_records"))


def test_every_layout_gives_the_same_rules(store):
    load_rules(store, *EVERYTHING)
    load_rules(store, RESOURCE_GROUP, NODES_AS_JSON, SCHED_CONFIG, LISTED, SCHED, site="listed")
    load_rules(store, f"$ qmgr\n{PRINTED}{SCHED}\n{NODES}", SCHED_CONFIG, RESOURCE_GROUP, site="joined")
    load_rules(store, *("\ufeff" + text.replace("\n", "\r\n") for text in EVERYTHING), site="windows")
    assert facts(store, "listed") == facts(store, "joined") == facts(store, "windows") == facts(store, "north")


@pytest.mark.parametrize(
    ("policy", "server", "expected", "named"),
    [
        ("strict_ordering: false ALL", "", {"backfill": "greedy"}, None),
        ("", "backfill_depth = 0", {"backfill": "none"}, None),
        ("", "backfill_depth = 5", {"backfill": "easy"}, "backfill_depth"),
        ("", "backfill_depth = 300", {"backfill": "conservative", "backfill_depth": 300}, None),
        ('fair_share: false\njob_sort_key: "walltime LOW" ALL', "", {"job_order": "shortest"}, None),
        ('fair_share: false\njob_sort_key: "ncpus HIGH"', "", {"job_order": "submission"}, "job_sort_key"),
        ("", 'job_sort_formula = "ncpus + eligible_time"', {}, "job_sort_formula"),
        ('resources: "ncpus, host"', "", {"counts_memory": False}, None),
        ("preemptive_sched: false ALL", "", {"preempt_by": None}, None),
        ("help_starving_jobs true ALL", "", {}, "help_starving_jobs"),
    ],
)
def test_a_setting_is_modelled_or_named(store, policy, server, expected, named):
    imported = load_rules(store, PRINTED + (server and f"set server {server}\n"), f"{SCHED_CONFIG}{policy}\n")
    assert_has(store.rows("FROM rule_schedulers")[0], **expected)
    assert named is None or named in imported.unmodelled


def test_a_tree_of_groups_keeps_its_branches(store):
    load_rules(store, PRINTED, SCHED_CONFIG.replace("euser", "egroup"), RESOURCE_GROUP)
    rows = values(store, "SELECT account, parent, shares FROM rule_shares ORDER BY ALL")
    assert rows == [("ada", "physics", 2), ("bob", "physics", 1), ("cat", None, 10), ("physics", None, 30)]


def test_torque_states_nodes_queues_and_limits_but_no_policy(store):
    imported = load_rules(store, TORQUE_SERVER, TORQUE_NODES)
    assert any("Maui" in setting for setting in imported.unmodelled)
    nodes = values(store, "SELECT host, cores, memory_bytes, gpus, features FROM rule_nodes ORDER BY ALL")
    assert nodes == [("n1", 16, 128 * GIB, 2, ["bigmem", "ib"]), ("n2", 8, None, 0, [])]
    assert values(store, "SELECT queue, hosts FROM rule_partitions ORDER BY ALL") == [("batch", None), ("big", ["n1"])]
    assert values(store, "SELECT queue, per, most FROM rule_limits") == [("batch", "user", 4)]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([PRINTED.replace("ada=3]", "ada=3")], "0.txt, line 11: max_run is"),
        ([PRINTED + "set server max_r"], "0.txt, line 31: expected an attribute and its value"),
        ([PRINTED.replace("48:00:00", "two days")], "line 8: resources_max.walltime is 'two days'"),
        ([NODES.replace("ncpus = 8", "ncpus = many")], "0.txt, line 6: resources_available.ncpus is 'many'"),
        ([NODES_AS_JSON[:300]], "0.txt, line"),
        ([SCHED_CONFIG], "give it together with the output of qmgr"),
        ([PRINTED, SCHED_CONFIG, RESOURCE_GROUP + "dan 54 biology 1\n"], "2.txt, line 6: the parent biology is on no"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_place(store, texts, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_rules(store, *texts)


@pytest.fixture
def live(store):
    """Make stand-ins for the tools print these outputs, and return the settings of a source in a PBS_HOME."""

    def live(server, nodes):
        logs = store.folder / "server_priv/accounting"
        logs.mkdir(parents=True, exist_ok=True)
        (logs / "20250615").write_text(ended())
        for name, text in {"print server": server, "list sched": SCHED, "nodes": nodes}.items():
            (store.folder / name).write_text(text)
        fake_tool(store.folder, "qmgr", f'cat "{store.folder}/$2"')
        fake_tool(store.folder, "pbsnodes", f'echo "$1" > {store.folder}/option; cat {store.folder}/nodes')
        return {"name": "live", "type": "pbs", "path": str(logs), "tools": str(store.folder), "watch_queue": False}

    return live


def test_a_harvest_brings_the_same_rules_and_follows_outages(store, live):
    (store.folder / "sched_priv").mkdir()
    (store.folder / "sched_priv/sched_config").write_text(SCHED_CONFIG)
    (store.folder / "sched_priv/resource_group").write_text(RESOURCE_GROUP)
    outcome = harvest(store, live(PRINTED, NODES))
    assert (outcome.error, outcome.warnings, outcome.added) == (None, [], 1)
    assert store.value("SELECT sum(gpus) FROM hosts") == 2
    before = store.path.read_bytes()
    harvest(store, live(PRINTED, NODES))
    assert store.path.read_bytes() == before
    harvest(store, live(PRINTED, NODES.replace("offline", "free")))
    assert values(store, "SELECT host, state, ends_at > starts_at FROM rule_outages") == [("c2", "drained", True)]
    load_rules(store, *EVERYTHING)
    assert facts(store, "live") == facts(store, "north")


def test_torque_is_asked_only_what_it_knows_and_a_failing_tool_costs_no_job(store, live):
    source = live(TORQUE_SERVER, TORQUE_NODES)
    (store.folder / "list sched").unlink()
    assert harvest(store, source).warnings == []
    assert (store.folder / "option").read_text() == "-a\n"
    fake_tool(store.folder, "qmgr", "echo 'cannot connect to server' >&2; exit 1")
    outcome = harvest(store, source)
    assert outcome.error is None
    assert "cannot connect to server" in outcome.warnings[0]
    assert store.value("SELECT count(*) FROM rule_nodes WHERE valid_to IS NULL") == 2


def test_a_named_users_limit_replaces_the_generic_one_in_a_replay(store):
    times = {"ctime": T0, "etime": T0, "start": T0, "end": T0 + 100, "used_walltime": "00:01:40"}
    jobs = [(user, f"{number}{index}.srv") for number, user in enumerate(("ada", "bob"), 1) for index in range(4)]
    store.load_text(
        "".join(ended(id, user=user, queue="workq", exec_host="c1/0", **times) for user, id in jobs), site="north"
    )
    load_rules(store, *EVERYTHING)
    store.cli("calibrate", "--site", "north", "--out", store.folder / "north.yaml")
    store.cli("simulate", store.folder / "north.yaml", "--jobs-out", store.folder / "jobs.csv")
    query = f"SELECT left(job_id::VARCHAR, 1), count_if(wait_s < 50) FROM '{store.folder}/jobs.csv' GROUP BY ALL"
    assert values(store, f"{query} ORDER BY ALL") == [("1", 3), ("2", 2)]
    assert gridharvest.read_site_file(store.folder / "north.yaml").scheduler.policy == "weighted+easy"
