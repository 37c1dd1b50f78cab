"""Allocated, down, reserved and idle time, on a site whose day can be worked out on paper."""

import json

import pytest

import gridharvest
from gridharvest.analysis.accounting.usage import usage
from gridharvest.analysis.accounting.utilization import utilization
from gridharvest.analysis.characterization.sentences import sentences
from gridharvest.harvester.importing.rules import import_rules
from tests.support.job_tables import load_jobs
from tests.support.store import utc

pytestmark = pytest.mark.long

GIB = 2**30
NODES = """\
ClusterName=north
SlurmctldHost=head
NodeName=g1 CPUs=10 RealMemory=102400 Gres=gpu:a100:4
NodeName=c1 CPUs=10 RealMemory=102400
PartitionName=all Nodes=ALL
"""
# The second event lies within the first.
EVENTS = """\
Cluster|NodeName|TimeStart|TimeEnd|State
north|c1|2026-03-01T02:00:00|2026-03-01T06:00:00|DRAIN
north|c1|2026-03-01T03:00:00|2026-03-01T04:00:00|DOWN
"""
PARTS = ("capacity_hours", "allocated_hours", "down_hours", "reserved_hours", "idle_hours")


def reservation(start, end, holders="Accounts=physics"):
    return (
        f"ReservationName=course StartTime=2026-03-01T{start}:00 EndTime=2026-03-01T{end}:00\n"
        f"   Nodes=c1 TRES=cpu=10 {holders}\n"
    )


def job(start, hours, cores, gpus=0, **more):
    times = {"started_at": f"2026-03-01T{start}Z", "wall_s": 3600 * hours}
    return times | {"cores": cores, "gpus": gpus, "requested_memory_bytes": 10 * GIB, "host": "g1"} | more


def load_rules(store, *texts, **options):
    files = [store.folder / ("slurm.conf" if text == NODES else f"{place}.txt") for place, text in enumerate(texts)]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    import_rules(files, store.path, site="north", **options)


@pytest.fixture
def north(store):
    jobs = [job("00:00", 24, 3, 3), job("00:00", 4, 5, 1), job("08:00", 1, 4, reservation="course")]
    load_jobs(store, jobs, site="north")
    return store


def parts(store):
    with store.connect() as connection:
        return {row["resource"]: [row[name] for name in PARTS] for row in utilization(connection)}


def charges(store):
    with store.connect() as connection:
        rows = usage(connection, by="account,user").rows
    return {(row["account"], row["user"]): row["reserved_core_hours"] for row in rows if row["reserved_core_hours"]}


def test_the_parts_of_each_resource_make_up_its_capacity(north):
    load_rules(north, NODES, EVENTS, reservation("05:00", "10:00"))
    # From 05:00 to 06:00 the reserved node is down.
    assert parts(north) == {
        "cores": pytest.approx([480, 96, 40, 36, 308]),
        "gpus": pytest.approx([96, 76, 0, 0, 20]),
        "memory": pytest.approx([4800, 290, 400, 390, 3720]),
    }


def test_a_site_whose_gpus_are_busy_does_not_look_idle(north):
    load_rules(north, NODES)
    with north.connect() as connection:
        said = sentences(gridharvest.characterize(connection))["utilization"]
    assert said == "Utilization was 20% of 20 cores; jobs held 79.2% of 4 GPUs and 6% of the memory."


def test_what_the_store_does_not_know_is_withheld(north):
    assert parts(north) == {}
    (north.folder / "hosts.csv").write_text("host,cores\ng1,10\n")
    assert north.cli("import-hosts", "hosts.csv").returncode == 0
    assert parts(north) == {"cores": [240, pytest.approx(96), None, None, pytest.approx(144)]}
    with north.connect() as connection:
        assert any("Reservations' idle time is missing at north" in note for note in usage(connection).notes)
        with pytest.raises(gridharvest.AnalysisError, match="whole sites"):
            utilization(connection, user="*")


def test_a_reservation_is_charged_as_it_was_at_each_time(north):
    load_rules(north, reservation("05:00", "20:00"))
    # Slurm gives a reservation a new start when it is changed. This one was seen at noon, and was gone at 15:00.
    load_rules(north, reservation("11:00", "20:00", "Accounts=arts Users=ann,bob"), valid_from=utc("2026-03-01T12:00"))
    load_rules(north, "No reservations in the system\n", valid_from=utc("2026-03-01T15:00"))
    assert charges(north) == {("physics", None): 50, ("arts", "ann"): 20, ("arts", "bob"): 20}


def test_a_job_that_starts_on_a_reservations_node_as_it_opens_is_in_it(north):
    load_jobs(north, [job("10:00", 1, 1, host="c1"), job("10:00", 2, 1)], "more.csv", site="north")
    load_rules(north, reservation("10:00", "13:00"))
    assert charges(north) == {("physics", None): 20}


def test_idle_time_costs_the_holders_general_rate(north):
    load_rules(north, reservation("10:00", "12:00"))
    rates = "rates: [{per_core_hour: 3}, {account: Physics, factor: 0.5}, {queue: all, per_core_hour: 9}]"
    (north.folder / "gridharvest.yaml").write_text(rates)
    rows = json.loads(north.cli("usage", "--group", "physics", "--json").stdout)
    assert [(row["core_hours"], row["cost"]) for row in rows] == [(20, 30)]


def test_a_reservation_is_not_charged_beyond_the_records(north):
    load_rules(north, reservation("22:00", "23:00").replace("03-01T23", "04-01T23"))
    assert charges(north) == {("physics", None): 20}
