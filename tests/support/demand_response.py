"""Sites and scenarios whose results can be worked out on paper."""

from gridharvest.analysis.demand_response.comparison import compare
from gridharvest.simulator.model.scenario import DemandResponse
from tests.support.sites import jobs_of, site_of

POWER = {"off_w": 5, "idle_w": 100, "busy_w": 300, "saving": {"speed": 0.5, "idle_w": 60, "busy_w": 150}}


def nodes_of(count, cores=1, **keys):
    return {"count": count, "cores": cores, "power": POWER, **keys}


def window(start, end, method, **depth):
    return {"start": start, "end": end, "method": method, **(depth or {"share": 1})}


def compared(nodes, windows, *rows, scenario=None, policy=None, weights=None, **columns):
    """`nodes` is a number of one-core nodes or a list of node types. Each row is submit, run, cores."""
    site = site_of(*([nodes_of(nodes)] if isinstance(nodes, int) else nodes), weights=weights or {})
    return compare(jobs_of(*rows, **columns), [site], DemandResponse(windows=windows, **(scenario or {})), policy)
