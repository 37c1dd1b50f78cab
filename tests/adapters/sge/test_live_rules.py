"""The rules of a real cell. What these tests add to it, they take away again."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import gridharvest
from tests.adapters.sge.test_rules import quotas, tree
from tests.adapters.sge.test_server import ACCOUNTING, CELL, accounted, in_cell, submit
from tests.adapters.slurm.rule_samples import values
from tests.support.batch_servers import fake_tool, output, require_running, until
from tests.support.docs import code_blocks
from tests.support.sources import harvest

pytestmark = pytest.mark.server

# Each object with the option that adds it, and the options that delete it.
OBJECTS = [
    ("-Ahgrp", "group_name @trial\nhostlist node1\n", ["-dhgrp", "@trial"]),
    ("-Aprj", "name trial\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n", ["-dprj", "trial"]),
    ("-Astree", tree("Root 0 1 1,2", "trial 1 30 NONE", "default 0 10 NONE"), ["-dstree"]),
    ("-Arqs", quotas("users alice to slots=3", "users {*} to slots=1"), ["-drqs", "caps"]),
]
RULES = "SELECT topic, kind, facts FROM rule_records WHERE source = '{}' AND topic <> 'outages' ORDER BY ALL"


@pytest.fixture
def source(store):
    require_running("gridengine", "spool/qmaster/qmaster.pid")
    ACCOUNTING.touch()
    for tool in ("qconf", "qhost", "qstat"):
        # The cell has a network of its own, which only in-cell reaches.
        fake_tool(store.folder, tool, f'. {CELL}/env.sh; exec in-cell {tool} "$@"')
    return {"name": "north", "type": "sge", "path": str(ACCOUNTING), "environment": {"PATH": search_path(store)}}


@pytest.fixture
def with_rules(source, store):
    with ExitStack() as stack:
        for option, text, removal in OBJECTS:
            (store.folder / "object").write_text(text)
            in_cell("qconf", option, store.folder / "object")
            stack.callback(in_cell, "qconf", *removal)
        yield


def search_path(store):
    return os.pathsep.join([str(store.folder), str(Path(sys.executable).parent), os.environ["PATH"]])


def test_the_model_holds_back_the_jobs_that_the_cell_does(store, source, with_rules):
    jobs = {submit(user, "quota", "sleep 6"): user for user in ("alice", "bob", "alice", "bob")}
    until(lambda: accounted(jobs) == len(jobs))
    own = store.folder / "accounting"
    own.write_text(
        "".join(line for line in ACCOUNTING.read_text().splitlines(True) if set(line.split(":")[5:6]) & {*jobs})
    )
    assert harvest(store, source | {"path": str(own), "rules": True}).warnings == []
    real = dict(values(store, "SELECT job_id, wait_s FROM jobs"))
    with store.connect() as connection:
        site = gridharvest.calibrate(connection, search=False)
        simulated = gridharvest.simulate(connection, site).jobs.set_index("job_id")["wait_s"]
    assert [(each.names, each.cores) for each in site.nodes] == [("node1", 8)]
    assert [(each.name, each.shares) for each in site.accounts] == [("trial", 3)]
    first, *_, last = jobs
    assert [job for job in jobs if simulated[job] > 3] == [last]
    assert max(jobs, key=real.get) == last
    assert real[last] > real[first] + 3


def test_the_manuals_commands_give_what_a_harvest_does(store, source, with_rules):
    assert harvest(store, source).warnings == []
    (commands,) = (block for block in code_blocks("docs/sources/sge.md", "sh") if "import-rules" in block)
    environment = os.environ | {"PATH": search_path(store)}
    output("sh", "-c", commands.replace("--site", f"--store {store.path} --site"), cwd=store.folder, env=environment)
    assert store.value("SELECT count(*) FROM rule_exemptions") == 2
    assert values(store, RULES.format("north")) == values(store, RULES.format("import"))


def test_a_disabled_host_is_an_outage_until_it_is_enabled(store, source):
    in_cell("qmod", "-d", "all.q")
    try:
        assert harvest(store, source).warnings == []
    finally:
        in_cell("qmod", "-e", "all.q")
    assert values(store, "SELECT host, state, ends_at FROM rule_outages") == [("node1", "drained", None)]
    harvest(store, source)
    assert values(store, "SELECT ends_at > starts_at FROM rule_outages") == [(True,)]


def test_a_copied_log_fetches_no_rules_unless_asked(store, source):
    copy = store.folder / "accounting"
    copy.write_text("")
    assert harvest(store, source | {"path": str(copy)}).warnings == []
    assert store.value("SELECT count(*) FROM rule_records") == 0
    assert harvest(store, source | {"path": str(copy), "rules": True}).warnings == []
    assert values(store, "SELECT host, cores FROM rule_nodes") == [("node1", 8)]
