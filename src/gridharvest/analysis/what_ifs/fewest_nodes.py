"""The fewest nodes of one type that keep the 95th-percentile wait within a bound."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.presenting.readable import counted, duration
from gridharvest.analysis.simulation.cases import AnyPolicy, Case, Progress
from gridharvest.analysis.simulation.changes import Changes, Settings, node_type_named
from gridharvest.analysis.simulation.differences import rerun_count
from gridharvest.analysis.simulation.inputs import Generate, SiteOrFile, as_site, as_work, jobs_for_cases
from gridharvest.analysis.simulation.refusals import check_what_if, refused
from gridharvest.analysis.simulation.results import Simulation
from gridharvest.analysis.simulation.simulate import before_and_after
from gridharvest.analysis.what_ifs.node_counts import NodeCounts
from gridharvest.analysis.what_ifs.obstacles import why_nodes_do_not_help
from gridharvest.common.access import store_of
from gridharvest.common.durations import seconds_in
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.site import Site

# A schedule can get worse with one more node, so a search by halves may stop just above a number that would do.
_LOOK_BELOW = 3


@dataclass(frozen=True)
class FewestNodes:
    """The results of `fewest_nodes`."""

    node_type: str
    partition: str | None
    p95_wait_s: float
    """The bound."""
    nodes_now: int
    nodes: int | None
    """The fewest nodes of the type that meet the bound, or None if no number does."""
    safe_nodes: int | None
    """The fewest with which the whole interval over the reruns meets it. None if no number does, or with no reruns."""
    answer: list[str]
    """The same in sentences, with the reasons if no number does."""
    tried: pd.DataFrame
    """For each number of `nodes` that was simulated: `p95_wait_s`, `low` and `high` where it was rerun, and the
    site's `unfit_jobs`. The wait is unknown where over 5% of the jobs in question can never run."""
    simulation: Simulation
    """The site with `nodes`, or else with the most that were tried, compared with the site as it is."""

    def document(self) -> dict[str, Any]:
        """Return what `fewest-nodes --json` prints."""
        return {**vars(self), "tried": as_records(self.tried), "simulation": self.simulation.document()}


def fewest_nodes(
    connection: duckdb.DuckDBPyConnection | None,
    site: SiteOrFile,
    selection: Selectable = Selection(),
    *,
    node_type: str | None = None,
    p95_wait: float | str,
    partition: str | None = None,
    policy: AnyPolicy = None,
    add: Mapping[str, int] | None = None,
    retire: Mapping[str, int] | None = None,
    settings: Settings | None = None,
    load: float = 1,
    seed: int = 1,
    reruns: int | None = None,
    force: bool = False,
    generate: Generate | float | None = None,
    progress: Progress | None = None,
    **filters: Any,
) -> FewestNodes:
    """Return the fewest nodes of `node_type` with which 95% of the jobs of `partition`, or of all, start in time.

    `p95_wait` is in seconds, or text such as "2h". All selected jobs are simulated, whatever their partition. A number
    does not count if it leaves more jobs unable to run than the site does now. The type may be left out where the
    partition or the site has only one. The other arguments are as for `simulate`, and apply to every number tried.
    """
    selection = selected(selection, filters)
    bound_s = _seconds(p95_wait)
    generate, growth = as_work(generate, load, seed)
    as_it_is = as_site(site)
    changed = Changes(add or {}, retire or {}, settings or {}).applied_to(as_it_is, policy)
    nodes = node_type_named(changed, node_type or partition or _only_type(changed))
    cases = [Case([each], policy, growth) for each in (changed, as_it_is)]
    recorded, cases, notes = jobs_for_cases(connection, selection, generate, cases, None)
    after, before = cases
    reruns = rerun_count(reruns, len(recorded.jobs), *cases)
    counts = NodeCounts(recorded, after, nodes, partition, reruns, progress)
    notes += refused(_poorly_modelled(as_it_is, partition), force)
    notes += check_what_if(before, counts.case_with(nodes.count + 1), recorded, force)

    fewest = _fewest(lambda count: counts.p95_wait_s(count) <= bound_s, counts, counts.least, nodes.count)
    safe = None
    if fewest is not None and reruns:
        safe = _fewest(lambda count: counts.interval_s(count)[1] <= bound_s, counts, fewest, fewest)
    answer = _answer(counts, bound_s, fewest, safe)
    shown = counts.case_with(counts.most_tried if fewest is None else fewest)
    simulation = before_and_after(recorded, before, shown, reruns, progress)
    simulation = replace(
        simulation,
        notes=notes + simulation.notes,
        synthetic=simulation.synthetic or bool(generate),
        store=store_of(connection),
    )
    return FewestNodes(nodes.name, partition, bound_s, nodes.count, fewest, safe, answer, counts.table(), simulation)


def _only_type(site: Site) -> str:
    if len(site.nodes) > 1:
        raise AnalysisError(f"name the type of node with --type: {', '.join(nodes.name for nodes in site.nodes)}")
    return site.nodes[0].name


def _seconds(bound: float | str) -> float:
    seconds = seconds_in(bound) if isinstance(bound, str) else bound
    if seconds is None or not 0 <= seconds < np.inf:
        raise AnalysisError(f"the bound on the wait is a length of time with its unit, such as 30min, not {bound!r}")
    return float(seconds)


def _poorly_modelled(site: Site, partition: str | None) -> list[str]:
    """Return a sentence if the verdict says that the waits in question are far off. A bound needs them to be right."""
    if not site.trust or (site.trust.queues.get(partition) if partition else site.trust.grade) != "poor":
        return []
    return [
        f"The site file gives the recorded waits of {partition or 'all jobs'} poorly, so it cannot tell what meets "
        "a bound. Store the site's rules with `import-rules` or `harvest`, and calibrate again."
    ]


def _fewest(is_enough: Callable[[int], bool], counts: NodeCounts, least: int, first: int) -> int | None:
    """Return the fewest nodes from `least` on that are enough, or None. The search goes up from `first`, then back."""
    too_few = least - 1
    enough = max(first, least)
    step = max(enough // 4, 1)
    while not is_enough(enough):
        if counts.is_plenty(enough, too_few):
            return None
        too_few = enough
        enough = min(enough + step, counts.most)
        step *= 2
    while enough - too_few > 1:
        middle = (enough + too_few) // 2
        if is_enough(middle):
            enough = middle
        else:
            too_few = middle
    while fewer := [count for count in range(max(enough - _LOOK_BELOW, least), enough) if is_enough(count)]:
        enough = fewer[0]
    return enough


def _answer(counts: NodeCounts, bound_s: float, fewest: int | None, safe: int | None) -> list[str]:
    name = counts.nodes.name
    aim = f"the 95th-percentile wait of {counts.partition or 'all jobs'} within {duration(bound_s)}"
    if fewest is None:
        return [f"No number of {name} keeps {aim}.", *why_nodes_do_not_help(counts, bound_s)]
    more = fewest - counts.nodes.count
    beside = f"{abs(more):,} {'more' if more > 0 else 'fewer'} than now" if more else "as many as now"
    sentences = [f"It takes {counted(fewest, 'node')} of {name}, {beside}, to keep {aim}."]
    waits = f"The wait is then {duration(counts.p95_wait_s(fewest))}"
    if fewest > counts.least:
        fewer_s = counts.p95_wait_s(fewest - 1)
        waits += "; with one fewer, " + (f"it is {duration(fewer_s)}" if fewer_s < np.inf else "some jobs never run")
    sentences.append(f"{waits}.")
    if safe == fewest:
        sentences.append("That holds over the whole interval of the reruns.")
    elif counts.reruns:
        remedy = "no number rules that out" if safe is None else f"to be safe from chance, it takes {safe:,}"
        sentences.append(f"In reruns it may reach {duration(counts.interval_s(fewest)[1])}; {remedy}.")
    return sentences
