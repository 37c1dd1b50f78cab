"""The queue's tables: which lane each job is in, and which limits count it."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from gridharvest.simulator import portable
from gridharvest.simulator.engine.state import COUNTER, LANE, ROUND, Queue, Table
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.long_arrays import in_parts, parts_of, set_aside
from gridharvest.simulator.model.caps import Limit
from gridharvest.simulator.model.scheduler import Scheduler

_UNLIMITED = 2**62
_MOST_MEMORY_SIZES = 256


def build_queue(jobs: Jobs, table: Table, scheduler: Scheduler, terms: Sequence[Table] = ()) -> Queue:
    """Also fills `lane` and `place` in the job table. Jobs that differ in any of `terms` get different lanes."""
    limits, default_s = scheduler.limits, scheduler.default_time_limit_s
    priority = scheduler.priority if scheduler.policy == "multifactor" else None
    fair_share = priority.fair_share_s if priority else 0
    traits = [jobs.cores, table["scaled"], table["choices"], _memory_classes(table["memory"]), *terms]
    labels = {name for limit in limits for name in ("user", "group", "queue") if _depends_on(limit, name)}
    traits += [getattr(jobs, name).codes for name in sorted(labels | ({"user"} if fair_share else set()))]
    if lengths := sorted({limit.longer_than_s for limit in limits if limit.longer_than_s is not None}):
        traits.append(
            in_parts(len(jobs), lambda part: np.searchsorted(lengths, jobs.take(part).time_limits(default_s)), np.int16)
        )
    lane = _classes(traits, len(jobs))
    del traits
    set_aside()

    sizes = np.bincount(lane)
    lanes = np.zeros(len(sizes), LANE)
    lanes["first"] = np.cumsum(sizes) - sizes
    lanes["width"] = portable.exp2(np.ceil(portable.log2(sizes)))
    lanes["tree"] = 2 * (np.cumsum(lanes["width"]) - lanes["width"])
    lanes["shortest"] = np.inf
    members = np.lexsort((table["key"], lane)).astype(np.int32)
    table["lane"] = lane
    for part in parts_of(len(jobs)):
        table["place"][members[part]] = np.arange(part.start, part.stop) - lanes["first"][lane[members[part]]]

    samples = members[lanes["first"]]
    typical = jobs.take(samples)
    lanes["cores"], lanes["scaled"] = table["cores"][samples], table["scaled"][samples]
    lanes["declared"] = typical.declared
    lanes["user"] = typical.user.codes.astype(np.int32) + 1
    charges, counters = _counters(lanes, typical, typical.time_limits(default_s), limits)
    this = np.zeros(1, ROUND)
    this["fair_share"], this["half_life"] = fair_share, priority.half_life_s if priority else 1
    return Queue(
        round=this,
        lanes=lanes,
        active=np.zeros(len(lanes), np.int32),
        members=members,
        limits=np.full(2 * lanes["width"].sum(), np.inf),
        charges=charges,
        counters=counters,
        in_force=np.array([limit.days is None and limit.hours is None for limit in limits], bool),
        usage=np.zeros(len(jobs.user.categories) + 1),
    )


def matching(limit: Limit, jobs: Jobs, limit_s: Floats) -> Table:
    """Which jobs the limit counts."""
    chosen = (jobs.cores >= (limit.min_cores or 1)) & (jobs.cores <= (limit.max_cores or _UNLIMITED))
    if limit.longer_than_s is not None:
        chosen &= limit_s > limit.longer_than_s
    for name in ("user", "group", "queue"):
        if (wanted := getattr(limit, name)) is not None:
            chosen &= getattr(jobs, name) == wanted
    # Jobs of unknown users are not one user's jobs.
    return chosen if limit.per == "site" else chosen & (getattr(jobs, limit.per).codes >= 0)


def _depends_on(limit: Limit, label: str) -> bool:
    return limit.per == label or getattr(limit, label) is not None


def _memory_classes(memory: Table) -> Table:
    """Were every request different, every job would have a lane of its own; so close ones share."""
    if not memory.any() or len(pd.factorize(memory, size_hint=1)[1]) <= _MOST_MEMORY_SIZES:
        return memory
    return in_parts(len(memory), lambda part: 8 * portable.log2(memory[part] + 1), np.int16)


def _classes(traits: Iterable[Table], count: int) -> Table:
    """The same number for jobs that agree in every trait."""
    combined, span = np.zeros(count, np.int64), 1
    for trait in traits:
        low, high = int(trait.min()), int(trait.max())
        if low == high:
            continue
        if span * (high - low + 1) >= _UNLIMITED:
            combined, span = pd.factorize(combined)[0], count
            trait, low, high = pd.factorize(trait)[0], 0, count
        combined *= high - low + 1
        combined += trait
        combined -= low
        span *= high - low + 1
    classes, distinct = pd.factorize(combined, size_hint=1)
    # NumPy sorts small integers by radix.
    return classes.astype(np.min_scalar_type(len(distinct)))


def _counters(lanes: Table, typical: Jobs, limit_s: Floats, limits: Sequence[Limit]) -> tuple[Table, Table]:
    counters, charged_lanes, charges = [np.zeros(0, COUNTER)], [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for rule, limit in enumerate(limits):
        chosen = np.flatnonzero(matching(limit, typical, limit_s))
        owners = np.zeros(len(chosen)) if limit.per == "site" else getattr(typical, limit.per).codes[chosen]
        distinct, owner = np.unique(owners, return_inverse=True)
        charged_lanes.append(chosen)
        charges.append(owner + sum(map(len, counters)))
        own = np.zeros(len(distinct), COUNTER)
        own["rule"], own["lapse"] = rule, np.inf if limit.at_most_s is None else limit.at_most_s
        own["max_jobs"], own["max_cores"] = _UNLIMITED if limit.jobs is None else limit.jobs, limit.cores or _UNLIMITED
        own["max_waiting"] = limit.at_most_waiting or _UNLIMITED
        counters.append(own)
    lane = np.concatenate(charged_lanes)
    counts = np.bincount(lane, minlength=len(lanes))
    lanes["charges_end"] = np.cumsum(counts)
    lanes["charges"] = lanes["charges_end"] - counts
    by_lane = np.concatenate(charges)[np.argsort(lane, kind="stable")]
    return by_lane.astype(np.int32), np.concatenate(counters, dtype=COUNTER)
