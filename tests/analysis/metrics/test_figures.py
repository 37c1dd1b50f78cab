import re
from datetime import timedelta

import pytest

from gridharvest import AnalysisError, import_rules
from gridharvest.analysis.metrics.figures import metrics
from gridharvest.analysis.metrics.labels import UserNames
from gridharvest.harvester.configuration.model import load_configuration
from tests.support.job_tables import load_jobs
from tests.support.prometheus import promtool, series
from tests.support.recent_jobs import troubled_week
from tests.support.shared import shared
from tests.support.sources import configure
from tests.support.store import utc

pytestmark = pytest.mark.long

AT = utc("2026-03-10T12:00")


def job(hours_ago, hours=1, **columns):
    """A job that ended `hours_ago`."""
    end = AT - timedelta(hours=hours_ago)
    usual = {"site": "north", "queue": "long", "group_name": "physics", "user_name": "ana", "cores": 2}
    return usual | {"state": "completed", "started_at": end - timedelta(hours=hours), "ended_at": end} | columns


def figures(store, jobs=(), **options):
    if len(jobs):
        load_jobs(store, jobs)
    with store.connect() as connection:
        return metrics(connection, at=AT, **options).text()


def test_usage_is_the_part_that_ran_in_each_window(store):
    jobs = [job(20, hours=10, gpus=1), job(100), job(1000), job(300, group_name="idle"), job(2, counted=False)]
    text = figures(store, jobs)
    hours = {key: value / 3600 for key, value in series(text, "account_core_seconds", "account", "window").items()}
    assert hours == pytest.approx(
        {("physics", "1d"): 8, ("physics", "7d"): 22, ("physics", "30d"): 22}
        | {("idle", "1d"): 0, ("idle", "7d"): 0, ("idle", "30d"): 2}
    )
    assert series(text, "account_gpu_seconds", "account", window="1d") == pytest.approx({"physics": 4 * 3600})


def test_a_real_centres_accounts_have_the_seconds_of_sreport(store):
    centre = shared("servers/slurm/captures/centre")
    store.load(centre / "sacct-centre.txt", site="centre")
    rules = ["scontrol-node", "scontrol-reservation", "sacctmgr-assoc"]
    import_rules([centre / f"{name}.txt" for name in rules], store.path, site="centre")
    with store.connect() as connection:
        text = metrics(connection, at="2027-01-02T17:00").text()
    sreport = (centre / "sreport-account.txt").read_text()
    # sreport also has the first 89 s of cfd's job 415, which was still running, on 8 cores and a GPU billed at 42.
    for name, resource, running in [("core", "cpu", 8), ("gpu", "gres/gpu", 1), ("billing", "billing", 42)]:
        theirs = dict(re.findall(rf"\|(\w+)\|\|\|{resource}\|(\d+)", sreport))
        right = {account: int(theirs[account]) for account in ("biology", "cfd", "ml", "physics")}
        right["cfd"] -= 89 * running
        assert series(text, f"account_{name}_seconds", "account", window="1d") == pytest.approx(right)


def test_what_is_unknown_has_no_series(store):
    text = figures(store, [job(2, host="n1")])
    assert "account_core_seconds" in text
    assert not re.search("cost|co2|energy|billing|wait|slow|judged", text)


def test_outcomes_and_causes(store):
    states = ["completed", "failed", "timeout", "timeout", "cancelled", "requeued", "unknown"]
    by_exit_code = [job(2, state="unknown", exit_code=code) for code in (0, 9)]
    text = figures(store, [*(job(2, state=state) for state in states), *by_exit_code, job(-1)])
    outcomes = series(text, "queue_ended_jobs", "outcome", window="1d")
    assert outcomes == {"completed": 2, "failed": 4, "stopped": 2, "unknown": 1}
    causes = series(text, "site_failed_jobs", "cause", window="1d")
    assert causes == {"error": 2, "timeout": 2, "out_of_memory": 0, "node_fail": 0}
    assert series(text, "queue_ended_jobs", "outcome", window="1h") == dict.fromkeys(outcomes, 0)
    assert series(text, "site_last_job_timestamp_seconds", "site") == {"north": AT.timestamp() - 7200}


def waited(seconds, **columns):
    ran = job(2, **columns)
    submitted = ran["started_at"] - timedelta(seconds=seconds)
    return ran | {"submitted_at": submitted, "eligible_at": submitted + timedelta(seconds=10)}


def test_the_waits_of_the_unnamed_queues_are_those_of_their_jobs_together(store):
    jobs = [waited(60)] * 4 + [waited(100, queue="a"), waited(200, queue="a"), waited(1000, queue="b")]
    text = figures(store, jobs, most_names=1)
    assert series(text, "queue_wait_seconds", "queue", "since", window="1d", percentile="50") == {
        ("long", "submission"): 60,
        ("long", "eligibility"): 50,
        ("(other)", "submission"): 200,
        ("(other)", "eligibility"): 190,
    }


def test_labels_are_bounded_and_the_totals_stay(store):
    names = ("site", "queue", "group_name", "host", "user_name")
    jobs = [
        job(2, cores=1 + n, state="failed", **{name: f"{name[0]}{n % 7 if name == 'site' else n}" for name in names})
        for n in range(140)
    ]
    text = figures(store, jobs, most_sites=2, most_names=3, users=True)
    for name, label, total, window in [
        ("account_core_seconds", "account", 3600 * sum(range(141)), {"window": "1d"}),
        ("user_core_seconds", "user", 3600 * sum(range(141)), {"window": "1d"}),
        ("queue_ended_jobs", "queue", 140, {"window": "1d", "outcome": "failed"}),
        ("host_failed_jobs", "host", 140, {}),
    ]:
        found = series(text, name, "site", label, **window)
        assert (len(found), sum(found.values())) == (2 * (3 + 1) + 1, pytest.approx(total))
    largest = series(text, "account_core_seconds", "account", site="s0", window="1d")
    assert set(largest) == {"g133", "g126", "g119", "(other)"}


def test_no_user_is_named_by_default(store):
    jobs = [
        job(2, user_name="mgarcia", group_name="garcia-lab", queue="Garcia", host="mgarcia-vm", state="failed"),
        job(2, user_name="u123", group_name="u123"),
        job(2, user_name="wei.long"),
    ]
    text = figures(store, jobs)
    assert not re.search("(?i)garcia|u123|wei|long", text)
    assert series(text, "account_core_seconds", "account", window="1d") == {"(personal)": 14400, "physics": 7200}
    assert 'queue="long"' in figures(store, public_names="long")
    assert set(series(figures(store, users=True), "user_core_seconds", "user", window="1d")) == {
        each["user_name"] for each in jobs
    }


def test_pool_accounts_and_numbers_are_no_names():
    users = UserNames(["atlas001", "atlas002", "atlas003", "7", "/DC=org/O=CERN/CN=Ann Müller", "bo@physics.org"])
    names = ["atlas", "7", "cern", "physics", "muller_grp", "atlas002", "bo"]
    assert list(filter(users.are_in, names)) == ["muller_grp", "atlas002", "bo"]


def test_odd_and_missing_names_stay_text(store):
    odd = 'a"b\\c\n} 1 é'
    text = figures(store, [job(2, site=None, queue=odd, group_name=None), job(2, site=None, group_name="x" * 5000)])
    assert set(series(text, "queue_ended_jobs", "queue", window="1d", outcome="failed")) == {odd, "long"}
    assert set(series(text, "account_core_seconds", "account", site="(none)", window="1d")) == {"(none)", "x" * 100}
    promtool("check", "metrics", text=text)


def test_planted_faults_are_found_and_a_site_with_too_few_jobs_is_not_judged(store):
    text = figures(store, [*troubled_week(AT), job(2, site="small", host="s1")])
    assert series(text, "host_slow_speed_ratio", "host") == pytest.approx({"slow": 1 / 1.5}, abs=0.02)
    assert series(text, "host_black_hole_jobs", "host") == {"hole": 40}
    assert series(text, "site_slow_hosts", "site") == {"north": 1}
    assert series(text, "site_judged_hosts", "site") == {"north": 7}


def test_a_black_hole_that_was_mended_is_dropped(store):
    text = figures(store, troubled_week(AT - timedelta(days=2)))
    assert "slow_speed_ratio" in text
    assert "black_hole" not in text


def test_an_empty_store_and_one_of_old_jobs(store):
    load_configuration(configure(store, sites={"north": {"cores": 8}})).publish_to(store.path)
    assert re.findall(r"(?m)^gridharvest_(\w+)", figures(store)) == ["figures_timestamp_seconds"]
    names = re.findall(r"(?m)^gridharvest_(\w+)", figures(store, [job(5000)]))
    assert names == ["figures_timestamp_seconds", "site_last_job_timestamp_seconds"]


def test_the_command_prints_or_writes_the_same(store):
    text = figures(store, [job(2), job(2, site="south")], site="south")
    assert "north" not in text
    assert store.cli("metrics", "--at", AT.isoformat(), "--site", "south").stdout == text
    figures(store, site="south", out=store.folder / "site.prom")
    assert (store.folder / "site.prom").read_text() == text
    with pytest.raises(AnalysisError, match="give --at"):
        figures(store, since="2026-01-01")
