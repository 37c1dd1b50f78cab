"""The engine's tables. Times are seconds from the first submission.

Three ideas keep the cost of an event independent of the size of the queue and of the machine:

- A *pool* is a set of like nodes. Its empty nodes are only counted; just the partly used ones have an identity.
- A *lane* holds the waiting jobs that differ in nothing but priority and length, so a pass looks at each lane once.
- The machine is kept in three *views*: as it is now, as it will be when the blocked job can start, and empty.

Demand response splits a node type into pools that fall back together. They share one tree of partly used nodes,
so that away from the windows jobs are placed just as on the undivided type.
"""

from typing import Any, NamedTuple

import numpy as np

Table = Any
"""A NumPy array, often of records, whose fields compiled code reads as attributes."""
Row = Any

# NumPy integers, because Numba would compile a function anew for each plain constant passed to it.
_FIRST_THREE: Any = np.arange(3)
NOW, THEN, EMPTY = _FIRST_THREE
# Running jobs by end; and by expected end, those that leave before the reservation (latest on top) and after it.
ENDS, BEFORE, AFTER = _FIRST_THREE
# What a timeline event sets: a pool's `closes_at`, a counter's rule being in force, the machine's `usable` cores,
# a pool's `stops_at` and `saves_at`, the handicap of declared jobs, a job's `curfew`.
SET_CLOSING, SET_RULE, SET_USABLE, SET_STOPPING, SET_SAVING, SET_YIELD, SET_CURFEW = range(7)
# A job's `curfew`: it may run through any window; must end before its nodes stop; the same, and seeks out nodes that
# will save; must end before they stop or save.
NO_CURFEW, BEFORE_STOP, STEERED, SHIELDED = range(4)

CLOSED = -1e300
"""The `closes_at` of a pool on which nothing may start."""
FOREVER = 1e300
"""Longer than any job, yet less than infinity, which marks an empty place in a lane."""
NO_NODE, NEW_NODE = -1, -2


def _record(floats: str = "", integers: str = "", indexes: str = "", flags: str = "") -> np.dtype[np.void]:
    """`one/other` gives two fields the same bytes."""
    kinds = ((floats, "f8"), (integers, "i8"), (indexes, "i4"), (flags, "i1"))
    plain = np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)
    fields = [(name, *field) for names, field in (plain.fields or {}).items() for name in names.split("/")]
    names, formats, offsets = zip(*fields, strict=True)
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": plain.itemsize}, align=True)


# If `scaled`, `run` and `limit` are seconds at speed 1. `memory` is bytes per core. A lower `key` goes first.
# `choices` is a row of `Machine.choices`, `place` the job's rank in its lane, `piece` the first of its pieces.
# `sensitivity` is the share of its time that stretches on a saving node.
# This table is most of a run's memory, so at its launch a job gives up each field before a slash for the one after.
JOB = _record(
    floats="submit/start run/end limit/expected_end key/watts sensitivity",
    integers="memory",
    indexes="cores choices lane place piece pool",
    flags="scaled curfew launched killed",
)
EVENT = _record(floats="time value", indexes="kind target")
CLOCK = _record(
    floats="now wake dispatch_delay shadow tied_at",
    integers="next_arrival next_event ended backfills tied_cores stretches_limits logged",
)

# `cores` and `memory` are per node. Jobs must be expected to end by `closes_at`. `tree` and `width` locate the
# pool in `Machine.nodes`, and its stack of `spares` unused places in `Machine.spare`, which `kind`, the first pool of
# the node type, counts for all.
POOL = _record(
    floats="speed closes_at stops_at saves_at watts_per_core core_seconds",
    integers="cores memory shared site kind tree width spares busy",
)
# A leaf is a partly used node, of the `pool` that the view NOW names; an inner entry holds the most free cores
# and memory below it.
NODE = _record(integers="free_memory used_memory", indexes="free_cores used_cores pool")
# A job's part of one pool: `nodes` whole nodes, and `rest` of its `cores` on the shared node `node`.
PIECE = _record(indexes="pool nodes cores node rest next")
PLACEMENT = _record(indexes="job pool nodes cores node rest")
TOTALS = _record(floats="fastest slowest", integers="usable sites free_piece")

# `tree` and `width` locate the lane in `Queue.limits`, `first` in `Queue.members`, and `charges` up to
# `charges_end` in `Queue.charges`. During pass `stamp`, only jobs with a limit up to `longest` are still of use.
LANE = _record(
    floats="head_key shortest longest",
    integers="stamp",
    indexes="cores scaled declared user head tree width first charges charges_end position",
)
# What one limit allows one user, queue or site. It stops holding a job that has waited for `lapse`, and
# holds none while more than `max_waiting` wait.
COUNTER = _record(floats="lapse", integers="jobs cores waiting max_jobs max_cores max_waiting rule")
# Of the `active` lanes, which have jobs waiting, the first `live` may still yield one in this pass.
ROUND = _record(
    floats="horizon scaled_horizon fair_share half_life usage_epoch usage_total yield_s",
    integers="stamp active live",
)
HEAP_ENTRY = _record(floats="key", indexes="job piece")


class Machine(NamedTuple):
    totals: Table
    pools: Table
    choices: Table
    """Rows of pools in order of preference, padded with -1."""
    empty: Table
    """By view and pool, the empty nodes; the last column is the view's busy cores."""
    nodes: Table
    spare: Table
    pieces: Table
    """Linked lists. The first entries are scratch space for plans, one stretch per view."""
    paces: Table
    """By span of time and pool, the speed as a share of normal; the last column is the span's end."""


class Queue(NamedTuple):
    round: Table
    lanes: Table
    active: Table
    members: Table
    limits: Table
    """For each lane, a tree of the shortest waiting limits over its members, which are in order of priority."""
    charges: Table
    counters: Table
    in_force: Table
    usage: Table


class Heaps(NamedTuple):
    entries: Table
    """One heap a row, from column 1; the `job` of column 0 is the heap's size."""
    places: Table
    """By a running job's first piece and by heap, the job's column, or 0."""


class State(NamedTuple):
    clock: Table
    jobs: Table
    arrivals: Table
    """Jobs in the order in which they join the queue."""
    held_until: Table
    """By job, when it joins the queue. Of length 0 if every job does so at its submission."""
    timeline: Table
    """In order of time, and closed by an entry at infinity."""
    ended: Table
    """Jobs in the order in which they ended. Of length 0 under the policies that do not ask."""
    placements: Table
    """The pieces of the jobs that have ended. Of length 0 unless the run is metered."""
    machine: Machine
    queue: Queue
    heaps: Heaps
