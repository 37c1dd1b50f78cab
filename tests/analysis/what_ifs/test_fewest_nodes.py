"""The fewest nodes, on cases that can be worked out on paper. Each job runs for 100 s."""

import json

import pytest

import gridharvest
from gridharvest import AnalysisError, fewest_nodes
from tests.support.replays import job, load_jobs, small_site

pytestmark = pytest.mark.long

# On n nodes, the k-th of these waits (k - 1) // n * 100 s. The 95th percentile is the wait of the 20th.
AT_ONCE = [job(str(n), 0, n // 2 * 100, user_name="ana") for n in range(21)]
TWO_TYPES = {
    "nodes": [{"name": "n", "count": 2, "cores": 1}, {"name": "m", "count": 1, "cores": 1}],
    "partitions": [{"name": "main", "nodes": "n"}, {"name": "side", "nodes": "m"}],
}


def sought(store, jobs, site, **options):
    load_jobs(store, *jobs)
    with store.connect() as connection:
        return fewest_nodes(connection, site, **{"node_type": "n", "reruns": 0, **options})


@pytest.mark.parametrize(("now", "bound", "expected"), [(2, 0, 20), (2, "100s", 10), (40, 399, 5), (3, "1h", 1)])
def test_the_number_is_that_on_paper(store, now, bound, expected):
    result = sought(store, AT_ONCE, small_site(now), p95_wait=bound)
    assert (result.nodes, result.nodes_now, result.simulation.outcome.sites[0].cores) == (expected, now, expected)


def test_a_bound_that_is_only_just_met_needs_more_to_be_safe(store):
    result = sought(store, AT_ONCE, small_site(), p95_wait=100, reruns=10)
    assert result.nodes == 10 < result.safe_nodes <= 20
    assert f"to be safe from chance, it takes {result.safe_nodes}" in result.answer[-1]


def test_more_work_takes_more_nodes(store):
    assert sought(store, AT_ONCE, small_site(), p95_wait=0, load=2).nodes == 40


def test_nodes_are_not_saved_by_losing_jobs(store):
    result = sought(store, [*AT_ONCE, job("wide", 5000, cores=7)], small_site(9), p95_wait="1h")
    assert (result.nodes, result.answer[1].endswith("some jobs never run.")) == (7, True)


def test_the_search_goes_on_where_other_jobs_take_the_added_nodes(store):
    jobs = [*(job(str(n), 0, queue="bulk") for n in range(100)), job("late", 1, queue="urgent")]
    assert sought(store, jobs, small_site(40), p95_wait=0, partition="urgent").nodes == 101


@pytest.mark.parametrize(
    ("jobs", "site", "why"),
    [
        (AT_ONCE, small_site(scheduler={"limits": [{"per": "user", "jobs": 5}]}), "Without the caps it would be 0 s."),
        ([job("1", 0), job("2", 0, depends_on="1")], small_site(), "Without the jobs' own dependencies"),
        ([job(str(n), 0, queue="side") for n in range(3)], small_site(**TWO_TYPES), "not run on that type, but on m"),
        ([job("1", 0), job("2", 0, queue="gone")], small_site(**TWO_TYPES), "1 job of 2 can never run"),
    ],
)
def test_where_no_number_does_the_answer_says_why(store, jobs, site, why):
    result = sought(store, jobs, site, p95_wait=10)
    assert (result.nodes, result.answer[0].startswith("No number of n keeps")) == (None, True)
    assert why in result.answer[-1]


@pytest.mark.parametrize(
    ("options", "keys", "message"),
    [
        ({"p95_wait": "30"}, {}, "with its unit"),
        ({"partition": "gpu"}, TWO_TYPES, "no job is in the partition gpu; they are in main"),
        ({}, {"trust": {"verdict": "No.", "grade": "poor"}}, "recorded waits of all jobs poorly"),
        ({"partition": "main"}, {**TWO_TYPES, "trust": {"verdict": "No.", "queues": {"main": "poor"}}}, "main poorly"),
        ({}, {"trust": {"verdict": "No.", "unexplained": 1}}, "100% of the waiting"),
    ],
)
def test_what_cannot_be_answered_is_refused(store, options, keys, message):
    with pytest.raises(AnalysisError, match=message):
        sought(store, AT_ONCE, small_site(**keys), **{"p95_wait": 10, **options})


def test_the_command_gives_text_json_and_a_page(store):
    load_jobs(store, *AT_ONCE)
    site = small_site(**TWO_TYPES, trust={"verdict": "Trust <b>it</b>."})
    gridharvest.write_site_file(site, store.folder / "site.yaml")
    question = ["fewest-nodes", "site.yaml", "--type", "n", "--partition", "main", "--p95-wait", "2min"]
    printed = store.cli(*question, "--page", "page.html").stdout
    assert "It takes 10 nodes of n, 8 more than now" in printed
    assert printed.endswith("Verdict: Trust <b>it</b>.\n")
    page = (store.folder / "page.html").read_text(encoding="utf-8")
    assert "It takes 10 nodes" in page
    assert "Trust &lt;b&gt;it&lt;/b&gt;." in page
    result = json.loads(store.cli(*question, "--json").stdout)
    assert (result["nodes"], result["safe_nodes"], result["simulation"]["p95_wait_s"]) == (10, 10, 100)
