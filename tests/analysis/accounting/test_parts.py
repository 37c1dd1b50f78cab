"""Parts sum to the whole, for any period, zone and grouping, across clock changes.

The truth is worked out here job by job, with Python's zones. The store uses DuckDB's.
"""

import random
from collections import Counter
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gridharvest.analysis.accounting.usage import GROUPINGS, usage
from tests.support.job_tables import load_jobs
from tests.support.store import Store

# Each zone's jobs run around these days. Havana and Sao Paulo change at midnight, and Apia lost a whole day.
CHANGES = {
    "Europe/Berlin": ["2024-03-31", "2024-10-27"],
    "America/Havana": ["2024-03-10", "2024-11-03"],
    "America/Sao_Paulo": ["2017-10-15", "2018-02-18"],
    "Australia/Lord_Howe": ["2024-04-07", "2024-10-06"],
    "Asia/Kathmandu": ["2024-01-01", "2024-02-29"],
    "Pacific/Apia": ["2011-12-30"],
    "UTC": ["2024-03-31"],
}
DAYS = sorted({datetime.fromisoformat(day) for days in CHANGES.values() for day in days})
FIGURES = ("jobs", "core_hours", "gpu_hours", "billing_hours", "energy_kwh", "cpu_hours")
STORED_AS = {"account": "group_name", "user": "user_name"}


def make_jobs(zone):
    """Jobs of every length, many of which start or end at a local midnight."""
    chance = random.Random(zone)
    for number in range(80):
        day = datetime.fromisoformat(chance.choice(CHANGES[zone])) + timedelta(days=chance.randint(-2, 1))
        start = day.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)
        start += timedelta(seconds=chance.choice([0, -3600, 1800, chance.randrange(86400)]))
        wall_s = chance.choice([0, 3600, 86400, chance.randrange(7200), chance.randrange(4 * 86400)])
        yield {
            "job_id": f"{zone}-{number}",
            "site": zone,
            "submitted_at": start - timedelta(seconds=50),
            "started_at": start,
            "ended_at": start + timedelta(seconds=wall_s),
            "wall_s": wall_s,
            "cores": chance.randint(1, 64),
            "gpus": chance.randint(0, 2),
            "billing": chance.randint(1, 99),
            "cpu_s": wall_s * chance.random(),
            "energy_j": 200 * wall_s,
            "state": chance.choice(["completed", "failed"]),
            "hs23": 10,
            **{
                column: chance.choice(["a", "b", None])
                for column in ("group_name", "user_name", "queue", "qos", "gpu_model", "workload")
            },
        }


JOBS = [job for zone in CHANGES for job in make_jobs(zone)]


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("parts"))
    for number, zone in enumerate(CHANGES):
        load_jobs(store, [job for job in JOBS if job["site"] == zone], f"{number}.csv", site=zone, timezone=zone)
    with store.connect() as connection:
        yield connection


def pieces(job, since, until):
    """Yield the day of each of the job's pieces within the period, its share of the job, and whether it is the last."""
    zone = ZoneInfo(job["site"])
    start, end = job["started_at"], job["ended_at"]
    since, until = (bound and bound.replace(tzinfo=bound.tzinfo or zone).astimezone(UTC) for bound in (since, until))
    at = max(start, since or start)
    if start == end and at == start and (not until or start < until):
        yield start.astimezone(zone).date(), 1, True
    while at < min(end, until or end):
        day = at.astimezone(zone).date()
        midnight = datetime.combine(day + timedelta(days=1), time(), zone).astimezone(UTC)
        stop = min(midnight, end, until or end)
        yield day, (stop - at) / (end - start), stop == end
        at = stop


def truth(by, since=None, until=None, jobs=JOBS):
    totals = Counter()
    for job in jobs:
        hours = job["wall_s"] / 3600
        amounts = [job["cores"] * hours, job["gpus"] * hours, job["billing"] * hours, 0.2 * hours, job["cpu_s"] / 3600]
        for day, share, is_last in pieces(job, since, until):
            names = job | {"day": day, "month": day.replace(day=1)}
            key = tuple(names[STORED_AS.get(name, name)] for name in by)
            for figure, amount in zip(FIGURES, [is_last, *(share * amount for amount in amounts)], strict=True):
                totals[*key, figure] += amount
    return dict(+totals)


def figures(rows, by):
    totals = Counter()
    for row in rows:
        totals.update({(*(row[name] for name in by), figure): row.get(figure) or 0 for figure in FIGURES})
    return dict(+totals)


instants = st.builds(
    lambda day, seconds, zone: (day + timedelta(seconds=seconds)).replace(tzinfo=zone),
    st.sampled_from(DAYS),
    st.one_of(st.integers(-4, 4).map(lambda half_days: 43200 * half_days), st.integers(-200_000, 200_000)),
    st.sampled_from([None, UTC]),
)
groupings = st.lists(st.sampled_from(GROUPINGS), unique=True, max_size=4)


def in_order(bounds):
    return sorted(bounds, key=lambda bound: bound.replace(tzinfo=None))


@pytest.mark.long
@given(groupings, st.lists(instants, min_size=2, max_size=2).map(in_order))
@example(["site", "day"], [None, None])
@example(["month"], [None, DAYS[4]])
@example(["day"], [DAYS[4], None])
def test_every_row_is_what_ran_in_its_part_of_the_period(connection, by, period):
    found = usage(connection, by=by, since=period[0], until=period[1])
    assert figures(found.rows, by) == pytest.approx(truth(by, *period))
    assert figures([found.total], []) == pytest.approx(truth([], *period))


@pytest.mark.long
@settings(max_examples=15)
@given(groupings, instants)
def test_what_ran_before_and_after_any_instant_is_the_whole(connection, by, cut):
    halves = usage(connection, by=by, until=cut).rows + usage(connection, by=by, since=cut).rows
    assert figures(halves, by) == pytest.approx(truth(by))


@pytest.mark.parametrize(
    ("view", "by", "columns", "has_job"),
    [
        ("usage_daily", ["day", "site", "group_name", "user_name"], FIGURES, lambda job: True),
        ("hs23_monthly", ["month", "site", "group_name"], FIGURES[:2], lambda job: True),
        ("workload_daily", ["day", "site", "workload"], FIGURES[:2], lambda job: True),
        ("failures_daily", ["day", "site"], FIGURES[:2], lambda job: job["state"] == "failed"),
        ("efficiency_monthly", ["month", "site", "group_name", "user_name"], FIGURES[:2], lambda job: job["wall_s"]),
    ],
)
def test_each_view_splits_jobs_over_its_sites_days(connection, view, by, columns, has_job):
    rows = connection.table(view).to_arrow_table().to_pylist()
    expected = {key: amount for key, amount in truth(by, jobs=filter(has_job, JOBS)).items() if key[-1] in columns}
    assert figures(rows, by) == pytest.approx(expected)


def test_waits_belong_to_the_local_day_of_the_start(connection):
    starts = Counter((job["site"], job["started_at"].astimezone(ZoneInfo(job["site"])).date()) for job in JOBS)
    rows = connection.sql("SELECT (site, day), sum(jobs) FROM waits_daily GROUP BY ALL").fetchall()
    assert dict(rows) == starts
