"""The part of a shortfall that no schedule can avoid.

A job that is too big for the cut even with the site to itself, and longer than every gap between windows, must spend
some least time inside them. Jobs that run together miss the cut by no less than they would apart, so these add up.
"""

import numpy as np

from gridharvest.simulator.demand_response.calendar import Calendar, Occurrence
from gridharvest.simulator.demand_response.caps import Means, most_done_to
from gridharvest.simulator.draws import NodeDraw, actual_loads, node_draw
from gridharvest.simulator.engine.budget_state import PAUSED, UNTOUCHED
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.pools import pools_of
from gridharvest.simulator.outcome import Outcome


def unavoidable_j(outcome: Outcome, calendar: Calendar, span: tuple[float, float]) -> float:
    """Return energy by which any schedule misses the cut, if it runs the same jobs within the span.

    The span is on the calendar's clock. The true least may be higher: queueing and GPUs' draw are left out.
    """
    occurrences = [each for each in calendar.occurrences if each.end > span[0] and each.start < span[1]]
    if not occurrences or not len(calendar.spans):
        return 0.0
    spans = calendar.spans.clip(*span)
    gaps = np.diff([span[0], *spans.ravel(), span[1]])[::2]
    jobs = outcome.jobs
    speeds = np.where(np.isnan(jobs.speed), outcome.sites[0].unknown_cpu_speed, jobs.speed)
    shortest_s = jobs.run_s * speeds / max(nodes.speed for _, nodes in outcome.pools)
    must_run = (outcome.pool >= 0) & ~outcome.killed & ~outcome.already_running
    long = np.flatnonzero(must_run & (shortest_s > gaps.max()) & (shortest_s <= span[1] - span[0]))

    alone = _Alone(outcome, calendar, long)
    unlike = {(each.cap_w, each.means, bytes(each.affected), bytes(each.stopped)): each for each in occurrences}
    idle_w, job_w = zip(*map(alone.excess_w, unlike.values()), strict=True)
    least_job_w = np.min(job_w, axis=0)
    too_big = np.flatnonzero(least_job_w > 0)
    inside_s = [_least_time_inside(spans, span, length) for length in shortest_s[long[too_big]]]
    return float(min(idle_w) * np.diff(spans).sum() + least_job_w[too_big] @ np.array(inside_s))


def _least_time_inside(spans: Floats, period: tuple[float, float], length_s: float) -> float:
    """Return the least time that an unbroken run of this length within the period spends in the spans."""
    edges = spans.ravel()
    so_far = np.append(0, np.cumsum(np.diff(edges) * (np.arange(len(edges) - 1) % 2 == 0)))
    # A run that begins anywhere else can be moved to one of these times at no loss.
    starts = np.minimum([period[0], *spans[:, 1], period[1]], period[1] - length_s)
    return float((np.interp(starts + length_s, edges, so_far) - np.interp(starts, edges, so_far)).min())


class _Alone:
    """Some jobs of a run, each with the site to itself, on the nodes that suit the cut best."""

    def __init__(self, outcome: Outcome, calendar: Calendar, which: np.ndarray) -> None:
        jobs = outcome.jobs.take(which)
        types = pools_of(outcome.sites)
        self._counts, self._node_cores = np.array([(nodes.count, nodes.cores) for _, nodes in types]).T
        self._draw = NodeDraw(*np.array([node_draw(outcome.sites[site], nodes) for site, nodes in types]).T)
        self._cores = jobs.cores
        self._loads = np.array([actual_loads(jobs, outcome.sites[site]).cores for site, _ in types]).T
        """By job and type."""
        self._most_done = most_done_to(jobs, calendar.scenario)
        self._slowable = calendar.slowable(jobs)

    def excess_w(self, occurrence: Occurrence) -> tuple[float, Floats]:
        """Return the watts by which the idle site misses this cut, and those that each job adds to that."""
        if occurrence.means and occurrence.cap_w is not None:
            return self._above_cap_w(occurrence.cap_w, occurrence.means)
        # A fixed set of nodes is sized for every core busy, so to keep some on need not break its cap.
        return 0.0, self._kept_w(occurrence) * (occurrence.cap_w is None)

    def _above_cap_w(self, cap_w: float, means: Means) -> tuple[float, Floats]:
        draw = self._draw
        saving_idle_w = np.where(means.saves, np.minimum(draw.saving_idle_w, draw.idle_w), draw.idle_w)
        rest_w = np.where(means.stops, np.minimum(draw.off_w, saving_idle_w), saving_idle_w)
        room_w = cap_w - float(self._counts * means.in_service @ rest_w)
        normal_w = (draw.idle_w - rest_w) / self._node_cores + self._loads * draw.core_w
        slowed_w = (saving_idle_w - rest_w) / self._node_cores + self._loads * draw.saving_core_w
        may_slow = (self._most_done != UNTOUCHED)[:, None] & np.array(means.saves)
        job_w = self._cores * np.where(may_slow, np.minimum(slowed_w, normal_w), normal_w).min(axis=1)
        return max(-room_w, 0), np.maximum(job_w - max(room_w, 0), 0) * (self._most_done < PAUSED)

    def _kept_w(self, occurrence: Occurrence) -> Floats:
        """Return what each job draws on nodes that it keeps from falling back, above their planned draw."""
        draw = self._draw
        stopped = occurrence.stopped @ self._node_cores
        saving = occurrence.affected @ self._node_cores - stopped
        on_saving = np.maximum(self._cores - (self._counts @ self._node_cores - stopped - saving), 0)
        on_stopped = np.maximum(on_saving - saving, 0)
        stopped_w = (draw.idle_w - draw.off_w) / self._node_cores + self._loads * draw.core_w
        saving_w = (draw.idle_w - draw.saving_idle_w) / self._node_cores
        saving_w = np.minimum(saving_w + self._loads * (draw.core_w - draw.saving_core_w), stopped_w)
        watts: Floats = on_stopped * stopped_w.min(axis=1)
        watts += (on_saving - on_stopped) * saving_w.min(axis=1).clip(0) * ~self._slowable
        return watts
