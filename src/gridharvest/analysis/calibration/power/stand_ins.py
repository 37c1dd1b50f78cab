"""Power figures for nodes whose jobs recorded no energy."""

from gridharvest.analysis.presenting.readable import counted, listed, significant
from gridharvest.common.specpower import SpecPower
from gridharvest.simulator.model.power import Power, assumed_power
from gridharvest.simulator.model.site import NodeType, Site

# A round figure for what a data-centre GPU adds under load.
ASSUMED_GPU_W = 250.0
_MOST_NAMED = 8


def stand_in(nodes: NodeType, specpower: SpecPower | None) -> tuple[Power, str]:
    """Return figures for the node type that are marked assumed, and their basis in words."""
    gpu_w = {"gpu_w": ASSUMED_GPU_W} if nodes.gpus else {}
    server = specpower.lookup(nodes.cpu_model, nodes.cores) if specpower else None
    if server is None:
        lacking = "too few jobs record their energy"
        if specpower:
            lacking += f", and the SPECpower table lacks {nodes.cpu_model or 'a CPU model to go by'}"
        return assumed_power(nodes.cores).model_copy(update=gpu_w), f"assumed: {lacking}; put your own figures here"
    power = Power(idle_w=significant(server.idle_w, 4), busy_w=significant(server.busy_w, 4), assumed=True)
    basis = f"assumed: {counted(server.results, 'SPECpower result')}, for a node with {server.chips:.3g} of these CPUs"
    return with_off_w(power).model_copy(update={**gpu_w, "basis": {}}), basis


def looked_up_in_words(site: Site, specpower: SpecPower) -> str:
    """Say how many of a calibrated site's node types took their power from the table, and which it lacks."""
    assumed = [nodes for nodes in site.nodes if nodes.power and nodes.power.assumed]
    if not assumed:
        return "The SPECpower table was not needed: the jobs measured the power of every node type."
    lacking = [nodes for nodes in assumed if not specpower.lookup(nodes.cpu_model)]
    words = f"The SPECpower table gave assumed power figures for {counted(len(assumed) - len(lacking), 'node type')}."
    if lacking:
        models = sorted({nodes.cpu_model or "nodes of unknown CPU model" for nodes in lacking})
        words += f" It has no result for {listed(models, _MOST_NAMED)}."
    return words


def with_off_w(power: Power) -> Power:
    """Return the figures with a stopped node drawing a usual share of a busy one's power."""
    usual = assumed_power(1)
    off_w = significant(min(power.busy_w * usual.off_w / usual.busy_w, power.idle_w), 4)
    return power.model_copy(update={"off_w": off_w, "basis": {"off_w": "assumed", **power.basis}})
