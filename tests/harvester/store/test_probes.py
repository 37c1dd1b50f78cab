import json

import pytest

import gridharvest
from tests.adapters.probe.samples import record
from tests.adapters.slurm.samples import PARSABLE
from tests.support.store import assert_has


@pytest.mark.parametrize("files", [(PARSABLE, record()), (record(), PARSABLE)], ids=["job first", "probe first"])
def test_a_record_joins_its_job(store, files):
    for content in files:
        store.load_text(content)
    assert len(store.jobs()) == 2
    job = store.job("1")
    assert_has(job, backend="slurm", counted=True, wall_s=3600, cpu_s=6600, cpu_model="AMD EPYC 7452")
    assert_has(job, max_rss_bytes=3 * 2**30, net_rx_bytes=5000, net_tx_bytes=700)
    assert json.loads(job["extra"]) == {"net_scope": "job"}
    assert store.job("2")["net_rx_bytes"] is None


def test_several_commands_of_one_job_add_up_and_any_layers_id_serves(store):
    store.load_text(PARSABLE)
    store.load_text(record())
    store.load_text(record(ids={"slurm": "1", "dirac": "900"}, started_at=1740824000, net_scope="host"))
    job = store.job("1")
    assert (job["net_rx_bytes"], job["max_rss_bytes"], len(store.jobs())) == (10_000, 3 * 2**30, 2)
    assert json.loads(job["extra"]) == {"net_scope": "host"}


@pytest.mark.parametrize("elsewhere", [{"host": "other"}, {"started_at": 1750000000}])
def test_the_same_id_elsewhere_stands_alone(store, elsewhere):
    store.load_text(PARSABLE)
    store.load_text(record(**elsewhere))
    assert store.rows("SELECT backend, net_rx_bytes FROM jobs WHERE job_id = '1' AND counted ORDER BY 1") == [
        {"backend": "probe", "net_rx_bytes": 5000},
        {"backend": "slurm", "net_rx_bytes": None},
    ]


@pytest.mark.parametrize("scope", ["job", "host"])
def test_a_whole_host_s_traffic_is_marked_wherever_it_shows(store, scope):
    store.load_text("".join(record(ids={"slurm": str(n)}, net_scope=scope) for n in range(5)))
    with store.connect() as connection:
        results = gridharvest.profile(connection), gridharvest.plan(connection, jobs=10)
    assert ["upper bounds" in " ".join(result.notes) for result in results] == [scope == "host"] * 2
