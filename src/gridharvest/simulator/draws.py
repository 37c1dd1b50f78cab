"""What nodes and jobs draw at the site's meter. Scheduling under a cap and all metering go by these figures."""

from typing import NamedTuple

import numpy as np

from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.power import Transition
from gridharvest.simulator.model.site import NodeType, Site


class NodeDraw(NamedTuple):
    """The watts of one node, with its idle GPUs and its part of the cooling."""

    idle_w: float
    core_w: float
    """What each core that a job holds adds, at a load of 1."""
    gpu_w: float
    """What each GPU that a job holds adds, at a load of 1."""
    saving_idle_w: float
    saving_core_w: float
    saving_gpu_w: float
    off_w: float
    switching_w: float
    """The draw with no job while the node changes to or from saving."""
    booting_w: float
    shutting_down_w: float


class JobLoads(NamedTuple):
    """Factors on `core_w` and `gpu_w`, by job."""

    cores: Floats
    gpus: Floats


def node_draw(site: Site, nodes: NodeType) -> NodeDraw:
    """Return what one node of this type draws, which is NaN throughout if the type has no power figures.

    A type with no saving state draws the same in it as normally.
    """
    power = nodes.power
    if power is None:
        return NodeDraw(*[np.nan] * len(NodeDraw._fields))

    def during(step: Transition | None) -> float:
        return power.idle_w if step is None or step.energy_j is None else step.energy_j / step.time_s

    saving = power.saving or power
    gpu_w = power.gpu_w if nodes.gpus else 0
    at_the_node = NodeDraw(
        idle_w=power.idle_w,
        core_w=(power.busy_w - power.idle_w) / nodes.cores,
        gpu_w=gpu_w,
        saving_idle_w=saving.idle_w,
        saving_core_w=(saving.busy_w - saving.idle_w) / nodes.cores,
        saving_gpu_w=saving.gpu_w if nodes.gpus and saving.gpu_w is not None else gpu_w,
        off_w=power.off_w,
        switching_w=during(power.saving.switch if power.saving else None),
        booting_w=during(power.boot),
        shutting_down_w=during(power.shutdown),
    )
    return NodeDraw(*(watts * site.pue for watts in at_the_node))


def expected_loads(jobs: Jobs, site: Site) -> JobLoads:
    """Return the loads that a scheduler can foresee: the site's figures for each job's workload."""
    other = site.other_load
    if not site.loads:
        return JobLoads(np.broadcast_to(float(other.cores), len(jobs)), np.broadcast_to(float(other.gpus), len(jobs)))
    # The last one is for jobs with no workload, whose code is -1.
    loads = [*(site.loads.get(name, other) for name in jobs.workload.categories), other]
    cores, gpus = np.array([(load.cores, load.gpus) for load in loads], float).T
    return JobLoads(cores[jobs.workload.codes], gpus[jobs.workload.codes])


def actual_loads(jobs: Jobs, site: Site) -> JobLoads:
    """Return the loads that are metered: a job's own `load` where it has one, and else the expected ones."""
    expected = expected_loads(jobs, site)
    unknown = np.isnan(jobs.load)
    if unknown.all():
        return expected
    return JobLoads(*(np.where(unknown, loads, jobs.load) for loads in expected))
