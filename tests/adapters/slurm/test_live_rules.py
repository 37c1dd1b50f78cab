"""Rules from real Slurms. What a test adds to a server has a name of its own and holds back nobody's jobs."""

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


def harvest_rules(store, cluster, route="sacct"):
    for tool in ("sacct", "scontrol", "sacctmgr"):
        fake_tool(store.folder, tool, f'exec /usr/sbin/chroot {cluster.root} {tool} "$@"')
    source = cluster.source(route, datetime.now(UTC) - timedelta(minutes=1), store.folder)
    outcome = harvest(store, source | {"tools": str(store.folder)})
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
    finally:
        cluster.run("scontrol", "update", "node=n2", "state=resume")
    until(lambda: f"{reason}|Unknown" not in events())
    harvest_rules(store, cluster)
    outage = store.rows("FROM rule_outages WHERE host = 'n2' ORDER BY starts_at DESC")[0]
    assert outage["state"] == "drained"
    assert began <= outage["starts_at"] <= outage["ends_at"] <= datetime.now(UTC)


def test_the_manuals_commands_and_slurm_conf_give_what_a_harvest_does(store, cluster, name):
    script = next(block for block in code_blocks(ROOT / "docs/rules.md", "sh") if "sacctmgr" in block)
    commands = [line.partition(" > ") for line in script.splitlines() if " > " in line]
    for command, _, file in commands:
        (store.folder / file).parent.mkdir(exist_ok=True)
        (store.folder / file).write_text(cluster.run(*command.split()) + "\n")
    gridharvest.import_rules(store.folder / "rules", store.path, site="saved")
    gridharvest.import_rules(cluster.folder / "etc/slurm.conf", store.path, site="conf")
    harvest_rules(store, cluster)

    def facts(site, kinds):
        query = f"SELECT json_merge_patch(facts, '{{\"preempt_mode\": null}}') FROM rule_records WHERE site = '{site}'"
        return values(store, f"{query} AND kind IN {kinds} ORDER BY ALL")

    configured = ("scheduler", "node", "partition")
    assert facts("conf", configured) == facts("cluster", configured)
    stated = (*configured, "qos", "share", "limit", "reservation", "unmodelled")
    assert facts("saved", stated) == facts("cluster", stated)
