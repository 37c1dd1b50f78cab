"""Nothing from after a forecast's moment reaches it. Two stores agree up to the moment, and in nothing after it."""

import numpy as np
import pandas as pd
import pytest

import gridharvest
from gridharvest.analysis.forecasting.outlook import read_outlook
from tests.support.queues import NOW, ago, capped_log, load_log
from tests.support.store import Store

pytestmark = pytest.mark.long

CONF = """ClusterName=lab
SlurmctldHost=head
SelectType=select/cons_tres
PriorityType=priority/multifactor
PriorityWeightFairshare={}
NodeName=n[1-{}] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""
EVENTS = "Cluster|NodeName|TimeStart|TimeEnd|State|Reason\n"


def outage(node, since_s, for_s):
    return f"lab|{node}|{ago(since_s):%FT%T}|{ago(since_s - for_s):%FT%T}|DRAIN|repair\n"


def with_another_future(jobs):
    """Return the log with other starts, ends, outcomes and hosts after now, and with other jobs from then on."""
    random = np.random.default_rng(2)
    jobs = jobs.copy()
    starts_later = jobs["started_at"] > NOW
    ends_later = jobs["started_at"] + pd.to_timedelta(jobs["wall_s"], unit="s") > NOW
    jobs.loc[starts_later, "started_at"] += pd.to_timedelta(random.integers(60, 9000, starts_later.sum()), unit="s")
    jobs.loc[starts_later, "eligible_at"] = jobs["started_at"]
    jobs.loc[starts_later, "host"] = "new"
    jobs.loc[ends_later, "wall_s"] += random.integers(60, 9000, ends_later.sum())
    jobs.loc[ends_later, "state"] = "preempted"
    jobs.loc[jobs["submitted_at"] > NOW, ["cores", "user_name"]] = 64, "eve"
    return jobs


def two_stores(folder):
    jobs = capped_log().assign(state="completed", host=lambda jobs: "n" + (jobs.index % 4 + 1).astype(str))
    jobs["eligible_at"] = jobs["submitted_at"].mask(jobs["started_at"] > NOW, jobs["submitted_at"].clip(ago(-1)))
    for name, log in {"one": jobs, "other": with_another_future(jobs)}.items():
        (folder / name).mkdir()
        load_log(store := Store(folder / name), log)
        yield store


def add_rules(store, text, **options):
    (file := store.folder / "rules.txt").write_text(text)
    gridharvest.import_rules(file, store.path, site="lab", **options)


def forecast_at(store, moment):
    with store.connect() as connection:
        outlook = read_outlook(connection, "lab", at=moment)
    return outlook, outlook.sample(runs=20)


def assert_same_until_now(one, other):
    (outlook, futures), (other_outlook, other_futures) = (forecast_at(store, NOW) for store in (one, other))
    assert (futures.start_s > NOW.timestamp()).any()
    assert outlook.site == other_outlook.site
    np.testing.assert_array_equal(futures.start_s, other_futures.start_s)
    np.testing.assert_array_equal(futures.end_s, other_futures.end_s)
    assert futures.reason == other_futures.reason
    later_sites = [read_outlook(store.connect(), "lab", at=ago(-86_400)).site for store in (one, other)]
    assert later_sites[0] != later_sites[1]
    return outlook


def test_a_site_without_rules_is_measured_and_learnt_from_the_past_alone(tmp_path):
    assert assert_same_until_now(*two_stores(tmp_path)).lessons


def test_later_rules_and_outages_and_the_end_of_one_under_way_are_unknown(tmp_path):
    one, other = two_stores(tmp_path)
    for store in (one, other):
        add_rules(store, CONF.format(1000, 4))
    add_rules(one, EVENTS + outage("n1", 600, 700))
    add_rules(other, EVENTS + outage("n1", 600, 90_000) + outage("n2", -60, 9000))
    add_rules(other, CONF.format(0, 40), valid_from=ago(-5).to_pydatetime())
    outlook = assert_same_until_now(one, other)
    assert outlook.has_rules
    assert [span.nodes for span in outlook.site.downtime] == [["n1"]]


def test_a_backtest_knows_no_more_at_each_moment(tmp_path):
    waits = []
    for store in two_stores(tmp_path):
        with store.connect() as connection:
            waits.append(gridharvest.backtest(connection, since=ago(7 * 86_400)).waits)
    one, other = (each[each["at_s"] <= NOW.timestamp()].reset_index(drop=True) for each in waits)
    assert one["at_s"].nunique() > 20
    pd.testing.assert_frame_equal(one.drop(columns="real_s"), other.drop(columns="real_s"))
    assert one["real_s"].tolist() != pytest.approx(other["real_s"].tolist())
