import json

import pytest

import gridharvest
from tests.adapters.probe.samples import record
from tests.adapters.slurm.samples import PARSABLE
from tests.support.job_tables import load_jobs
from tests.support.store import assert_has

pytestmark = pytest.mark.long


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
    store.load_text(record(wall_s=600))
    store.load_text(record(ids={"slurm": "1", "dirac": "900"}, started_at=1740824000, net_scope="host"))
    job = store.job("1")
    assert (job["net_rx_bytes"], job["max_rss_bytes"], len(store.jobs())) == (10_000, 3 * 2**30, 2)
    assert json.loads(job["extra"]) == {"net_scope": "host"}


def test_the_probe_s_label_and_work_go_to_the_job_but_its_program_s_name_does_not(store):
    store.load_text(PARSABLE)
    store.load_text(record(program="other"))
    named = store.job("1")["workload"]
    store.load_text(record(started_at=1740823300, workload="mc", work_units=500))
    assert named != "other"
    assert_has(store.job("1"), workload="mc", work_units=500)


@pytest.mark.parametrize(("probed", "peak"), [(4, 12 * 2**30), (3, None)])
def test_the_peaks_of_tasks_add_up_if_all_were_probed(store, probed, peak):
    store.load_text("".join(record(pid=pid, tasks=4) for pid in range(probed)))
    assert [job["max_rss_bytes"] for job in store.jobs()] == [None] * probed
    load_jobs(store, {"job_id": ["1"], "cores": 4})
    assert_has(store.job(), max_rss_bytes=peak, net_rx_bytes=5000 * probed)


@pytest.mark.parametrize(("job", "probe"), [({"nodes": 2}, {}), ({}, {"handed_off": True})])
def test_a_probe_that_saw_part_of_a_job_gives_it_no_peak(store, job, probe):
    load_jobs(store, {"job_id": ["1"], "cores": 4} | job)
    store.load_text(record(**probe))
    assert store.job()["max_rss_bytes"] is None


def test_commands_that_run_side_by_side_in_one_job_are_each_kept_once(store):
    store.load_text(PARSABLE)
    for _ in range(2):
        store.load_text(record() + record(pid=78, started_at=1740823262.504))
    assert_has(store.job("1"), max_rss_bytes=6 * 2**30, net_rx_bytes=10_000)


def test_an_old_probe_s_loopback_traffic_is_dropped(store):
    store.load_text(record(net_scope="host", net_rx_bytes=10**6, net_tx_bytes=10**6))
    assert_has(store.job(), net_rx_bytes=0, net_tx_bytes=0)


@pytest.mark.parametrize("elsewhere", [{"host": "other"}, {"started_at": 1750000000}])
def test_the_same_id_elsewhere_stands_alone(store, elsewhere):
    store.load_text(PARSABLE)
    store.load_text(record(**elsewhere))
    assert store.rows("SELECT backend, net_rx_bytes FROM jobs WHERE job_id = '1' AND counted ORDER BY 1") == [
        {"backend": "probe", "net_rx_bytes": 5000},
        {"backend": "slurm", "net_rx_bytes": None},
    ]


@pytest.mark.parametrize("scope", ["job", "host"])
def test_a_whole_host_s_traffic_is_not_given_as_the_jobs_own(store, scope):
    store.load_text("".join(record(ids={"slurm": str(n)}, net_scope=scope) for n in range(5)))
    with store.connect() as connection:
        results = gridharvest.profile(connection), gridharvest.plan(connection, jobs=10)
    assert ["whole host's" in " ".join(result.notes) for result in results] == [scope == "host"] * 2
    assert results[0].table["net_rx_bytes_p50"].isna().all() == (scope == "host")
    assert results[1].network_bytes == (None if scope == "host" else pytest.approx(57_000))
