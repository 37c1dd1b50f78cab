"""Site files for sites that state no rules. The Slurm runs are real, and the other logs are made up."""

import numpy as np
import pytest

from gridharvest.analysis.calibration.calibrate import calibrate
from gridharvest.analysis.simulation.simulate import simulate
from gridharvest.simulator.model.node_names import expanded
from tests.support.replays import after, job, load_jobs
from tests.support.shared import shared

pytestmark = pytest.mark.long

DAY_S = 86_400


def observed(store, **filters):
    with store.connect() as connection:
        return calibrate(connection, search=False, **filters)


def hosts_by_partition(site):
    hosts = {nodes.name: expanded(nodes.names) for nodes in site.nodes}
    return {each.name: {host for name in each.nodes or hosts for host in hosts[name]} for each in site.partitions}


def hardware_by_host(site):
    return {host: (nodes.cores, nodes.gpus, nodes.gpu_model) for nodes in site.nodes for host in expanded(nodes.names)}


def mean_wait_s(store, site, queue):
    with store.connect() as connection:
        outcome = simulate(connection, site).outcome
    assert not np.isnan(outcome.wait_s).any()
    return outcome.wait_s[outcome.jobs.queue == queue].mean()


def with_gpu_nodes(site, **times):
    """Return the site with these keys of each GPU node type multiplied."""
    nodes = [
        kind.model_copy(update={key: round(getattr(kind, key) * by) for key, by in times.items()})
        if kind.gpus
        else kind
        for kind in site.nodes
    ]
    return site.model_copy(update={"nodes": nodes})


def test_a_real_slurms_partitions_and_nodes_are_found_and_a_third_gpu_node_shortens_its_queue(store):
    """The expected values are the site's slurm.conf, and the real mean waits of 94 s and, with that node, 25 s."""
    store.load(shared("data/slurm-trials/base/sacct.txt.gz"))
    with store.connect() as connection:
        site = calibrate(connection)
    cpu_nodes = {"c1", "c2", "c3", "c4"}
    assert hosts_by_partition(site) == {
        "cpu": cpu_nodes | {"f1"},
        "bigmem": {"f1"},
        "debug": {"c1"},
        "gpu": {"g1", "g2"},
    }
    assert hardware_by_host(site) == {
        **dict.fromkeys(cpu_nodes, (16, 0, None)),
        "f1": (32, 0, None),
        **dict.fromkeys(["g1", "g2"], (16, 4, "a100")),
    }
    assert not site.scheduler.holds
    assert [span.nodes for span in site.downtime] == [["c2"], ["g2"]], "one was drained, and one reserved"
    before_s, after_s = (mean_wait_s(store, with_gpu_nodes(site, count=times), "gpu") for times in (1, 1.5))
    assert before_s == pytest.approx(94, rel=1 / 3)
    assert after_s / before_s == pytest.approx(25 / 94, abs=0.15)


def test_two_gpu_models_are_kept_apart_and_more_gpus_in_each_node_shorten_their_queue(store):
    store.load(shared("servers/slurm/captures/centre/sacct-centre.txt"))
    with store.connect() as connection:
        site = calibrate(connection)
    assert hosts_by_partition(site) == {"main": {"n1", "n2", "n3", "n4"}, "debug": {"n1", "n2"}, "gpu": {"n5", "n6"}}
    assert hardware_by_host(site) == {
        **dict.fromkeys(["n1", "n2"], (8, 0, None)),
        **dict.fromkeys(["n3", "n4"], (16, 0, None)),
        "n5": (16, 2, "a100"),
        "n6": (16, 2, "v100"),
    }
    assert [span.nodes for span in site.downtime] == [["n2"], ["n1"], ["n1"]], "one was drained, and one reserved"
    assert mean_wait_s(store, with_gpu_nodes(site, gpus=2), "gpu") < mean_wait_s(store, site, "gpu") / 3


def test_a_queue_with_few_jobs_gets_all_hosts_like_those_it_met_and_a_later_one_gets_all(store):
    jobs = [job(f"a{n}", 100 * n, host=f"c{n % 4}", queue="main") for n in range(40)]
    jobs += [job(f"b{n}", 100 * n, host="f1", queue="fat") for n in range(10)]
    load_jobs(store, *jobs, job("r", 5000, host="c2", queue="rare"), job("n", 9000, host="c2", queue="new"))
    main = {"c0", "c1", "c2", "c3"}
    found = hosts_by_partition(observed(store, until=after(8000)))
    assert found == {"main": main, "fat": {"f1"}, "rare": main, "new": main | {"f1"}}


def test_queues_that_all_use_the_same_hosts_make_no_partitions(store):
    load_jobs(store, *(job(str(n), 100 * n, host=f"c{n % 3}", queue=f"q{n % 2}") for n in range(30)))
    assert not observed(store).partitions


@pytest.mark.parametrize(("gap_s", "placement"), [(100, "whole"), (50, "shared")])
def test_nodes_are_whole_if_small_jobs_waited_and_never_shared_one(store, gap_s, placement):
    small = [job(str(n), 0, start=1000 + gap_s * n, host="c1") for n in range(50)]
    load_jobs(store, job("wide", 0, cores=8, host="c1"), *small)
    (nodes,) = observed(store).nodes
    assert (nodes.cores, nodes.placement) == (8, placement)


@pytest.mark.parametrize(("wait_s", "outages"), [(3600, [(after(5 * DAY_S), after(9 * DAY_S), ["c3"])]), (0, [])])
def test_a_host_that_is_idle_for_days_is_out_of_service_only_if_jobs_waited(store, wait_s, outages):
    noon = DAY_S // 2
    days_and_hosts = [(day, host) for day in range(30) for host in range(6) if host != 3 or day not in range(5, 9)]
    jobs = [
        job(f"{day}-{host}", day * DAY_S + noon - wait_s, start=day * DAY_S + noon, host=f"c{host}")
        for day, host in days_and_hosts
    ]
    load_jobs(store, *jobs)
    assert [(span.start, span.end, span.nodes) for span in observed(store).downtime] == outages
    assert not observed(store, until=after(5 * DAY_S)).downtime


def test_gpu_nodes_are_kept_apart_where_no_hosts_are_named(store):
    cpu_jobs = [job(f"c{n}", 0, cores=8, nodes=1, queue="cpu") for n in range(3)]
    gpu_jobs = [job(f"g{n}", 0, start=100 * (n // 2), cores=4, nodes=1, gpus=2, queue="gpu") for n in range(4)]
    load_jobs(store, *cpu_jobs, *gpu_jobs)
    site = observed(store)
    assert [(kind.count, kind.cores, kind.gpus, kind.queues) for kind in site.nodes] == [
        (24, 1, 0, None),
        (2, 4, 2, ["gpu"]),
    ]
    assert [mean_wait_s(store, each, "gpu") for each in (site, with_gpu_nodes(site, count=2))] == [50, 0]


def test_a_log_that_counts_only_nodes_gives_a_site_of_nodes_and_its_jobs_take_whole_ones(store):
    load_jobs(store, *(job(str(n), 0, start=100 * (n // 2), cores=None, nodes=3, queue="all") for n in range(4)))
    site = observed(store)
    assert [(nodes.count, nodes.cores) for nodes in site.nodes] == [(6, 1)]
    site.nodes[0].cores = 128
    assert mean_wait_s(store, site, "all") == 50
    with store.connect() as connection:
        assert any("no core count" in note for note in simulate(connection, site).notes)
