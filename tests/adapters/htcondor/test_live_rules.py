"""The rules of a real pool. It is a private one, since quotas would hold back other tests' jobs."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from benchmarks.support.private_htcondor import private_pool
from tests.adapters.slurm.rule_samples import values
from tests.support.batch_servers import fake_tool, output, require_running, until
from tests.support.docs import code_blocks
from tests.support.sources import harvest

pytestmark = pytest.mark.server

SETTINGS = {
    "NEGOTIATOR_INTERVAL": 2,
    "NEGOTIATOR_CYCLE_DELAY": 1,
    "GROUP_NAMES": "physics, physics.lab, biology, astronomy",
    "THIRD": "10 / 3",
    "GROUP_QUOTA_physics": "2 * $(THIRD)",
    "GROUP_QUOTA_DYNAMIC_physics.lab": 0.5,
    "GROUP_QUOTA_DYNAMIC_biology": 0.9,
    "GROUP_QUOTA_DYNAMIC_astronomy": 0.6,
    "GROUP_ACCEPT_SURPLUS_astronomy": True,
}
JOB = "executable = /bin/true\ntransfer_executable = false\naccounting_group = biology\nqueue\n"
RULES = "SELECT topic, kind, facts FROM rule_records WHERE source = '{}' ORDER BY ALL"


def test_the_harvest_and_the_manuals_commands_give_the_negotiators_own_quotas(store):
    require_running("htcondor", "root/pool/run/master.pid")
    source = {"name": "north", "type": "htcondor", "tools": str(store.folder), "watch_queue": False}
    with private_pool(2, SETTINGS) as pool:
        for tool in ("condor_history", "condor_status", "condor_config_val", "condor_userprio"):
            fake_tool(store.folder, tool, f'exec {shlex.join(pool.command(tool))} "$@"')
        pool.run("condor_userprio", "-setfactor", "physics.lab.ann@example.org", "250")
        pool.run("condor_userprio", "-setceil", "bob@example.org", "3")
        pool.run("condor_submit", "-", text=JOB)
        until(lambda: pool.run("condor_history", "-af", "ClusterId").strip())
        table = [line.split() for line in pool.run("condor_userprio", "-allusers", "-quotas").splitlines()]
        outcome = harvest(store, source)
        (commands,) = (block for block in code_blocks("docs/sources/htcondor.md", "sh") if "import-rules" in block)
        path = os.pathsep.join([str(store.folder), str(Path(sys.executable).parent), os.environ["PATH"]])
        script = commands.replace("--site", f"--store {store.path} --site")
        output("sh", "-ec", script, cwd=store.folder, env=os.environ | {"PATH": path})

    assert (outcome.added, outcome.error, outcome.warnings) == (1, None, [])
    assert values(store, RULES.format("north")) == values(store, RULES.format("import"))
    live = "source = 'north' ORDER BY ALL"
    quotas = {row[0]: float(row[4]) for row in table if row and row[0] in SETTINGS["GROUP_NAMES"].split(", ")}
    assert dict(values(store, f"SELECT account, shares FROM rule_shares WHERE user_name IS NULL AND {live}")) == quotas
    assert values(
        store, f"SELECT account, user_name, shares FROM rule_shares WHERE priority_factor > 0 AND {live}"
    ) == [("physics.lab", "ann", 2)]
    assert values(store, f"SELECT coalesce(account, user_name), most FROM rule_limits WHERE {live}") == [
        ("biology", 6),
        ("bob", 3),
        ("physics", 6),
        ("physics.lab", 3),
    ]
    assert values(store, f"SELECT host, cores FROM rule_nodes WHERE {live}") == [
        ("node1.example.org", 8),
        ("node2.example.org", 8),
    ]
    assert values(store, f"SELECT setting FROM rule_unmodelled WHERE topic <> 'accounts' AND {live}") == [
        ("CLAIM_WORKLIFE",),
        ("jobs' own priorities and requirements",),
    ]
