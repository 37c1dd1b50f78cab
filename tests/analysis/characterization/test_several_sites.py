"""Real logs of different machines and decades in one store."""

import json

import pytest
from pytest import approx

import gridharvest
from gridharvest.analysis.characterization.sentences import sentences
from tests.support.shared import shared
from tests.support.store import Store


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("mixed"))
    store.load(shared("data/swf/nasa-ipsc-1993.swf.gz"), site="nasa")
    store.load(shared("data/swf/kth-sp2.swf.gz"), site="kth")
    store.load(shared("data/dirac/lhcb-db12-2021-09.csv"), site="lhcb")
    store.load(shared("data/panda"))
    return store


def test_machines_of_different_years_are_not_added_up(mixed):
    found = json.loads(mixed.cli("characterize", "--json").stdout)
    assert found["together"] is False
    withheld = ("cores", "utilization", "downtime_s", "weekday_jobs_per_day", "staff_share_of_sequential_jobs")
    assert {found[key] for key in withheld} == {None}
    assert found["by_day"] == found["by_period"] == []
    assert (found["judged_jobs"], found["failure_rate"]) == (28476, approx(0.279, abs=0.0005))
    sites = {row["site"]: row for row in found["by_site"]}
    assert (sites["kth"]["cores"], sites["nasa"]["cores"], sites["nasa"]["failure_rate"]) == (100, 128, None)
    assert found["users"] == sites["kth"]["users"] + sites["nasa"]["users"]
    assert found["applications"] == sites["nasa"]["applications"] + 4


def test_the_text_takes_each_site_apart(mixed):
    said = {part.partition(":")[0]: part for part in mixed.cli("characterize").stdout.split("\n\n")}
    assert [name for name, part in said.items() if "staff ran 86.2%" in part] == ["nasa"]
    assert "70.1% of 100 cores" in said["kth"]
    assert not any("228 cores" in part for part in said.values())


def test_an_assumed_core_count_is_no_finding(mixed):
    with mixed.connect() as connection:
        found = gridharvest.characterize(connection, "lhcb")
    assert (found.sequential_job_share, found.size_assumed_jobs, len(found.by_size)) == (None, 273, 0)
    assert "assumed" in sentences(found)["size"]
