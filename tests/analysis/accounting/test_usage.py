"""`usage`, on cases that can be worked out on paper."""

import csv
import json
from datetime import date

import pytest

from gridharvest import AnalysisError
from gridharvest.analysis.accounting.allocations import allocations
from gridharvest.analysis.accounting.usage import usage
from tests.support.shared import shared
from tests.support.store import Store

# Job 1 runs for 2 hours of Berlin's January and 4 of its February. Job 4 is a pilot, and job 5 has no times.
JOBS = """\
job_id,counted,user_name,group_name,started_at,ended_at,wall_s,cores,gpus,billing,energy_j
1,true,ann,physics,2026-01-31T21:00Z,2026-02-01T03:00Z,21600,10,1,20,21600000
2,true,bob,biology,2026-02-02T00:00Z,2026-02-02T01:00Z,3600,4,0,,
3,true,=cmd(),guests,2026-02-02T00:00Z,2026-02-02T01:00Z,3600,1,0,1,
4,false,ann,physics,2026-01-31T21:00Z,2026-02-01T03:00Z,21600,64,0,64,
5,true,bob,science,,,3600,100,0,100,
"""
TREE = """\
Cluster|Account|ParentName|User|Share
north|root|||1
north|science|root||1
north|physics|science||1
north|biology|science||1
north|arts|root||1
"""
CONFIGURATION = """\
sites: {north: {timezone: Europe/Berlin}}
currency: EUR
rates:
  - {per_core_hour: 1}
  - {per_core_hour: 2, valid_from: 2026-02-01}
budgets:
  - {account: science, cost: 1000, core_hours: 40, valid_from: 2026-02-01, valid_to: 2026-03-01}
  - {account: biology, billing_hours: 50}
  - {account: arts, gpu_hours: 7}
energy:
  - {pue: 1, carbon: 100}
  - {pue: 1, carbon: 500, valid_from: 2026-02-01}
"""


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("north"))
    (store.folder / "gridharvest.yaml").write_text(CONFIGURATION)
    store.load_text(JOBS, "jobs.csv", site="north", configuration=store.folder / "gridharvest.yaml")
    (store.folder / "tree.txt").write_text(TREE)
    assert store.cli("import-rules", "tree.txt", "--site", "north").returncode == 0
    return store


@pytest.fixture(scope="module")
def connection(north):
    with north.connect() as connection:
        yield connection


def picked(rows, *names):
    return [tuple(round(row[name], 6) if isinstance(row[name], float) else row[name] for name in names) for row in rows]


def test_buffalos_january_has_only_what_ran_in_january(store):
    store.load(shared("data/slurm/pozidriv.log.gz"), timezone="America/New_York")
    assert round(store.value("SELECT sum(core_hours) FROM usage_daily WHERE day >= '2017-01-01'")) == 5726
    with store.connect() as connection:
        assert round(usage(connection, since="2017-01-01").total["core_hours"]) == 5726


def test_each_month_of_a_job_has_its_own_hours_rate_and_carbon(connection):
    found = usage(connection, by="month", user="ann")
    assert picked(found.rows, "month", "jobs", "core_hours", "gpu_hours", "billing_hours", "cost", "co2_kg") == [
        (date(2026, 1, 1), 0, 20, 2, 40, 20, 0.2),
        (date(2026, 2, 1), 1, 40, 4, 80, 80, 2.0),
    ]
    assert found.currency == "EUR"
    assert found.table["energy_kwh"].tolist() == pytest.approx([2, 4])


@pytest.mark.parametrize(("until", "hours"), [("2026-02-01", 20), ("2026-02-01T00:00Z", 30), (date(2026, 1, 1), None)])
def test_a_bound_without_a_zone_is_on_the_sites_clock(connection, until, hours):
    found = usage(connection, until=until)
    assert found.total["core_hours"] == hours
    assert "Some jobs have no times, and are in no period." in found.notes


def test_accounts_include_their_sub_accounts_and_the_total_has_each_job_once(connection):
    found = usage(connection)
    assert picked(found.rows, "account", "parent", "jobs", "core_hours") == [
        ("guests", None, 1, 1),
        ("root", None, 3, 164),
        ("science", "root", 3, 164),
        ("biology", "science", 1, 4),
        ("physics", "science", 1, 60),
    ]
    assert found.total["core_hours"] == 165
    assert "Billing hours leave out the 11.1% of the run time that has no billing." in found.notes
    for own in (usage(connection, flat=True), usage(connection, by="account,user")):
        assert picked(own.rows, "account", "core_hours") == [
            ("biology", 4),
            ("guests", 1),
            ("physics", 60),
            ("science", 100),
        ]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"group": "root", "not_group": "bio*"}, [("root", 160), ("science", 160), ("physics", 60)]),
        ({"group": "physics"}, [("physics", 60)]),
        ({"not_group": "science"}, [("guests", 1)]),
        ({"group": "arts"}, []),
    ],
)
def test_a_group_stands_for_the_accounts_below_it(connection, filters, expected):
    assert picked(usage(connection, **filters).rows, "account", "core_hours") == expected


def test_what_is_left_is_the_budget_less_what_its_accounts_used_in_its_period(connection):
    assert picked(allocations(connection), "account", "unit", "used", "left", "unknown_share") == [
        ("arts", "gpu_hours", 0, 7, 0),
        ("biology", "billing_hours", None, None, 1),
        ("science", "core_hours", 44, -4, 0),
        ("science", "cost", 88, 912, 0),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "acount"}, "cannot be given by 'acount'; choose among site, account"),
        ({"group": "chemistry"}, "the store has no group 'chemistry'"),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "is before since"),
    ],
)
def test_a_mistake_is_named(connection, options, message):
    with pytest.raises(AnalysisError, match=message):
        usage(connection, **options)


def test_the_command_prints_a_table_csv_and_json(north):
    table = north.cli("usage", "--since", "2026-02-01")
    lines = [" ".join(line.split()) for line in table.stdout.splitlines()]
    assert ". . physics 1 40.00 4.00 80.00 4.00 2.00 80.00" in lines
    assert any(line.startswith("science") and line.endswith("cost 1,000.00 88.00 912.00 0.0%") for line in lines)
    assert "Running jobs are missing" in table.stderr

    rows = list(csv.DictReader(north.cli("usage", "--by", "user", "--format", "csv").stdout.splitlines()))
    assert [(row["user"], row["energy_kwh"]) for row in rows] == [("'=cmd()", ""), ("ann", "6.0"), ("bob", "")]

    first = json.loads(north.cli("usage", "--by", "day,User", "--json").stdout)[0]
    assert ",".join(first).startswith("day,user,jobs,core_hours,gpu_hours,billing_hours,energy_kwh,co2_kg,cost")
    assert (first["day"], first["user"]) == ("2026-01-31", "ann")


@pytest.mark.parametrize(("by", "first"), [("month", "2026-01"), ("day", "2026-01-31"), ("site,month", "- 2026-01")])
def test_the_table_of_a_log_that_counts_only_nodes_has_node_hours_and_a_total(store, by, first):
    store.load_text("job_id,started_at,ended_at,nodes\n1,2026-01-31T22:00Z,2026-02-01T01:00Z,4\n", "jobs.csv")
    lines = [" ".join(line.split()) for line in store.cli("usage", "--by", by).stdout.splitlines()]
    assert lines[0].endswith("jobs node_hours")
    assert (lines[2], lines[-1]) == (f"{first} 0 8.00", "Total 1 12.00")


def test_waits_are_given_from_eligibility_beside_submission(store):
    store.load_text(
        "job_id,submitted_at,eligible_at,started_at,wall_s\n"
        "1,2026-01-01T00:00Z,2026-01-01T10:00Z,2026-01-01T11:00Z,60\n"
        "2,2026-01-01T00:00Z,,2026-01-01T01:00Z,60\n",
        "jobs.csv",
    )
    rows = store.rows("FROM waits_daily")
    assert picked(rows, "jobs", "mean_wait_s", "queued_jobs", "mean_queued_s") == [(2, 6 * 3600, 1, 3600)]
