import csv
import json

import pytest

from gridharvest.analysis.simulation.simulate import simulate
from gridharvest.common.errors import SimulationError
from gridharvest.simulator.site_files import read_site_file
from tests.support.docs import code_blocks
from tests.support.shared import shared
from tests.support.sites import site_of

JOBS = """job_id,site,submitted_at,wall_s,cores,state
9,north,2026-07-01T12:00:00Z,100,2,failed
10,north,2026-07-01T12:00:00Z,50,1,completed
=wide,north,2026-07-01T12:00:10Z,50,3,completed
12,north,2026-07-01T12:00:10Z,0,1,cancelled
13,south,2026-07-01T12:00:10Z,10,1,completed
"""
SITE = """format: 1
name: north
nodes:
  - {name: standard, count: 2, cores: 1, power: {off_w: 5, idle_w: 100, busy_w: 300}}
scheduler: {policy: easy}
"""


@pytest.fixture
def north(store):
    store.load_text(JOBS, "jobs.csv")
    (store.folder / "site.yaml").write_text(SITE)
    return store


def test_the_command_replays_the_site_s_jobs(north):
    (north.folder / "down.csv").write_bytes(b"\xef\xbb\xbfStart;End\r\n2026-07-01 12:01;2026-07-01 12:05\r\n")
    run = north.cli("simulate", "site.yaml", "--downtime", "down.csv", "--jobs-out", "out.csv", "--json")
    result = json.loads(run.stdout)
    assert [result[key] for key in ("jobs", "unfit_jobs", "skipped_jobs", "mean_wait_s")] == [2, 1, 1, 150]
    assert (result["energy_j"], result["utilization"]) == (200 * 350 + 200 * 250, 250 / 700)
    assert "can never fit and did not run: =wide (3 cores)" in run.stderr
    rows = list(csv.DictReader((north.folder / "out.csv").read_text().splitlines()))
    assert [(row["job_id"], row["started_at"], row["wait_s"]) for row in rows] == [
        ("9", "2026-07-01T12:00:00+00:00", "0.0"),
        ("10", "2026-07-01T12:05:00+00:00", "300.0"),
        ("'=wide", "", ""),
    ]


def test_a_calendar_that_runs_backwards_is_refused(north):
    (north.folder / "down.csv").write_text("start,end\n2026-07-02,2026-07-01\n")
    run = north.cli("simulate", "site.yaml", "--downtime", "down.csv")
    assert (run.returncode, "line 2: end must be after start" in run.stderr) == (1, True)


def test_compared_runs_are_metered_to_the_later_end(north):
    nodes = {"cores": 1, "power": {"idle_w": 100, "busy_w": 100}}
    before, after = (site_of({"count": count, **nodes}, name="north") for count in (3, 6))
    with north.connect() as connection:
        result = simulate(connection, after, against=before)
    assert (result.before.makespan_s, result.summary.makespan_s) == (150, 100)
    assert (result.before.energy_j, result.summary.energy_j) == (300 * 150, 600 * 150)


def test_brokered_sites_are_put_on_one_speed_scale(store):
    rows = [
        f"{job},{site},{model},{s},{s},1,mc,completed"
        for job, (site, model, s) in enumerate([("a", "Old", 200), ("b", "New", 100)] * 6)
    ]
    store.load_text("\n".join(["job_id,site,cpu_model,wall_s,cpu_s,cores,workload,state", *rows]), "jobs.csv")
    sites = [
        site_of({"count": 6, "cores": 1, "cpu_model": model}, name=name) for name, model in (("a", "Old"), ("b", "New"))
    ]
    with store.connect() as connection:
        result = simulate(connection, sites)
    assert result.jobs.groupby("site")["wall_s"].mean().to_dict() == pytest.approx({"a": 200, "b": 100}, rel=0.02)
    # A job of unknown CPU is taken to have run on the first site's reference, whatever the scale.
    first = result.outcome.sites[0]
    assert first.unknown_cpu_speed == first.nodes[0].speed != result.outcome.sites[1].unknown_cpu_speed


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("count: 2", "cuont: 2", "did you mean count"),
        ("count: 2", "count: 0", "line 3: nodes: a site has from 1"),
        ("busy_w: 300", "busy_w: 30", "cannot be below idle_w"),
        ("policy: easy", "limits: [{jobs: 0}]", "would hold jobs for ever"),
        ("format: 1", "timezone: Paris", "unknown time zone"),
    ],
)
def test_mistakes_in_a_site_file_are_named(tmp_path, old, new, message):
    (path := tmp_path / "site.yaml").write_text(SITE.replace(old, new))
    with pytest.raises(SimulationError, match=message):
        read_site_file(path)


def test_the_manual_s_site_file_and_policy_run(north):
    (north.folder / "site.yaml").write_text(code_blocks("docs/simulation.md", "yaml")[0])
    (north.folder / "widest.py").write_text(code_blocks("docs/policies.md", "python")[0])
    run = north.cli("simulate", "site.yaml", "--policy", "widest:WidestFirst", "--json")
    assert json.loads(run.stdout)["jobs"] == 4


def test_mean_waits_on_the_kth_log_match_other_simulators(store):
    store.load(shared("data/swf/kth-sp2.swf.gz"))
    with store.connect() as connection:
        for policy, expected in (("fcfs", 390_090), ("easy", 6858), ("conservative", 7326)):
            summary = simulate(connection, site_of(100), policy=policy).summary
            assert summary.mean_wait_s == pytest.approx(expected, rel=0.01)
