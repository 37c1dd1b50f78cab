"""Tell whether a waiting job had room on the nodes, going by the jobs that really ran."""

from functools import cache

import numpy as np

from gridharvest.analysis.calibration.causes.moments import Moment, members_of, sums_by
from gridharvest.analysis.calibration.causes.records import Records
from gridharvest.simulator.assembly.alike import alike
from gridharvest.simulator.assembly.entries import NOWHERE, Entries
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.engine.state import CORES, MEMORY
from gridharvest.simulator.engine.tables import NONE, lists_of
from gridharvest.simulator.jobs import Flags, Floats, Integers


class FreeNodes:
    """A site's nodes in the pools of its `Layout`.

    A job whose hosts the site has is spread evenly over them. Any other counts against the sums of all that it may use.
    """

    def __init__(self, layout: Layout, entries: Entries, needs: Floats, records: Records) -> None:
        """`needs` has a row for each of the entries, and begins with a column for each of the layout's resources."""
        self._layout = layout
        self._entries = entries
        self._needs = needs[:, : len(layout.resources)]
        self._capacity = layout.capacity[layout.kind_of_pool].astype(float)
        kind_is_whole = np.array([nodes.placement == "whole" for _, nodes in layout.kinds])
        self._is_whole = kind_is_whole[layout.kind_of_pool]
        self._taken = self._rounded_to_whole_nodes(kind_is_whole)
        # Such a job runs where others may not.
        self._has_reservation = entries.reservation != NONE
        self._host_starts, self._hosts = _nodes_by_job(layout, records, len(entries))

        # The sets of zones that jobs may use, and then all zones.
        self._choices = np.vstack([entries.allowed_zones, np.ones(len(layout.kind_of_zone), bool)])
        counts = self._choices.astype(np.float32)
        self._inner, self._outer = np.nonzero(counts @ (1 - counts).T == 0)
        self._share_nodes = counts @ counts.T > 0

        self._closed_from = np.array([closing.known_from for closing in layout.closings])
        self._closed_until = np.array([closing.end for closing in layout.closings])
        self._pools_of = cache(lambda closing: layout.pools_in(layout.closings[closing].nodes))
        self.deadline_s = np.full(len(layout.groups), np.inf)
        """By group, when jobs must have ended."""
        self.usable_cores = np.inf

    def share_nodes(self, jobs: Integers, others: Integers) -> Flags:
        """Return by job and other job whether there is a node that both may use."""
        choice = self._entries.choice
        shared: Flags = self._share_nodes[np.ix_(choice[jobs], choice[others])]
        return shared

    def fit_at_all(self, jobs: Integers) -> Flags:
        """Return which jobs would have room if all nodes were idle and in service."""
        return self._fit(jobs, self._capacity, np.full(len(self._capacity), np.inf))

    def fit_in_service(self, moment: Moment, jobs: Integers) -> Flags:
        """Return which jobs would have had room if the nodes that were in service had been idle."""
        open_for_s = self._open_for_s(moment.at_s)
        return (
            self._fit(jobs, self._capacity, open_for_s) if np.isfinite(open_for_s).any() else np.ones(len(jobs), bool)
        )

    def fit_now(self, moment: Moment, jobs: Integers) -> Flags:
        """Return which jobs had room beside those that were running."""
        free = self._free(moment.running)
        open_for_s = self._open_for_s(moment.at_s)
        room = self._room(moment.running, free * (open_for_s > 0)[:, None])[self._entries.choice[jobs]]
        busy = self._needs[moment.running, CORES].sum()
        is_usable = (busy == 0) | (busy + self._needs[jobs, CORES] <= self.usable_cores)
        fits: Flags = is_usable & ((self._taken[jobs] <= room).all(axis=1) | self._has_reservation[jobs])
        fits[fits] = self._fit(jobs[fits], free, open_for_s)
        return fits

    def _rounded_to_whole_nodes(self, kind_is_whole: Flags) -> Floats:
        """Return the needs, with at least the cores that a job keeps from others if it takes whole nodes."""
        allowed = self._entries.allowed_kinds
        smallest = np.where(allowed, self._layout.capacity[:, CORES], np.inf).min(axis=1)
        largest = np.where(allowed, self._layout.capacity[:, CORES], 1).max(axis=1)
        choice = self._entries.choice
        is_alone = ~(allowed & ~kind_is_whole).any(axis=1)[choice] | self._entries.asked.whole_nodes
        taken = self._needs.copy()
        nodes = np.maximum(np.ceil(taken[:, CORES] / largest[choice]), self._entries.nodes)
        taken[:, CORES] = np.maximum(
            taken[:, CORES], nodes * np.where(is_alone & (choice != NOWHERE), smallest[choice], 0)
        )
        return taken

    def _open_for_s(self, at_s: float) -> Floats:
        """Return by pool the longest time limit with which a job may start."""
        deadline_s: Floats = self.deadline_s[self._layout.group_of_pool]
        for closing in np.flatnonzero((self._closed_from <= at_s) & (at_s < self._closed_until)).tolist():
            pools = self._pools_of(closing)
            deadline_s[pools] = np.minimum(deadline_s[pools], self._layout.closings[closing].start)
        return deadline_s - at_s

    def _free(self, running: Integers) -> Floats:
        """Return by pool what one node has left beside the running jobs whose hosts are known."""
        place, member = members_of(self._host_starts, running)
        node = self._hosts[member]
        each = self._needs[running[place]] / np.bincount(place)[place, None]
        used = sums_by(node, each, len(self._capacity))
        free: Floats = np.maximum(self._capacity - used.round(), 0)
        free[self._is_whole & (used[:, CORES] > 0)] = 0
        free[node[self._entries.asked.whole_nodes[running[place]]]] = 0
        return free

    def _room(self, running: Integers, free: Floats) -> Floats:
        """Return by choice the most that can be left there, wherever the jobs with unknown hosts were."""
        layout = self._layout
        by_zone = sums_by(layout.zone_of_pool, free * layout.pool_sizes[:, None], len(layout.kind_of_zone))
        left = self._choices @ by_zone
        loose = running[self._host_starts[running] == self._host_starts[running + 1]]
        loose = loose[~self._has_reservation[loose]]
        taken = sums_by(self._entries.choice[loose], self._taken[loose], len(self._choices))
        taken[NOWHERE] = 0
        # What may run only within a set of nodes comes out of that set, and no part has more left than the whole.
        left -= sums_by(self._outer, taken[self._inner], len(left))
        room: Floats = left.copy()
        np.minimum.at(room, self._inner, left[self._outer])
        return room.clip(0)

    def _fit(self, jobs: Integers, free: Floats, open_for_s: Floats) -> Flags:
        """Return which jobs find enough nodes, given by pool what is `free` on each and for how long it is open."""
        layout = self._layout
        entries = self._entries
        pools = np.flatnonzero(free[:, CORES] >= 1)
        if not (len(pools) and len(jobs)):
            return np.zeros(len(jobs), bool)
        traits = [layout.zone_of_pool[pools], open_for_s[pools].clip(-1, 1e15), *free[pools].T]
        like = alike([trait.astype(np.int64) for trait in traits], len(pools))
        sizes = np.bincount(like.numbers, layout.pool_sizes[pools])
        pools = pools[like.samples]

        need = self._needs[jobs]
        nodes = entries.nodes[jobs]
        tasks = need[:, CORES] // np.maximum(entries.task_cores[jobs], 1)
        on_each = need // np.where(nodes > 0, nodes, tasks)[:, None]
        is_open = (entries.limit_s[jobs, None] <= open_for_s[pools]) | self._has_reservation[jobs, None]
        suits = self._choices[np.ix_(entries.choice[jobs], layout.zone_of_pool[pools])] & is_open
        suits &= (on_each[:, None] <= free[pools]).all(axis=2)
        suits &= ~entries.asked.whole_nodes[jobs, None] | (free[pools, CORES] == self._capacity[pools, CORES])
        cores = np.minimum(free[pools, CORES], free[pools, MEMORY] // np.maximum(entries.memory[jobs, None], 1))
        cores = np.where(entries.memory[jobs, None] > 0, cores, free[pools, CORES])
        fits: Flags = (suits @ sizes >= nodes) & ((suits * cores) @ sizes >= need[:, CORES])
        return fits


def _nodes_by_job(layout: Layout, records: Records, count: int) -> tuple[Integers, Integers]:
    """Return each job's nodes as `lists_of` does. It has none unless the layout has all of its hosts one by one."""
    found = [layout.nodes_called([host]) if layout.by_node else [] for host in records.host.categories]
    node = np.array([nodes[0] if len(nodes) == 1 else NONE for nodes in found] + [NONE])[records.host.codes]
    is_known = np.bincount(records.job[node == NONE], minlength=count)[records.job] == 0
    return lists_of(records.job[is_known], node[is_known], count)
