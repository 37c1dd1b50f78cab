"""The score of stored forecasts, and the widening that follows from it. All jobs are synthetic."""

from datetime import timedelta
from math import log
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import gridharvest
from gridharvest.analysis.forecasting.accuracy import accuracy, needed_widening
from gridharvest.analysis.forecasting.futures import widened
from gridharvest.analysis.forecasting.scores import forecast_scores, widening_at
from gridharvest.analysis.jobs.selection import Selection
from tests.analysis.report.test_claims import Page
from tests.support.docs import code_blocks
from tests.support.prometheus import series
from tests.support.stored_forecasts import HOUR, NOW, cancelled, job_of, load_forecasts, load_score, ran, record

pytestmark = pytest.mark.long

DECILE = NormalDist().inv_cdf(0.9)


def score(store, window="7d", ago_s=0):
    with store.connect() as connection:
        scores = forecast_scores(connection, Selection(), NOW.timestamp() - ago_s)
    return scores.set_index("window").loc[window]


def widening(store, ago_s=0, site="lab"):
    with store.connect() as connection:
        return widening_at(connection, site, NOW.timestamp() - ago_s)


def test_the_figures_of_four_forecasts_worked_out_by_hand():
    low, middle, high = np.full((4, 3), [140.0, 240, 540]).T
    found = accuracy(low, middle, high, np.array([40, 240, 541, 1140]), np.array([1, 3, 1, 3]))
    assert (found.early, found.coverage, found.late) == (1 / 8, 4 / 8, 3 / 8)
    assert (found.median_error_s, found.within_two) == (200, 3 / 8)
    assert found.log_error == pytest.approx((log(3) + log(601 / 300) + 3 * log(4)) / 8)


def test_the_needed_widening_brings_the_coverage_to_what_was_promised():
    random = np.random.default_rng(0)
    interval = np.exp(random.uniform(6, 10, 2000) + 0.3 * np.array([[-DECILE], [0], [DECILE]]))
    real = interval[1] * random.lognormal(0, 0.6, 2000)
    factor = needed_widening(*interval, real)
    assert factor == pytest.approx(2, abs=0.1)
    assert accuracy(*widened(interval, factor), real).coverage == pytest.approx(0.8, abs=0.001)
    assert (needed_widening(*interval, interval[1]), needed_widening(*interval, 1000 * real)) == (1, 3)


def test_the_view_has_what_became_of_each_job(store):
    names = ["ran", "running", "waiting", "held", "cancelled", "lost", "requeued", "reused", "elsewhere"]
    made = {name: record(number) | {"job_id": name} for number, name in enumerate(names)}
    finished = [
        ran(made["ran"], 1500),
        cancelled(made["cancelled"], 700),
        *(ran(made["requeued"], wait_s) for wait_s in (-600, 900, 5000)),
        ran(made["reused"], 9000, submitted_at=NOW - timedelta(hours=8)),
        ran(made["elsewhere"], 1500, site="other"),
    ]
    live = [
        job_of(made["running"], state="running", started_at=NOW - timedelta(hours=9)),
        job_of(made["waiting"]),
        job_of(made["held"], state="held"),
    ]
    load_forecasts(store, list(made.values()), finished, live)
    rows = store.rows("SELECT job_id, outcome, epoch(waited_until - forecast_at) AS wait_s FROM forecasts")
    assert sorted(tuple(row.values()) for row in rows) == [
        ("cancelled", "cancelled", 700),
        ("elsewhere", "unknown", None),
        ("held", "held", 10 * HOUR),
        ("lost", "unknown", None),
        ("ran", "started", 1500),
        ("requeued", "started", 900),
        ("reused", "unknown", None),
        ("running", "started", HOUR),
        ("waiting", "waiting", 10 * HOUR),
    ]


def test_a_job_that_outwaits_its_interval_is_a_miss_and_one_that_left_in_time_is_not_judged(store):
    made = [record(number) for number in range(26)]
    finished = [*(ran(each, 2000) for each in made[:15]), cancelled(made[15], 5000), cancelled(made[16], 3000)]
    live = [*map(job_of, made[17:21]), job_of(made[21], state="held")]
    load_forecasts(store, made, finished, live)
    assert list(score(store)[["submissions", "still_waiting", "coverage", "late"]]) == [20, 4, 0.75, 0.25]
    (query,) = code_blocks("docs/forecast-scores.md", "sql")
    assert [row["late_jobs"] for row in store.rows(query)] == [5]


def test_too_few_outcomes_are_not_judged_and_widen_nothing(store):
    load_score(store, hits=0, misses=19)
    found = score(store)
    assert (found["submissions"], found["widening"]) == (19, 1)
    assert found[["coverage", "median_error_s", "log_error"]].isna().all()
    assert "forecast_coverage" not in store.cli("metrics").stdout
    assert "forecasts are not judged" in Page(store).text("forecasts")


def test_a_large_submission_counts_once(store):
    made = [record(number, submission=min(number, 19)) for number in range(119)]
    load_forecasts(store, made, [ran(each, 2000 if each["submission"] == 19 else 9000) for each in made])
    assert list(score(store)[["submissions", "jobs", "coverage"]]) == pytest.approx([20, 119, 0.05])


def test_nothing_is_judged_beyond_the_last_read_of_the_queue(store):
    made = [record(number) for number in range(30)]
    seen_at = made[0]["forecast_at"] + timedelta(seconds=3000)
    load_forecasts(store, made, [ran(each, 2000) for each in made[:20]], map(job_of, made[20:]), seen_at)
    assert score(store)["submissions"] == 0


@pytest.mark.parametrize(("real_spread", "factor"), [(0.5, 1), (1, 2)])
def test_a_young_score_is_right_although_only_the_short_waits_are_over(store, real_spread, factor):
    """Forecasts of a day, with waits of hours to days. The truth has the waits that are not over, too."""
    random = np.random.default_rng(0)
    made, finished, live, ratios = [], [], [], []
    for number, (ago_s, middle_s) in enumerate(random.uniform([0, HOUR], [24 * HOUR, 8 * HOUR], (3000, 2))):
        made.append(record(number, ago_s, middle_s * np.exp(0.5 * np.array([-DECILE, 0, DECILE]))))
        wait_s = middle_s * random.lognormal(0, real_spread)
        if made[-1]["start_high"] < NOW:
            ratios.append(wait_s / middle_s)
        if wait_s + 60 < ago_s:
            finished.append(ran(made[-1], wait_s))
        else:
            live.append(job_of(made[-1]))
    load_forecasts(store, made, finished, live)
    found = score(store)
    assert found["still_waiting"] > 20
    assert found["coverage"] == pytest.approx(np.mean(np.abs(np.log(ratios)) < 0.5 * DECILE), abs=0.002)
    assert found["widening"] == pytest.approx(factor, rel=0.12)


def test_widening_is_measured_against_the_unwidened_interval(store):
    load_score(store, hits=10, misses=10, waits_s=(250, 2000, 16_000), unwidened_s=(1000, 2000, 4000), widened_by=3)
    assert score(store)["coverage"] == 1
    assert widening(store) == pytest.approx(2, abs=0.01)
    assert widening(store, site="other") == 1


def test_widening_knows_only_what_had_happened_by_the_moment(store):
    made = [record(number) for number in range(30)]
    finished = [*(ran(each, 16_000) for each in made[:10]), *(cancelled(each, 9000) for each in made[10:20])]
    load_forecasts(store, made, finished, [job_of(each, state="held") for each in made[20:]])
    after_s = [3900, 2000 * 2**1.5, 8000, 10 * HOUR]
    assert [widening(store, 10 * HOUR - each) for each in after_s] == pytest.approx([1, 1.5, 2, 3], abs=0.01)
    assert score(store, ago_s=10 * HOUR - 8000)["still_waiting"] == 30
    assert widening(store, ago_s=-7 * 24 * HOUR) == 1


def test_forecasts_widen_once_they_have_been_missing(store):
    load_score(store, hits=10, misses=10)
    job = {"user_name": "ann", "cores": 1, "time_limit_s": 600, "submitted_at": NOW, "seen_at": NOW}
    queue = pd.DataFrame([job | {"job_id": f"w{number}", "state": "waiting"} for number in range(60)])

    def last_job(**options):
        with store.connect() as connection:
            start = gridharvest.forecast(connection, saved_queue=queue, **options).iloc[-1]
        return start["widened_by"], [
            (start[name] - NOW).total_seconds() for name in ("start_low", "start_at", "start_high")
        ]

    (factor, wide), (one, plain) = last_job(), last_job(widen=1)
    assert (factor, one) == pytest.approx((2, 1), abs=0.01)
    assert wide[0] < plain[0] < plain[2] < wide[2]
    assert wide[1] == pytest.approx(plain[1], rel=0.01)
    assert last_job(site_file=gridharvest.Site(name="lab", nodes=[{"name": "n", "count": 1, "cores": 4}]))[0] == 1


def test_the_metrics_and_the_report_show_the_score(store):
    load_score(store, hits=15, misses=5, ago_s=30 * HOUR, site="garcia-lab", user_name="garcia")
    with store.connect() as connection:
        text = gridharvest.metrics(connection).text()
        assert "forecast" not in gridharvest.metrics(connection, user="garcia").text()
    assert series(text, "forecast_judged_submissions", "window") == {"1d": 0, "7d": 20, "30d": 20}
    assert series(text, "forecast_coverage_ratio", "window") == {"7d": 0.75, "30d": 0.75}
    assert series(text, "forecast_median_error_seconds", "window") == {"7d": 100, "30d": 100}
    assert series(text, "forecast_widening_ratio", "site") == pytest.approx({"garcia-lab": 2}, abs=0.01)
    page = Page(store, pseudonymize=True)
    assert "a median error of 100 s, and 75% of their 80% intervals held" in page.findings
    assert "7 days 20 0 75% 0% 25%" in page.text("forecasts")
    assert "garcia" not in page.source
