"""Histories are synthetic, made by the engine under known rules, unless they come from the shared logs."""

import json

import jsonschema
import numpy as np
import pytest
import yaml

from gridharvest.analysis.calibration.calibrate import calibrate
from gridharvest.analysis.calibration.fitting.search import fit_model
from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.simulation.simulate import simulate
from gridharvest.simulator.running import run_jobs
from gridharvest.simulator.site_files import read_site_file, write_site_file
from tests.support.replays import job, load_jobs
from tests.support.shared import shared
from tests.support.sites import load_history, site_of, synthetic_jobs
from tests.support.store import run_cli

JOBS = synthetic_jobs(2500, 400)
WEEKDAYS = ["mon", "tue", "wed", "thu", "fri"]


def refitted(cores, **rules):
    real = History(JOBS, run_jobs(JOBS, site_of(cores, **rules)).wait_s)
    return fit_model(real, site_of(cores)).site.scheduler


@pytest.mark.parametrize(
    "rules", [{"policy": "easy"}, {"policy": "fcfs"}, {"policy": "conservative"}, {"dispatch_delay_s": 60}]
)
def test_a_plain_site_is_recovered_and_nothing_is_added(rules):
    assert refitted(48, **rules).model_dump() == site_of(48, **rules).scheduler.model_dump()


def test_a_cap_per_user_is_recovered():
    (limit,) = (limit for limit in refitted(400, limits=[{"per": "user", "jobs": 3}]).limits if limit.per == "user")
    assert (limit.jobs, limit.queue, limit.user) == (3, None, None)


def test_one_user_s_chain_is_not_taken_for_a_rule():
    limits = refitted(400, limits=[{"user": "c", "jobs": 2}]).limits
    assert {limit.user for limit in limits} == {"c"}


def test_closed_hours_are_recovered():
    (limit,) = refitted(400, limits=[{"longer_than_s": 7200, "jobs": 0, "days": WEEKDAYS, "hours": [8, 18]}]).limits
    assert (limit.longer_than_s, limit.days, limit.hours) == (7200, WEEKDAYS, (8, 18))


def test_queue_priority_is_recovered():
    queues = refitted(44, policy="multifactor", priority={"queues": {"short": 1e6}, "fair_share_s": 0}).priority.queues
    assert queues["short"] > queues["long"]


def test_cores_out_of_service_are_found():
    assert refitted(96, capacity=[{"share": 0.5}]).capacity[-1].share == pytest.approx(0.5, abs=0.02)


def test_waits_that_are_pure_noise_yield_no_rules():
    wait_s = np.random.default_rng(3).exponential(600, len(JOBS))
    scheduler = fit_model(History(JOBS, wait_s), site_of(400)).site.scheduler
    assert scheduler.holds and not scheduler.limits


def test_no_holds_are_fitted_where_the_log_records_eligibility():
    wait_s = np.random.default_rng(3).exponential(600, len(JOBS))
    assert not fit_model(History(JOBS, wait_s, knows_eligibility=True), site_of(400)).site.scheduler.holds


def test_a_rule_that_did_not_last_loses_to_plain_easy():
    """Each period has the opposite priority of the one before, so the latest is fitted well and foreseen badly."""
    waits = [
        run_jobs(JOBS, site_of(44, policy="multifactor", priority={"queues": {queue: 1e6}, "fair_share_s": 0})).wait_s
        for queue in ("short", "long")
    ]
    period = np.arange(len(JOBS))[::-1] // (len(JOBS) // 6)
    real = History(JOBS, np.where(period % 2, *waits), knows_eligibility=True)
    assert not fit_model(real, site_of(44)).site.scheduler.priority.queues


def test_the_held_out_waits_do_not_depend_on_the_real_ones_of_their_period():
    wait_s = run_jobs(JOBS, site_of(400, limits=[{"per": "user", "jobs": 3}])).wait_s
    fit = fit_model(History(JOBS, wait_s, knows_eligibility=True), site_of(400))
    assert not fit.held_out[: len(JOBS) // 2].any() and fit.held_out[-len(JOBS) // 3 :].all()
    assert fit.plain_wait_s[fit.held_out].mean() < 0.1 * fit.held_out_wait_s[fit.held_out].mean()
    wait_s = np.where(np.arange(len(JOBS)) < len(JOBS) - 400, wait_s, wait_s + 600)
    other = fit_model(History(JOBS, wait_s, knows_eligibility=True), site_of(400))
    assert other.held_out_wait_s == pytest.approx(fit.held_out_wait_s, nan_ok=True)


def test_declared_caps_are_kept_and_none_is_added():
    site = site_of(400, limits=[{"jobs": 300}])
    real = History(JOBS, run_jobs(JOBS, site_of(400, limits=[{"per": "user", "jobs": 3}])).wait_s)
    assert fit_model(real, site).site.scheduler.limits == site.scheduler.limits


def test_the_file_is_marked_fits_the_schema_and_reads_back(store):
    load_history(store, JOBS, run_jobs(JOBS, site_of(48, limits=[{"per": "user", "jobs": 4}])).wait_s, "synthetic-a")
    with store.connect() as connection:
        site = calibrate(connection)
    write_site_file(site, path := store.folder / "site.yaml")
    text = path.read_text()
    assert site.scheduler.limits and read_site_file(path).model_dump() == site.model_dump()
    assert all(
        word in text
        for word in ("count: 48  # fitted", " speed: 1.0  # assumed", "reference_speed: 1.0", "synthetic: true")
    )
    schema = json.loads(run_cli("calibrate", "--schema").stdout)
    jsonschema.validate(yaml.safe_load(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**yaml.safe_load(text), "nodez": []}, schema)


def test_node_types_and_speeds_come_from_the_hosts(store):
    rows = [
        f"{id},{host},{model},2,{seconds},{seconds},mc,completed,2026-01-0{1 + id // 6}T00:00:00Z"
        for id, (host, model, seconds) in enumerate([("a", "Old", 2000), ("b", "Old", 2000), ("c", "New", 1000)] * 8)
    ]
    store.load_text("\n".join(["job_id,host,cpu_model,cores,wall_s,cpu_s,workload,state,started_at", *rows]), "j.csv")
    with store.connect() as connection:
        new, old = (site := calibrate(connection)).nodes
        assert [(nodes.count, nodes.cores) for nodes in (new, old)] == [(1, 4), (2, 4)]
        assert (new.names, old.names, site.reference_speed) == ("c", "a,b", None)
        assert new.speed / old.speed == pytest.approx(2, rel=0.02)
        retired = simulate(connection, site.model_copy(update={"nodes": [new]}))
    assert retired.outcome.wall_s == pytest.approx(1000, rel=0.02)


@pytest.mark.parametrize(
    ("hosts", "names"), [(["c09", "c10", "c11", "c", "r2n1.org"], "c,c[09-11],r2n1.org"), (["c1", "slot@c2"], None)]
)
def test_names_are_written_in_short_if_they_can_be_read_back(store, hosts, names):
    load_jobs(store, *(job(str(number), number, host=host) for number, host in enumerate(hosts)))
    with store.connect() as connection:
        (nodes,) = calibrate(connection).nodes
    assert (nodes.count, nodes.names) == (len(hosts), names)


@pytest.mark.parametrize("log", ["dirac/lhcb-db12-2021-09.json.gz", "panda/task-13332803.csv", "slurm/job-arrays.log"])
def test_real_records_with_little_in_them_can_be_calibrated_and_replayed(store, log):
    store.load(shared(f"data/{log}"))
    with store.connect() as connection:
        summary = simulate(connection, calibrate(connection)).summary
    assert summary.jobs == store.value("SELECT count(*) FROM jobs WHERE counted AND wall_s > 0 AND cores > 0")


def test_a_real_slurm_backfill_run_is_reproduced(store):
    """Three real runs of these jobs had mean waits from 6.9 to 9.9 s; the one recorded took 185 s."""
    store.load(shared("servers/slurm/captures/backfill-trial.sacct"))
    with store.connect() as connection:
        summary = simulate(connection, calibrate(connection)).summary
    assert summary.makespan_s == pytest.approx(185, rel=0.05)
    assert 0.85 * 6.9 <= summary.mean_wait_s <= 1.15 * 9.9
