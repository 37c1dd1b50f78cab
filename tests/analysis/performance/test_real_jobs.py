from gridharvest.analysis.performance.speeds import perf
from tests.support.shared import shared


def test_lhcb_jobs_rank_cpu_models_much_as_db12_does(store):
    store.load(shared("data/dirac/lhcb-db12-2021-09.json.gz"))
    with store.connect() as connection:
        speeds = perf(connection)
        scores = connection.sql("SELECT cpu_model, avg(db12) AS db12 FROM jobs GROUP BY ALL").df()
    both = speeds.table.query("jobs >= 5").merge(scores)
    assert speeds.time_basis == "cpu"
    assert len(both) >= 15
    assert both["speed"].corr(both["db12"], method="spearman") > 0.85
