"""A site's limits, from DIRAC's own configuration service and from files."""

import base64
import json
import re
import subprocess
import zlib
from uuid import uuid4

import pytest

from gridharvest import InputError
from gridharvest.adapters.backends.dirac.configuration import unpacked
from tests.adapters.dirac.jobs import job
from tests.adapters.dirac.server import FOLDER, PYTHON, seed, source
from tests.adapters.slurm.rule_samples import load_rules, values
from tests.support.docs import ROOT
from tests.support.running_server import addresses
from tests.support.sources import check, harvest

ALPHA, BETA, GAMMA = "LCG.Alpha.example", "LCG.Beta.example", "CLOUD.Gamma.example"
SERVED = (ROOT / "tests/servers/dirac/served.cfg").read_text()
LIMITS = "SELECT site, coalesce(qos, user_name, account, queue), resource, most FROM rule_limits ORDER BY ALL"
EXPECTED = [
    (ALPHA, "MCSimulation", "jobs", 1),
    (ALPHA, "User", "jobs", 2),
    (ALPHA, "alice", "jobs", 1),
    (ALPHA, "grid", "jobs", 50),
    (ALPHA, "long", "jobs", 6),
    (ALPHA, None, "jobs", 56),
    (BETA, "demo_prod", "jobs", 3),
    (BETA, None, "cores", 32),
]


def test_a_saved_configuration_gives_the_named_sites_limits(store):
    assert load_rules(store, SERVED, site=ALPHA).unmodelled == ["MatchingDelay", "MaxWaitingJobs"]
    assert values(store, LIMITS) == EXPECTED[:6]
    assert load_rules(store, "\ufeff" + SERVED.replace("\n", "\r\n"), site=BETA).unmodelled == ["RunningLimit"]
    assert load_rules(store, SERVED, site=GAMMA).unmodelled == ["MaxTotalJobs, as the cores of a pilot are not stated"]
    assert values(store, LIMITS) == EXPECTED
    assert "made-up-password" not in str(store.rows("FROM rule_records"))


def test_with_several_vos_a_limit_of_one_is_named_and_not_applied(store):
    imported = load_rules(store, SERVED.replace("VirtualOrganization = demo", ""), site=ALPHA)
    assert "RunningLimit in Operations/demo/Test, which binds only some pilots" in imported.unmodelled
    assert store.value("SELECT most FROM rule_limits WHERE qos = 'User'") == 7


def test_limits_that_are_switched_off_are_not_stored(store):
    load_rules(store, SERVED.replace("RunningLimit", "CheckJobLimits = False\nRunningLimit", 1), site=ALPHA)
    assert values(store, LIMITS) == EXPECTED[3:6]


def test_a_limit_on_a_job_type_holds_those_jobs_in_a_replay(store):
    types = ["User"] * 3 + ["Merge"] * 3
    jobs = [job(number, Site=ALPHA, JobType=kind) | {"WallClockTime(s)": 1000} for number, kind in enumerate(types, 1)]
    store.load_text(json.dumps(jobs, default=lambda time: f"{time:%Y-%m-%d %H:%M:%S}"))
    load_rules(store, SERVED, site=ALPHA)
    store.cli("calibrate", "--site", ALPHA, "--no-search", "--out", store.folder / "alpha.yaml")
    store.cli("simulate", store.folder / "alpha.yaml", "--jobs-out", store.folder / "jobs.csv")
    assert values(store, f"SELECT job_id FROM '{store.folder}/jobs.csv' WHERE wait_s > 500") == [(3,)]


@pytest.mark.parametrize(
    ("text", "site", "message"),
    [
        (SERVED, "LCG.alpha.example", f"no site 'LCG.alpha.example'; the closest are {ALPHA}"),
        (SERVED.replace("alice = 1", "alice = one"), ALPHA, "alice is 'one', not a whole number"),
        (SERVED[:900], ALPHA, "a section is not closed"),
        ("DIRAC\n{\n}\n}\n", ALPHA, "line 4: the braces do not match"),
        ("DIRAC\n{\n  Setup = Test\n}\n", ALPHA, "it has no site"),
    ],
    ids=["site", "number", "cut short", "braces", "a client's file"],
)
def test_a_fault_is_named(store, text, site, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_rules(store, text, site=site)


def test_the_reply_of_version_9_is_unpacked_and_a_cut_one_is_refused():
    def reply(data):
        return {"OK": True, "Value": {"data": {"__dCls": "b64", "obj": base64.b64encode(data).decode()}}}

    packed = zlib.compress(SERVED.encode(), 9)
    assert unpacked(reply(packed), "service").content == SERVED.encode()
    with pytest.raises(InputError, match="cut short"):
        unpacked(reply(packed[:-20]), "service")


@pytest.mark.server
@pytest.mark.parametrize("protocol", ["https", "dips"])
def test_a_harvest_stores_each_sites_limits_once(store, protocol):
    settings = source(protocol, "no jobs", configuration_url=addresses("dirac")[f"cs-{protocol}"])
    assert "the configuration has 3 of the sites" in check(store, settings).message
    outcome = harvest(store, settings)
    assert (outcome.error, outcome.warnings) == (None, [])
    assert values(store, LIMITS) == EXPECTED
    before = store.path.read_bytes()
    harvest(store, settings)
    assert store.path.read_bytes() == before


@pytest.mark.server
def test_diracs_own_code_finds_the_same_running_limits():
    addresses("dirac")
    script = f"""
import json, sys
from DIRAC import gConfig
from DIRAC.ConfigurationSystem.Client.Helpers.Operations import Operations
gConfig.loadFile(sys.argv[1])
limits = [Operations().getOptionsDict("JobScheduling/RunningLimit/{ALPHA}/" + key) for key in ("JobType", "Owner")]
print(json.dumps([[value, int(most)] for each in limits for value, most in each["Value"].items()]))"""
    done = subprocess.run([PYTHON, "-c", script, FOLDER / "cs-dips/etc/Served.cfg"], capture_output=True, check=True)
    assert dict(json.loads(done.stdout.splitlines()[-1])) == {value: most for _, value, _, most in EXPECTED[:3]}


@pytest.mark.server
def test_a_source_for_one_site_stores_only_its_limits_and_each_jobs_type(store):
    group = f"test-{uuid4().hex[:12]}"
    seed("add", group, 10)
    settings = source("dips", group, configuration_url=addresses("dirac")["cs-dips"])
    settings["where"]["Site"] = ALPHA
    assert harvest(store, settings).warnings == []
    assert values(store, LIMITS) == EXPECTED[:6]
    assert values(store, "SELECT DISTINCT qos IN ('User', 'MCSimulation') FROM jobs") == [(True,)]
