import json

import pytest

from gridharvest.analysis.performance.findings.summary import perf_findings
from gridharvest.analysis.performance.speeds import perf
from tests.support.shared import shared


def test_lhcb_jobs_rank_cpu_models_much_as_db12_does(store):
    store.load(shared("data/dirac/lhcb-db12-2021-09.json.gz"))
    with store.connect() as connection:
        speeds = perf(connection)
        scores = connection.sql(
            "SELECT cpu_model, avg(db12) AS mean, median(db12) AS median FROM jobs GROUP BY ALL"
        ).df()
    both = speeds.table.query("jobs >= 5").merge(scores)
    assert speeds.time_basis == "cpu"
    assert len(both) >= 15
    assert both["speed"].corr(both["mean"], method="spearman") > 0.85
    assert both["speed"].corr(both["median"], method="spearman") > 0.85


def test_panda_sites_are_compared_per_event_and_only_within_their_tasks(store):
    store.load(shared("data/panda/task-14287024.csv"), shared("data/panda/task-14773217.csv"))
    with store.connect() as connection:
        table = perf(connection, by="site", reference="DESY-HH_UCORE").table.set_index("site")
    # Their median jobs take 70 and 98 CPU seconds for the same events.
    assert table.loc["BNL_PROD", "speed"] == pytest.approx(98 / 70, rel=0.1)
    assert table["group"].value_counts().to_dict() == {1: 9, 2: 2}


def test_a_slurm_log_of_unrelated_jobs_raises_no_false_alarm(store):
    store.load(shared("data/slurm/pozidriv.log.gz"))
    with store.connect() as connection:
        found = perf_findings(connection)
    assert found.slow_nodes.empty
    assert found.speed_changes.empty


def test_the_published_hs23_table_is_read_as_it_is(store):
    store.load(shared("data/dirac/lhcb-db12-2021-09.json.gz"))
    rows = json.loads(store.cli("perf", "--scores", shared("data/benchmarks/hs23-scores.csv"), "--json").stdout)
    scores = {row["cpu_model"]: row["score"] for row in rows if row["benchmark"] == "hs23"}
    assert len(scores) >= 8
    assert scores["AMD EPYC 7302"] > scores["Intel Xeon E5-2650 v4"]
