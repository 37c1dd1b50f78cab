"""Give each waiting job the reason for which it had not started at some moment of the recorded past."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.causes.at_caps import CapCounts
from gridharvest.analysis.calibration.causes.free_nodes import FreeNodes
from gridharvest.analysis.calibration.causes.moments import Moment
from gridharvest.analysis.calibration.causes.records import Records
from gridharvest.analysis.calibration.history import History
from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.assembly.timeline import build_timeline
from gridharvest.simulator.engine.state import CORES, MEMORY, PERIODIC, SET_CAP, SET_CLOSING, SET_USABLE
from gridharvest.simulator.engine.tables import NONE
from gridharvest.simulator.jobs import Flags, Integers, Jobs
from gridharvest.simulator.model.pools import pools_of
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.policies import built_in

RESOURCES, DEPENDENCIES, DOWNTIME, UNEXPLAINED, FIRST_CAP = range(5)
"""The reasons. That of a cap is `FIRST_CAP` and its place in `Site.caps`."""

_MOST_SINGLE_NODES = 50_000


class Reasons:
    """Holds a site's rules against what really ran. Moments must be asked about in order."""

    def __init__(self, real: History, site: Site, records: Records) -> None:
        by_node = len(records.host.categories) > 0 and sum(nodes.count for nodes in site.nodes) <= _MOST_SINGLE_NODES
        layout = Layout([site], site, pools_of([site]), by_node and any(nodes.names for nodes in site.nodes))
        entries = Entries(_in_one_partition(real.jobs, site), layout)
        needs = np.column_stack(list(entries.needs.values())).astype(float)
        needs[:, MEMORY] = entries.memory * needs[:, CORES]
        self._caps = CapCounts(entries, needs, site)
        self._nodes = FreeNodes(layout, entries, needs, records)
        self._eligible_s = records.eligible_s
        self._start_s = real.start_s
        rule = built_in(site.scheduler.policy)
        self._pass_s = site.scheduler.backfill_interval_s if rule and rule.backfill == PERIODIC else 0

        self._origin_s = float(real.jobs.submit_s[0])
        timeline = build_timeline(layout, (self._origin_s, float(self._start_s.max())), [])
        self._events: Iterator[tuple[float, int, int, float]] = zip(
            *(timeline[name].tolist() for name in ("time", "kind", "target", "value")), strict=True
        )
        self._next_event = next(self._events)

    def at(self, moment: Moment, asked: Integers) -> Integers:
        """Return the reason of each of the `asked` jobs, which were waiting then. The first that applies counts."""
        self._advance(moment.at_s)
        cap = self._caps.holding(moment, asked)
        reasons = np.where(cap == NONE, UNEXPLAINED, FIRST_CAP + cap)
        reasons[cap >= self._caps.count] = RESOURCES
        reasons[(moment.at_s < self._eligible_s[asked]) | (cap >= self._caps.first_array)] = DEPENDENCIES
        free_to_go = reasons == UNEXPLAINED
        reasons[free_to_go] = self._on_the_nodes(moment, asked[free_to_go])
        return reasons

    def _on_the_nodes(self, moment: Moment, jobs: Integers) -> Integers:
        """Return the reasons of jobs that were eligible and at no cap."""
        nodes = self._nodes
        had_room = nodes.fit_now(moment, jobs)
        # Of a job that the site could never run, the model knows nothing.
        is_short = ~had_room
        is_short[is_short] = nodes.fit_at_all(jobs[is_short])
        reasons = np.where(is_short, DOWNTIME, UNEXPLAINED)
        is_short[is_short] = nodes.fit_in_service(moment, jobs[is_short])
        reasons[is_short] = RESOURCES
        reasons[had_room] = np.where(self._is_behind(moment, jobs[had_room], jobs[is_short]), RESOURCES, UNEXPLAINED)
        return reasons

    def _is_behind(self, moment: Moment, jobs: Integers, short: Integers) -> Flags:
        """Return which jobs let one that was `short` of nodes go first, or waited for a pass to overtake it."""
        start_s = self._start_s[jobs, None]
        gives_way = (self._start_s[short] <= start_s) | (start_s <= moment.at_s + self._pass_s)
        return np.asarray((gives_way & self._nodes.share_nodes(jobs, short)).any(axis=1))

    def _advance(self, at_s: float) -> None:
        """Apply the changes of caps, capacity and downtime up to this instant."""
        while self._next_event[0] <= at_s - self._origin_s:
            _, kind, target, value = self._next_event
            if kind == SET_CAP:
                self._caps.switch(target, in_force=value > 0)
            elif kind == SET_CLOSING:
                self._nodes.deadline_s[target] = self._origin_s + value
            elif kind == SET_USABLE:
                self._nodes.usable_cores = value
            self._next_event = next(self._events)


def _in_one_partition(jobs: Jobs, site: Site) -> Jobs:
    """Return the jobs with the first of their partitions. Schedulers record the one in which a job ran."""
    if not site.partitions:
        return jobs
    firsts = {queue: str(queue).partition(",")[0] for queue in jobs.queue.categories}
    return replace(jobs, queue=pd.Categorical(jobs.queue.map(firsts, na_action="ignore")))
