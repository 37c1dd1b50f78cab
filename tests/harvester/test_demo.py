import pytest
import yaml

import gridharvest
from gridharvest.harvester.demo.facilities import FACILITIES, TRUE_SPEEDS
from tests.support.store import Store, run_cli

pytestmark = pytest.mark.long


def test_the_planted_speeds_are_found_where_plain_means_fail(demo):
    store, result = demo
    assert [row["cpu_model"] for row in result["speeds"]] == list(reversed(TRUE_SPEEDS))
    assert [row["speed"] for row in result["speeds"]] == pytest.approx(
        [row["true_speed"] for row in result["speeds"]], rel=0.04
    )
    by_plain_mean = store.rows("SELECT cpu_model FROM jobs WHERE counted GROUP BY 1 ORDER BY avg(wall_s) DESC")
    assert [row["cpu_model"] for row in by_plain_mean] != list(TRUE_SPEEDS)


def test_every_log_is_read_whole_and_labelled(demo):
    store, _ = demo
    assert store.rows("FROM rejects") == []
    assert store.value("SELECT count(DISTINCT workload) FROM jobs WHERE counted") == 3
    assert store.value("SELECT bool_and(site LIKE 'synthetic-%' AND cpu_model IS NOT NULL) FROM jobs WHERE counted")
    assert store.value("SELECT count(DISTINCT backend) FROM jobs") == 6
    assert "synthetic" in (store.folder / "report.html").read_text(encoding="utf-8")


def test_each_site_file_has_the_facilitys_nodes(demo):
    store, _ = demo
    for facility in FACILITIES:
        site = yaml.safe_load((store.folder / "sites" / f"{facility.site}.yaml").read_text())
        found = sorted((nodes["count"], nodes["cores"]) for nodes in site["nodes"])
        assert found == sorted((nodes.count, nodes.cores) for nodes in facility.nodes)


def test_the_gpu_centre_s_rules_give_its_waits(demo):
    store, result = demo
    centre = Store(store.folder / "gpu-centre")
    real = centre.rows("SELECT avg(wait_s) AS wait_s FROM jobs GROUP BY queue ORDER BY queue")
    with centre.connect() as connection:
        simulated = gridharvest.simulate(connection, centre.folder / "centre.yaml")
    by_partition = simulated.jobs.groupby("partition")["wait_s"].mean()
    assert by_partition.tolist() == pytest.approx([row["wait_s"] for row in real], rel=0.1)
    assert result["purchase"][1].startswith("In gpu, the mean wait falls")
    assert "Synthetic data" in (centre.folder / "what-if.html").read_text(encoding="utf-8")


def test_a_real_store_is_never_overwritten(store):
    store.load_text("job_id,wall_s\n1,5\n")
    result = run_cli("demo", "--out", store.folder)
    assert (result.returncode, "not the demo's" in result.stderr, len(store.jobs())) == (1, True, 1)


def test_work_generated_for_the_gpu_centre_fills_its_gpus_as_its_own_jobs_do(demo):
    centre = Store(demo[0].folder / "gpu-centre")
    with centre.connect() as connection:
        replayed = gridharvest.simulate(connection, centre.folder / "centre.yaml").summary
    generated = gridharvest.simulate(None, centre.folder / "centre.yaml", generate=112).summary
    assert generated.utilization_of_gpus == pytest.approx(replayed.utilization_of_gpus, rel=0.1)
