"""Rules from real Slurms. What a test adds to a server has a name of its own and holds back nobody's jobs."""

import json
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

import gridharvest
from tests.adapters.slurm.clusters import CLUSTERS
from tests.adapters.slurm.rule_samples import values
from tests.support.batch_servers import fake_tool, until
from tests.support.docs import ROOT, code_blocks
from tests.support.sources import harvest

pytestmark = pytest.mark.server


@pytest.fixture(scope="module", params=CLUSTERS, ids=lambda cluster: cluster.release)
def cluster(request):
    request.param.require()
    return request.param


@pytest.fixture
def name(cluster):
    """The name of a QOS, an account and a reservation that exist during the test."""
    name = f"r{uuid4().hex[:8]}"
    cluster.run("sacctmgr", "-i", "add", "qos", name, "Priority=7", "MaxTRESPU=cpu=6,mem=3G", "MaxJobsPA=5")
    cluster.run("sacctmgr", "-i", "add", "account", name, "Parent=physics", "Fairshare=4", "GrpTRES=gres/gpu=1")
    booking = ("start=now+400days", "duration=60", "users=root", "nodes=n[1-2]")
    cluster.run("scontrol", "create", f"reservation={name}", *booking)
    yield name
    cluster.run("scontrol", "delete", f"reservation={name}")
    cluster.run("sacctmgr", "-i", "delete", "account", name)
    cluster.run("sacctmgr", "-i", "delete", "qos", name)


@pytest.fixture
def rich_name(cluster, name):
    """The same, with a partition and a user, and with most of the settings that they can have."""
    of_qos = """Preempt=normal PreemptMode=cancel UsageFactor=0.25 GraceTime=90 Flags=DenyOnLimit,NoReserve GrpJobs=9
        GrpTRES=node=3,gres/gpu:a100=1 GrpWall=1-02:00:00 MaxJobsPU=4 MaxSubmitJobsPU=50 MaxSubmitJobsPA=60
        MaxTRESPA=cpu=20 GrpTRESRunMins=cpu=600 UsageThreshold=0.5 MinPrioThresh=3 MaxJobsAccruePU=2 LimitFactor=2"""
    cluster.run("sacctmgr", "-i", "modify", "qos", name, "set", *of_qos.split())
    of_account = "MaxJobs=3 GrpJobs=8 GrpSubmit=70 GrpTRESMins=cpu=9000 MaxSubmit=30 GrpWall=90"
    cluster.run("sacctmgr", "-i", "modify", "account", name, "set", *of_account.split())
    cluster.run("sacctmgr", "-i", "add", "user", "alice", f"Account={name}", "Fairshare=parent")
    of_partition = f"""Nodes=n[3-4] PriorityJobFactor=5 MaxTime=1-12 QoS={name} OverSubscribe=EXCLUSIVE GraceTime=30
        Hidden=YES AllowAccounts={name} DenyQos=normal MaxCPUsPerNode=6 State=DRAIN PreemptMode=CANCEL"""
    cluster.run("scontrol", "create", f"PartitionName={name}", *of_partition.split())
    cluster.run("scontrol", "update", f"reservation={name}", "flags=weekly")
    yield name
    cluster.run("scontrol", "delete", f"PartitionName={name}")
    cluster.run("sacctmgr", "-i", "delete", "user", "alice", f"Account={name}")


def harvest_rules(store, cluster, route="sacct", **settings):
    for tool in ("sacct", "scontrol", "sacctmgr"):
        fake_tool(store.folder, tool, f'exec /usr/sbin/chroot {cluster.root} {tool} "$@"')
    source = cluster.source(route, datetime.now(UTC) - timedelta(minutes=1), store.folder)
    if route != "rest":
        source["tools"] = str(store.folder)
    outcome = harvest(store, source | settings)
    assert (outcome.error, outcome.warnings) == (None, [])


@pytest.mark.parametrize("route", ["sacct", "ssh"])
def test_a_harvest_brings_the_rules_and_their_changes(store, cluster, name, route):
    harvest_rules(store, cluster, route)
    expected = {
        "backfill_interval_s, backfill_window_s, enforces_limits FROM rule_schedulers": [(1, 7200, False)],
        "host, cores, gpus, gpu_model FROM rule_nodes WHERE host > 'n2'": [("n3", 8, 0, None), ("n4", 8, 2, "a100")],
        "queue, len(hosts), billing FROM rule_partitions": [("main", 4, {"cores": 1, "gpus": 10})],
        f"parent, shares FROM rule_shares WHERE account = '{name}'": [("physics", 4)],
        f"per, resource, most FROM rule_limits WHERE '{name}' IN (qos, account)": [
            ("account", "jobs", 5),
            ("all", "gpus", 1),
            ("user", "cores", 6),
            ("user", "memory_bytes", 3 * 2**30),
        ],
        f"hosts, ends_at - starts_at FROM rule_reservations WHERE reservation = '{name}'": [
            (["n1", "n2"], timedelta(hours=1))
        ],
    }
    assert {query: values(store, f"SELECT {query} ORDER BY ALL") for query in expected} == expected

    cluster.run("sacctmgr", "-i", "modify", "qos", name, "set", "Priority=8")
    harvest_rules(store, cluster, route)
    history = f"SELECT priority, valid_to IS NULL FROM rule_qos WHERE qos = '{name}' ORDER BY 1"
    assert values(store, history) == [(7, False), (8, True)]
    assert store.value("SELECT count(*) FROM rule_nodes") == 4


def test_a_drained_node_is_an_outage(store, cluster):
    def events():
        return cluster.run("sacctmgr", "-Pn", "show", "event", "node=n2", "format=Reason,TimeEnd")

    reason = uuid4().hex
    began = datetime.now(UTC) - timedelta(seconds=1)
    cluster.run("scontrol", "update", "node=n2", "state=drain", f"reason={reason}")
    try:
        until(lambda: reason in events() and datetime.now(UTC) > began + timedelta(seconds=2))
        harvest_rules(store, cluster, "rest", name="rest")
    finally:
        cluster.run("scontrol", "update", "node=n2", "state=resume")
    until(lambda: f"{reason}|Unknown" not in events())
    harvest_rules(store, cluster)
    harvest_rules(store, cluster, "rest", name="rest")
    for site in ("cluster", "rest"):
        outage = store.rows(f"FROM rule_outages WHERE host = 'n2' AND site = '{site}' ORDER BY starts_at DESC")[0]
        assert outage["state"] == "drained"
        assert began <= outage["starts_at"] <= outage["ends_at"] <= datetime.now(UTC)


def test_the_manuals_commands_and_slurm_conf_give_what_a_harvest_does(store, cluster, name):
    script = next(block for block in code_blocks(ROOT / "docs/sources/slurm.md", "sh") if "sacctmgr" in block)
    commands = [line.partition(" > ") for line in script.splitlines() if " > " in line]
    for command, _, file in commands:
        (store.folder / file).parent.mkdir(exist_ok=True)
        (store.folder / file).write_text(cluster.run(*command.split()) + "\n")
    gridharvest.import_rules(store.folder / "rules", store.path, site="saved")
    gridharvest.import_rules(cluster.folder / "etc/slurm.conf", store.path, site="conf")
    harvest_rules(store, cluster)

    def facts(site, kinds):
        # slurm.conf states neither the release, on which the main pass depends, nor the mode that a partition inherits.
        unstated = json.dumps({"preempt_mode": None, "main_pass_delay_s": None})
        query = f"SELECT json_merge_patch(facts, '{unstated}') FROM rule_records WHERE site = '{site}'"
        return values(store, f"{query} AND kind IN {kinds} ORDER BY ALL")

    configured = ("scheduler", "node", "partition")
    assert facts("conf", configured) == facts("cluster", configured)
    stated = (*configured, "qos", "share", "limit", "reservation", "unmodelled")
    assert facts("saved", stated) == facts("cluster", stated)


def test_rest_and_json_give_the_rules_that_the_commands_do(store, cluster, rich_name):
    harvest_rules(store, cluster)
    harvest_rules(store, cluster, "rest", name="newest")
    harvest_rules(store, cluster, "rest", name="oldest", api_version=cluster.oldest_api)
    sites = ["newest", "oldest"]
    if cluster.release != "22.05":
        saved = store.folder / "saved.json"
        subjects = [("scontrol", "--all", subject) for subject in ("node", "partition", "reservation", "licenses")]
        subjects += [("sacctmgr", "--quiet", "qos"), ("sacctmgr", "--quiet", "assoc")]
        saved.write_text(
            "\n".join(cluster.run(tool, option, "--json", "show", what) for tool, option, what in subjects)
        )
        gridharvest.import_rules(saved, store.path, site="saved")
        sites.append("saved")

    def facts(site, unstated):
        rows = values(store, f"SELECT kind, facts FROM rule_records WHERE site = '{site}' AND {stated_in_json}")
        rules = [{"kind": kind} | json.loads(text) for kind, text in rows]
        dropped = {"partition": ["unstated", *unstated]}
        return {json.dumps({k: v for k, v in rule.items() if k not in dropped.get(rule["kind"], ())}) for rule in rules}

    stated_in_json = "topic NOT IN ('scheduler', 'outages') AND kind <> 'listing'"
    unstated = ["preempt_mode", "whole_nodes"] if cluster.release == "22.05" else ["is_default", "preempt_mode"]
    by_commands = facts("cluster", unstated)
    assert sum(rich_name in rule for rule in by_commands) > 30
    for site in sites:
        by_json = facts(site, unstated)
        assert {rule for rule in by_json if "JSON leaves out" not in rule} == by_commands
        query = f"SELECT DISTINCT (facts -> 'unstated')::VARCHAR[] FROM rule_records WHERE site = '{site}'"
        assert values(store, f"{query} AND kind = 'partition'") == [(unstated,)]

    before = store.path.stat().st_mtime_ns
    harvest_rules(store, cluster, "rest", name="newest", overlap="1s")
    assert store.path.stat().st_mtime_ns == before
