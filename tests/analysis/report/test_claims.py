"""What the report says, and what it withholds."""

import html
import json
import re

import numpy as np
import pytest

from gridharvest.analysis.presenting.readable import percent, ratios_apart
from gridharvest.analysis.report.page import report
from gridharvest.analysis.report.sections import sites
from tests.adapters.probe.samples import record
from tests.support.job_tables import load_jobs
from tests.support.shared import shared

pytestmark = pytest.mark.long

MONDAY, HOUR, DAY = 1767571200, 3600, 86400


class Page:
    def __init__(self, store, **options):
        with store.connect() as connection:
            written = report(connection, out=store.folder / "report.html", **options)
        self.findings = " ".join(written.findings)
        self.source = written.out.read_text(encoding="utf-8").partition("<footer>")[0]

    def text(self, section=None):
        part = (
            self.source.partition(f'<section id="{section}"')[2].partition("</section>")[0] if section else self.source
        )
        return " ".join(html.unescape(re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", part)).split())

    def charts(self, title):
        """For each chart of that title, its values by series."""
        found = re.findall(rf'(?s)<h3[^>]*>{title}</h3>.*?<script type="application/json">(.*?)</script>', self.source)
        return [{trace["name"]: trace["y"] for trace in json.loads(chart)["traces"]} for chart in found]


def hourly(site, start, days, **columns):
    """One job an hour, which runs for half of it."""
    times = start + HOUR * np.arange(24 * days)
    return {"site": site, "submitted_at": times, "started_at": times, "wall_s": 1800, "cores": 1, **columns}


def noise(count, sd=0.02):
    return np.random.default_rng(0).lognormal(0, sd, count)


def test_sites_of_different_years_are_not_added_up_and_unknown_outcomes_are_left_out(store):
    load_jobs(store, hourly("old", MONDAY - 1000 * DAY, 20, state="unknown"), "old.csv")
    load_jobs(store, hourly("new", MONDAY, 20, state=["failed", "completed", "completed", "completed"] * 120))
    page = Page(store)
    assert "All 2 sites" not in page.text() and "of 2 cores" not in page.text()
    assert "Failed, of 480 with a known outcome 25%" in page.text()
    assert re.search(r"old: Utilization was 50\S+ of 1 core.*?Failures are not judged", page.findings)
    assert "new, 2026-01-05 to 2026-01-24, counted over all 480 jobs." in page.findings
    assert all(len(chart["Utilization"]) <= 21 for chart in page.charts("Utilization by day"))


def test_the_arrivals_of_sites_that_ran_together_agree_in_text_and_chart(store):
    for site in ("north", "south"):
        load_jobs(store, hourly(site, MONDAY, 21), f"{site}.csv")
    page = Page(store)
    said = [float(jobs) for jobs in re.findall(r"a weekday brought (\S+) jobs", page.text("usage"))]
    drawn = [sum(chart["Weekdays"]) for chart in page.charts("Arrivals by hour")]
    assert said == pytest.approx([48, 24, 24], rel=0.01) and drawn == pytest.approx(said, rel=0.01)


def test_three_days_make_no_weekly_pattern_and_no_verdict(store):
    store.load(shared("data/slurm/pozidriv.log.gz"), site="pozidriv")
    page = Page(store)
    assert "2016-12-30 to 2017-01-01" in page.text("usage") and "weekly pattern is not judged" in page.text("usage")
    assert "weekday" not in page.text().lower()
    assert "Verdict: not judged" in page.text("simulator") and "completions right" not in page.text("simulator")


def queue(wait_s):
    """Three weeks of a machine that runs one job at a time; `wait_s` keeps each job from starting."""
    submitted = np.sort(np.random.default_rng(0).integers(0, 21 * DAY, 400))
    turns = 4000 * np.arange(400)
    starts = np.maximum.accumulate(submitted + wait_s - turns) + turns
    return {
        "site": "north",
        "submitted_at": MONDAY + submitted,
        "started_at": MONDAY + starts,
        "wall_s": 4000,
        "cores": 1,
    }


def test_a_simulator_that_reproduces_the_waits_is_called_good(store):
    load_jobs(store, queue(0))
    page = Page(store)
    assert "The calibrated simulator of north is good" in page.findings and "134 jobs it had not seen" in page.findings
    assert "plain EASY is first come, first served" in page.text("simulator")
    assert "Daily completions right" in page.text("simulator") and "Weekly completions" not in page.text("simulator")
    assert "calibrated simulator" not in Page(store, validate=False).findings


def test_a_simulator_that_cannot_foresee_the_waits_is_called_poor(store):
    load_jobs(store, queue(np.where(np.arange(400) > 270, 2 * DAY, 0)))
    page = Page(store)
    assert "The calibrated simulator of north is poor. Trust this model for no what-if about waits" in page.findings
    assert "goal missed: at most 5%" in page.text("simulator")
    assert re.search(r"The recorded waiting comes \S+% from resources, .* from nothing we know", page.text("simulator"))


def test_a_difference_whose_interval_includes_one_is_no_headline(store):
    jobs = {"cpu_model": ["A", "B"] * 6, "host": [f"n{job}" for job in range(12)], "wall_s": 1000 * noise(12, 0.1)}
    load_jobs(store, jobs | {"site": "north", "workload": "mc", "cores": 1})
    findings = Page(store).findings
    assert "The jobs do not show which of 2 CPU models is faster" in findings and "times as fast" not in findings
    assert "north, dates unknown, 12 jobs compared." in findings


def test_gpu_speeds_have_the_same_figures_in_sentence_and_table(store):
    host = np.arange(300) % 6
    jobs = {"host": [f"g{number}" for number in host], "gpu_model": np.where(host < 4, "V100", "A100"), "gpus": 1}
    load_jobs(store, jobs | {"workload": "train", "cores": 4, "wall_s": np.where(host < 4, 3000, 1000) * noise(300)})
    page = Page(store)
    figures = re.search(r"per GPU, A100 is (\S+) times as fast \(95% from (\S+) to (\S+); 100 jobs", page.findings)
    assert float(figures[1]) == pytest.approx(3, rel=0.02) and figures[2] != figures[3]
    assert page.text("gpu-speed").count(" ".join(["A100", *figures.groups()])) == 2


def test_nodes_with_too_few_peers_are_not_judged(store):
    jobs = {"host": ["n1", "n2"] * 40, "wall_s": [1000, 1500] * 40 * noise(80), "cpu_model": "X"}
    load_jobs(store, jobs | {"workload": "mc", "cores": 1})
    assert "Slow nodes Not judged n1 and n2: fewer than 3 like hosts" in Page(store).text("nodes")


@pytest.mark.parametrize("workload", ["mc", None])
def test_a_slow_node_is_in_doubt_where_its_jobs_are_only_assumed_alike(store, workload):
    host = np.arange(400) % 8
    jobs = {"host": [f"n{number}" for number in host], "wall_s": np.where(host, 1000, 1500) * noise(400)}
    load_jobs(store, jobs | {"workload": workload, "user_name": "ann", "cores": 1})
    findings = Page(store).findings
    assert "n0 runs at 0.6" in findings and ("The cause may be the jobs" in findings) == (workload is None)


def test_a_black_hole_is_named_with_its_jobs(store):
    host = np.arange(480) % 6
    jobs = hourly("north", MONDAY, 20, host=[f"n{number}" for number in host], workload="mc")
    load_jobs(store, jobs | {"state": np.where(host, "completed", "failed"), "wall_s": np.where(host, 1800, 5)})
    assert "n0 (80 of 80 jobs, 2026-01-05 to 2026-01-24" in Page(store).findings


def test_a_probed_workload_is_plotted_over_its_life(store):
    """The job holds 100 MiB and idles for its first half, and then keeps two cores busy in 900 MiB."""
    samples = [[at, (900 if at > 50 else 100) * 2**20, 2 * max(at - 50, 0), None, None, 0, 0] for at in range(1, 101)]
    store.load_text(record(wall_s=100, samples=samples))
    page = Page(store)
    ((ram,), (cpu,)) = page.charts("RAM"), page.charts("CPU")
    assert (ram["The job"][5], ram["The job"][35]) == (100, 900)
    assert (cpu["The job"][5], cpu["The job"][35]) == pytest.approx((0, 2))


def test_each_logs_numbered_applications_are_its_own(store):
    load_jobs(store, {"site": ["a", "b"] * 20, "workload": "3", "wall_s": [60, 7200] * 20, "cores": 1})
    text = Page(store).text("workloads")
    assert re.findall(r" 3 (\d+) \S+ 0% 1 (\S+ \w+) ", text) == [("20", "2 h"), ("20", "60 s")]


def test_of_very_many_sites_the_largest_are_compared(store, monkeypatch):
    monkeypatch.setattr(sites, "_MOST_KINDS", 2)
    site = np.repeat(["large", "middling", "small"], [60, 30, 10])
    load_jobs(store, {"site": site, "workload": "mc", "cores": 1, "wall_s": 1000 * noise(100)})
    text = Page(store).text("sites")
    assert "Only the 2 largest of 3 sites are compared" in text and "at other sites (10)" in text


def test_assumed_cores_are_not_counted_as_known(store):
    store.load(shared("data/dirac/lhcb-db12-2021-09.csv"))
    page = Page(store)
    assert "single core" not in page.text() and "Cores Harvest the batch system" in page.text("coverage")


def test_rounding_hides_neither_an_intervals_width_nor_a_few_exceptions():
    assert list(map(ratios_apart([0.7191, 1], [0.7236, 1]), [0.7191, 0.7236])) == ["0.719", "0.724"]
    assert list(map(percent, [0.9998, 1])) == [">99.9%", "100%"]
