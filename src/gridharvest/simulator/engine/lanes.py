"""The waiting jobs, the limits that hold them back, and the choice of the next one."""

import numpy as np

from gridharvest.simulator import portable
from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.machine import deadline
from gridharvest.simulator.engine.state import FOREVER, Queue, Row, Table

_exp2 = compiled(portable.exp2)


@compiled
def set_waiting(queue: Queue, jobs: Table, job: Row, waits: bool) -> None:
    """Put a job into its lane, or take it out."""
    lane, this, limits = queue.lanes[job.lane], queue.round[0], queue.limits
    for index in range(lane.charges, lane.charges_end):
        queue.counters[queue.charges[index]].waiting += 1 if waits else -1
    shortest, place = job.limit if waits else np.inf, lane.width + job.place
    while place and limits[lane.tree + place] != shortest:
        limits[lane.tree + place] = shortest
        shortest = min(shortest, limits[lane.tree + (place ^ 1)])
        place >>= 1
    was_empty, lane.shortest = lane.shortest == np.inf, limits[lane.tree + 1]
    if was_empty:
        lane.position, queue.active[this.active] = this.active, job.lane
        this.active += 1
        lane.head, lane.head_key = queue.members[lane.first + job.place], job.key
    elif lane.shortest == np.inf:
        if lane.position < this.live:
            this.live -= 1
            _swap(queue.lanes, queue.active, lane.position, this.live)
        this.active -= 1
        _swap(queue.lanes, queue.active, lane.position, this.active)
    elif job.place <= jobs[lane.head].place:
        lane.head = _first_within(limits, queue.members, lane, FOREVER)
        lane.head_key = jobs[lane.head].key


@compiled
def _swap(lanes: Table, active: Table, one: int, other: int) -> None:
    active[one], active[other] = active[other], active[one]
    lanes[active[one]].position, lanes[active[other]].position = one, other


@compiled
def _first_within(limits: Table, members: Table, lane: Row, longest: float) -> int:
    place = 1
    while place < lane.width:
        place = 2 * place + (limits[lane.tree + 2 * place] > longest)
    return members[lane.first + place - lane.width]  # type: ignore[no-any-return]


@compiled
def held_for(charges: Table, counters: Table, in_force: Table, lane: Row) -> float:
    """How long after their submission the limits, as they stand, hold this lane's jobs."""
    seconds = 0.0
    for charge in range(lane.charges, lane.charges_end):
        counter = counters[charges[charge]]
        # A job wider than a limit is not refused: it runs when it is alone.
        too_wide = counter.jobs > 0 and counter.cores + lane.cores > counter.max_cores
        full = too_wide or counter.jobs >= counter.max_jobs
        if full and in_force[counter.rule] and counter.waiting <= counter.max_waiting:
            seconds = max(seconds, counter.lapse)
    return seconds


@compiled
def charge(queue: Queue, job: Row, starts: bool) -> None:
    """Count a job against its limits; at its end, against its user's fair share instead."""
    lane, this, sign = queue.lanes[job.lane], queue.round[0], 1 if starts else -1
    for index in range(lane.charges, lane.charges_end):
        counter = queue.counters[queue.charges[index]]
        counter.jobs += sign
        counter.cores += sign * job.cores
    if this.fair_share and not starts:
        # New use is weighted up, which spares decaying every user's old use at every event.
        halvings = (job.end - this.usage_epoch) / this.half_life
        if halvings > 200:
            decay = _exp2(-min(halvings, 400.0))
            for user in range(len(queue.usage)):
                queue.usage[user] *= decay
            this.usage_total, this.usage_epoch, halvings = this.usage_total * decay, job.end, 0.0
        used = job.cores * (job.end - job.start) * _exp2(halvings)
        queue.usage[lane.user] += used
        this.usage_total += used


@compiled
def pick(queue: Queue, jobs: Table, clock: Row, free: int, spare: int, window: float, fastest: float) -> int:
    """The first job by priority that no limit holds and this pass has not ruled out; -1 if there is none.

    It is at most `free` cores wide, and either at most `spare` cores wide or able to end within `window`.
    These may only shrink during a pass, since a lane that offers nothing is not looked at again.
    """
    this = queue.round[0]
    penalty = this.fair_share / this.usage_total if this.usage_total else 0.0
    best, best_key, position = -1, np.inf, 0
    while position < this.live:
        lane = queue.lanes[queue.active[position]]
        position += 1
        if lane.cores <= free:
            handicap = penalty * queue.usage[lane.user] + this.yield_s * lane.declared
            if lane.head_key + handicap > best_key:
                continue
            longest = this.scaled_horizon if lane.scaled else this.horizon
            if lane.stamp == this.stamp:
                longest = min(longest, lane.longest)
            if lane.cores > spare:
                longest = min(longest, window * fastest if lane.scaled else window)
            if lane.shortest <= longest:
                held = held_for(queue.charges, queue.counters, queue.in_force, lane)
                index = lane.head
                if held < np.inf and jobs[index].limit > longest:
                    index = _first_within(queue.limits, queue.members, lane, longest)
                job = jobs[index]
                if job.submit + held <= clock.now:
                    key = job.key + handicap
                    if key < best_key or (key == best_key and index < best):
                        best, best_key = index, key
                    continue
                clock.wake = min(clock.wake, job.submit + held)
        position -= 1
        this.live -= 1
        _swap(queue.lanes, queue.active, position, this.live)
    return best


@compiled
def begin_pass(this: Row, pools: Table, start: float) -> None:
    this.stamp += 1
    this.live = this.active
    this.horizon = this.scaled_horizon = -1.0
    for index in range(len(pools)):
        left = pools[index].closes_at - start
        this.horizon = min(max(this.horizon, left), FOREVER)
        this.scaled_horizon = min(max(this.scaled_horizon, left * pools[index].speed), FOREVER)


@compiled
def rule_out(queue: Queue, pools: Table, job: Row, start: float, longest: float) -> None:
    """The job cannot start. For this pass keep only those of its lane that could fare better.

    They are no longer than `longest`, or short enough for a pool that closes too soon for this job.
    """
    for index in range(len(pools)):
        left = (deadline(pools[index], job) - start) * (pools[index].speed if job.scaled else 1.0)
        if left < job.limit:
            longest = max(longest, left)
    lane = queue.lanes[job.lane]
    lane.stamp, lane.longest = queue.round[0].stamp, longest
