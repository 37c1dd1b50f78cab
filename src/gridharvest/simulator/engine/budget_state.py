"""The engine's tables for a power budget. Times are seconds from the first submission.

A node is at *rest* when it is idle and has fallen back. A job's *floor* in a window is the least that it can be made
to add to the site's draw with all nodes at rest.
"""

from dataclasses import dataclass
from typing import NamedTuple

from gridharvest.simulator.engine.heaps import Heap
from gridharvest.simulator.engine.tables import Array, Code, Index, Table

# What may be done to a job, and what is being done to it. Each includes slowing it.
UNTOUCHED, SLOWED, PAUSED, EVICTED = range(4)
# Floors with every measure taken, and with no job interrupted.
LEAST, UNINTERRUPTED = range(2)
# The runs on a shared node that end last: of those that may not be slowed, of those that may not be evicted, of all.
LAST_UNTOUCHED, LAST_STAYING, LAST_OF_ALL = range(3)

TOLERANCE_W = 1e-3
"""Running sums of watts are off by less than this."""


@dataclass
class CapWindow:
    """A time in which one cap holds. They follow one another in order, and do not overlap."""

    start: float
    end: float
    known_from: float
    cap_w: float
    idle_w: float
    """The site's draw with all nodes idle and in the normal state."""
    room_w: float
    """What the cap leaves for jobs when all nodes are at rest."""
    nodes: float
    """How many may fall back."""
    first_fallback: Index
    """Where its rows begin in `Budget.fallbacks`. There is one for each kind."""
    claimed_in: int
    claimed_from: float
    claimed_w: float
    """The pass in which a waiting job claimed power, from when, and its floor less those of jobs that end by then."""


@dataclass(frozen=True)
class Fallback:
    """What one node of a kind may do in a window. A core of a pooled type counts as a node."""

    rest_w: float
    """What an idle node saves at rest."""
    saving_w: float
    """What a node saves of its idle draw when none of its jobs is untouched."""
    saves: bool
    pace: float
    """The speed in the saving state as a share of normal, or 1."""
    shutdown_s: float
    shutdown_w: float
    boot_s: float
    boot_w: float
    """How long these take, and what the node then draws above its normal idle draw."""
    size: float
    """1, or the part of a node that a pooled core is."""


@dataclass(frozen=True)
class Consent:
    """What the jobs of a family accept, and are allowed."""

    measure: Code
    """The most that may be done to them."""
    goes_last: bool
    """Whether they are slowed only when all else has been done."""
    overdraws: bool
    """Whether they are too long for the gaps between windows. One that is also too big for the cap runs alone."""


@dataclass
class SharedNode:
    first_piece: Index
    ready_at: float
    """When it has booted."""
    jobs: Index
    untouched: Index
    """In a window, how many jobs it has, and how many of those run at full speed."""


@dataclass
class Saving:
    """Watts that were not drawn from `start` to `end`."""

    job: Index
    """The job that was slowed or paused, or NONE if nodes saved them."""
    start: float
    end: float
    watts: float
    fallen_back: float
    kept: float
    """Nodes that were stopped or saving; and those that jobs kept in the normal state though the cap was exceeded."""


@dataclass
class Governor:
    """The site's draw in the window that is open, as far as it can be predicted."""

    window: int
    """The window that is open, or else the next."""
    is_open: bool
    next_edge: float
    """When that opens or closes."""
    jobs_w: float
    relief_w: float
    """What jobs add to the window's `idle_w`, and what nodes that have fallen back take from it."""
    fallen_back: float
    settled_at: float
    awake_at: float
    """When the last shutdown, and the last boot, is over."""
    lead_s: float
    """The longest that a start can be held up by those."""
    savings: int
    """The rows in use in `Budget.savings`."""


class Budget(NamedTuple):
    governor: Governor
    windows: Table[CapWindow]
    fallbacks: Table[Fallback]
    promised: Array
    """By window and LEAST or UNINTERRUPTED, the floors of the running jobs whose limits reach into it."""
    consents: Table[Consent]
    """By family."""
    core_w: Array
    """By family, kind and UNTOUCHED or SLOWED, what each of a job's cores is expected to add, with its part of GPUs."""
    sensitivities: Array
    was_evicted: Array
    """Both by job. A cap evicts a job only once."""
    shared: Table[SharedNode]
    last_runs: Array
    """Both by place in a kind's tree; the second also by LAST_UNTOUCHED, LAST_STAYING or LAST_OF_ALL."""
    resting: Array
    booted_at: Array
    """By kind, the idle nodes that are at rest; and after a window, when they are up again."""
    next_to_ease: Heap
    next_to_restore: Heap
    """In a window, the runs to which more may be done, and those to which something has been."""
    present: Saving
    """What nodes have been saving since its `start`. It is logged when that changes."""
    savings: Table[Saving]
