"""What-ifs: their figures, their intervals, and those that are refused."""

import json

import numpy as np
import pandas as pd
import pytest

import gridharvest
from gridharvest import AnalysisError, simulate
from gridharvest.analysis.simulation.differences import Scatter
from tests.support.replays import after, job, load_jobs, small_site
from tests.support.store import Store

NODES = [{"name": "c", "count": 1, "cores": 2}, {"name": "g", "count": 1, "cores": 8, "gpus": 1}]
PARTITIONS = [{"name": "cpu", "nodes": "c"}, {"name": "gpu", "nodes": "g"}]
TRUST = {"verdict": "Trust it for gpu.", "queues": {"gpu": "good", "cpu": "rough"}, "unexplained": 0.05}
CENTRE = small_site(nodes=NODES, partitions=PARTITIONS, accounts=[{"name": "ml"}, {"name": "idle"}], trust=TRUST)
FAIR = {"policy": "weighted+easy", "weights": {"fair_share": 1000}}


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    """Four jobs of 100 s for one GPU wait 0, 100, 200 and 300 s. Two for the one CPU node wait 0 and 100 s."""
    store = Store(tmp_path_factory.mktemp("centre"))
    on_gpus = [job(f"g{n}", 0, 100 * n, queue="gpu", gpus=1, group_name="ml", user_name="ana") for n in range(4)]
    on_cpus = [job(f"c{n}", 0, 100 * n, queue="cpu", cores=2, group_name="bio", user_name="bob") for n in range(2)]
    load_jobs(store, *on_gpus, *on_cpus)
    return store


@pytest.fixture(scope="module")
def nameless(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("nameless"))
    load_jobs(store, *(job(str(n), n * 1000) for n in range(40)))
    return store


def asked(store, site=CENTRE, **options):
    with store.connect() as connection:
        return simulate(connection, site, **options)


def with_keys(site=CENTRE, **keys):
    return type(site).model_validate(site.model_dump() | keys)


def mean_waits(result):
    rows = result.what_if.waits.query("figure == 'mean_wait_s'")
    return {row.name: (row.before, row.after) for row in rows.itertuples()}


def test_one_more_gpu_node_as_on_paper(centre):
    result = asked(centre, add={"g": 1})
    gpu = (150, 50)
    cpu = (50, 50)
    expected = {"gpu": gpu, "ml": gpu, "1 GPU": gpu, "cpu": cpu, "bio": cpu, "2-4 cores": cpu}
    assert mean_waits(result) == expected | {"all": (700 / 6, 50)}
    assert result.what_if.changes == ["1 more node of g (1 to 2)"]
    p95 = result.what_if.rows("partition", "p95_wait_s")
    assert p95[["name", "grade"]].to_numpy().tolist() == [["cpu", "rough"], ["gpu", "good"]]
    assert p95["change"].tolist() == pytest.approx([0, 100 - 285])


def test_intervals_are_paired(centre):
    cpu, gpu = asked(centre, add={"g": 1}).what_if.rows("partition", "mean_wait_s").itertuples()
    assert cpu.before_low < 49 < 51 < cpu.before_high
    assert (cpu.change_low, cpu.change_high) == (0, 0)
    assert -110 < gpu.change_low < -100 < gpu.change_high < -90
    assert asked(centre, add={"g": 1}, reruns=0).what_if.waits["change_low"].isna().all()


def test_an_interval_holds_95_percent_of_further_reruns():
    draws = np.random.default_rng(1).normal(10, 2, (7, 20_000))
    scatter = Scatter(draws[0])
    for values in draws[1:6]:
        scatter.add(values)
    low, high = scatter.interval()
    assert np.mean((low <= draws[6]) & (draws[6] <= high)) == pytest.approx(0.96, abs=0.015)


@pytest.mark.parametrize(
    ("change", "name", "expected"),
    [
        ({"settings": {"nodes.g.gpus": 4}}, "gpu", 0),
        ({"add": {"gpu": 3}, "settings": {"accounts.ml.limits.gpus": 2}}, "gpu", 50),
        ({"add": {"c": 1}, "settings": {"scheduler.limits": [{"per": "user", "jobs": 1}]}}, "cpu", 50),
        ({"add": {"g": 3}, "retire": {"g": 2}}, "gpu", 50),
    ],
)
def test_other_changes_as_on_paper(centre, change, name, expected):
    assert mean_waits(asked(centre, reruns=0, **change))[name][1] == expected


def test_an_amount_changes_only_the_caps_that_have_it(centre):
    site = with_keys(scheduler={"limits": [{"per": "user", "jobs": 8}, {"gpus": 1}]})
    result = asked(centre, site, settings={"scheduler.limits.jobs": 4}, reruns=0)
    assert result.what_if.changes == ["scheduler.limits.0.jobs from 8 to 4"]


def test_a_purchase_for_more_work_is_compared_at_that_load(centre):
    result = asked(centre, add={"g": 1}, load=2, reruns=0)
    assert (result.before.jobs, mean_waits(result)["gpu"]) == (12, (350, 150))


def test_added_nodes_keep_their_type_s_dates(centre):
    later = {**NODES[1], "name": "new", "since": after(100)}
    site = with_keys(nodes=[*NODES, later], partitions=[PARTITIONS[0], {"name": "gpu", "nodes": ["g", "new"]}])
    result = asked(centre, site, add={"new": 1}, reruns=0)
    assert mean_waits(result)["gpu"] == (100, 75)
    assert "in service only from 2026-01-01 00:01" in result.notes[0]


def test_a_changed_cap_keeps_its_dates(centre):
    def gpu_wait(limits):
        site = with_keys(nodes=[NODES[0], NODES[1] | {"gpus": 4}], scheduler={"limits": limits})
        result = asked(centre, site, settings={"scheduler.limits.gpus": 3}, reruns=0)
        return mean_waits(result)["gpu"], [note for note in result.notes if "holds only" in note]

    early = {"gpus": 1, "until": after(150)}
    assert gpu_wait([early, {"gpus": 2, "since": after(150)}]) == ((112.5, 25), [])
    waits, (note,) = gpu_wait([early])
    assert (waits, "until 2026-01-01 00:02" in note) == ((100, 25), True)


@pytest.mark.long
def test_editing_the_file_gives_the_same_as_the_options(centre):
    gridharvest.write_site_file(CENTRE, centre.folder / "site.yaml")
    text = (centre.folder / "site.yaml").read_text()
    (centre.folder / "more.yaml").write_text(text.replace("count: 1, cores: 8", "count: 2, cores: 8"))
    by_hand = centre.cli("simulate", "more.yaml", "--against", "site.yaml", "--json")
    document = json.loads(centre.cli("simulate", "site.yaml", "--add", "g=1", "--json").stdout)
    assert json.loads(by_hand.stdout) == document == json.loads(json.dumps(asked(centre, add={"g": 1}).document()))
    assert (document["verdict"], document["what_if"]["reruns"]) == ("Trust it for gpu.", 20)

    printed = centre.cli("simulate", "site.yaml", "--set", "nodes.g.count=2", "--retire", "c=1").stdout
    assert "In gpu, the mean wait falls from 2.5 min to 50 s." in printed
    assert "2 jobs can never run after the change" in printed
    assert printed.endswith("Verdict: Trust it for gpu.\n")


@pytest.mark.long
def test_a_policy_that_remembers_begins_each_run_anew(centre):
    class Once:
        def __init__(self):
            self.latest_s = -np.inf

        def schedule(self, cluster):
            assert cluster.now >= self.latest_s
            self.latest_s = cluster.now
            for waiting in list(cluster.waiting):
                if cluster.fits(waiting):
                    cluster.start(waiting)

    assert asked(centre, policy=Once(), add={"g": 1}).what_if.reruns == 0
    assert mean_waits(asked(centre, policy=Once(), add={"g": 1}, reruns=3))["gpu"] == (150, 50)


@pytest.mark.parametrize(
    ("site", "change", "message"),
    [
        (small_site(cores=8), {"settings": {"nodes.n.gpus": 4}}, "as it was has no GPUs.*import-rules"),
        (CENTRE, {"settings": {"accounts.ml.shares": 5}}, "the policy has no fair share"),
        (with_keys(scheduler=FAIR), {"settings": {"accounts.idle.shares": 5}}, "No job runs under idle"),
        (CENTRE, {"settings": {"accounts.idle.limits.jobs": 1}}, "none has the account idle.*bio and ml"),
        (CENTRE, {"settings": {"scheduler.limits.memory_gib": 9}}, "none asks for memory"),
        (CENTRE, {"settings": {"nodes.c.memory_gib": 9}}, "None of the jobs asks for memory"),
        (CENTRE, {"settings": {"partitions.gpu.priority": 9}}, "gives it no weight"),
        (CENTRE, {"settings": {"scheduler.weights.age": 9}}, "does not use `scheduler.weights`"),
        (CENTRE, {"settings": {"licences.matlab": 9}}, "which jobs ask for licences"),
        (with_keys(trust=TRUST | {"unexplained": 0.95}), {"add": {"c": 1}}, "95% of the waiting in the records"),
        (with_keys(partitions=[PARTITIONS[0], {"name": "gpu", "nodes": "g-1"}]), {"add": {"g": 1}}, "in no partition"),
    ],
)
def test_a_what_if_about_what_the_model_lacks_is_refused(centre, site, change, message):
    with pytest.raises(AnalysisError, match=message):
        asked(centre, site, **change)
    forced = asked(centre, site, force=True, reruns=0, **change)
    assert forced.notes[0].startswith("Forced")
    with pytest.raises(AnalysisError, match=message):
        asked(centre, forced.outcome.sites[0], against=site)


@pytest.mark.parametrize(
    ("site", "change", "message"),
    [
        (small_site(nodes=NODES), {"add": {"g": 1}}, "None of the jobs asks for a GPU"),
        (small_site(), {"settings": {"scheduler.limits": [{"per": "user", "jobs": 1}]}}, "the jobs name no user"),
        (small_site(scheduler={"holds": [{"share": 0.5, "mean_s": 99}]}), {"add": {"n": 1}}, "100% .* random `holds`"),
    ],
)
def test_so_is_one_about_what_the_jobs_lack(nameless, site, change, message):
    with pytest.raises(AnalysisError, match=message):
        asked(nameless, site, **change)


def test_more_nodes_for_a_site_with_no_queue_simply_change_nothing(nameless):
    site = small_site(trust={"verdict": "Not judged.", "unexplained": 1})
    assert mean_waits(asked(nameless, site, add={"n": 1}, reruns=0))["all"] == (0, 0)


def test_what_the_model_can_answer_is_not_refused(centre):
    held = with_keys(scheduler={"holds": [{"share": 1, "mean_s": 50}]}, trust=None)
    assert "comes from its random `holds`" in asked(centre, held, add={"g": 1}, reruns=0).notes[0]
    vague = with_keys(trust=TRUST | {"unexplained": 0.95})
    assert asked(centre, vague, add={"c": 1}, load=2, reruns=0).summary.jobs == 12
    shares = asked(centre, with_keys(scheduler=FAIR), settings={"accounts.ml.shares": 5}, reruns=0)
    assert shares.what_if.changes == ["accounts.ml.shares from 1 to 5"]
    pd.testing.assert_frame_equal(asked(centre, against=CENTRE, reruns=0).jobs, asked(centre).jobs)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"add": {"h": 1}}, r"no node type 'h'; it has c \(1 with 2 cores\) and g \(1 with 8 cores and 1 GPU\)"),
        ({"retire": {"c": 2}}, "cannot retire 2 of the 1 nodes"),
        ({"add": {"c": 1.5}}, "whole numbers"),
        ({"settings": {"accounts.ML.shares": 2}}, "it names ml and idle"),
        ({"settings": {"shares": 2}}, "unknown setting"),
        ({"add": {"c": 1}, "reruns": 1}, "from 3 to 1,000 reruns"),
    ],
)
def test_mistakes_are_named(centre, change, message):
    with pytest.raises(AnalysisError, match=message):
        asked(centre, **change)
