"""The engine's tables. Times are seconds from the first submission, and memory is bytes.

docs/engine.md explains the words: entry, family, class, line, pool, view and piece.
"""

from dataclasses import dataclass
from typing import NamedTuple

from gridharvest.simulator.engine.budget_state import Budget
from gridharvest.simulator.engine.heaps import Heap, HeapRow
from gridharvest.simulator.engine.tables import Array, Code, Index, Table
from gridharvest.simulator.engine.trees import Forest

# Orders and backfill rules.
BY_SUBMISSION, SHORTEST_FIRST, MULTIFACTOR, WEIGHTED = range(4)
NO_BACKFILL, EASY, CONSERVATIVE, PERIODIC, GREEDY = range(5)
# The first two views of the machine, and the first resource of a node.
NOW, EMPTY = range(2)
CORES = 0
MEMORY = 1
# Where a job stands.
UNSUBMITTED, DEPENDENT, WAITING, BOOKED, RUNNING, SUSPENDED, REQUEUED, FINISHED, CANCELLED, TIMED_OUT, UNFIT = range(11)
# What a timeline event does.
WAKE, SET_CLOSING, SET_CAP, SET_USABLE, EVICT, SET_STOPPING, SET_SAVING, SET_YIELD, EASE_CURFEW = range(9)
SET_FAMILY_KEY, SET_SHARES, SET_AGE_RATE, SET_SHARE_WEIGHT = range(9, 13)
# A job may run through any demand-response window; must end before its nodes stop; the same, and it seeks out nodes
# that will save; must end before they stop or save.
NO_CURFEW, BEFORE_STOP, STEERED, SHIELDED = range(4)
# A family's `nodes`, if not a number: whole nodes and one shared one, or nodes in order until they hold the job.
PACKED = 0
SCATTERED = -1

CLOSED = -1e300
"""By when a job must have left nodes on which nothing may start."""
FOREVER = 1e300
"""Longer than any job."""
PLENTY = 2**62
"""More than there is of any resource."""


@dataclass(frozen=True)
class Settings:
    order: Code
    backfill: Code
    by_node: bool
    """Whether each node is a pool of its own, with a fixed slot."""
    ages: bool
    """Whether a job's key is when it became eligible, as under the weighted order with a weight for age."""
    preempts: bool
    keeps_news: bool
    logs_placements: bool
    stretches_limits: bool
    has_budget: bool
    """Whether any window holds the site to a power budget."""
    begins_at: float
    dispatch_delay: float
    requeue_delay: float
    backfill_depth: int
    backfill_interval: float
    backfill_window: float
    backfill_resolution: float
    main_pass_delay: float
    main_pass_gap: float
    fastest: float
    slowest: float
    sites: int
    most_running: int
    """No more jobs than this can start or end at one instant."""
    most_pieces: int
    """Nor can they take more pieces than this."""
    most_savings: int
    """Nor can one instant, and all the windows after the last job, log more savings than this."""


@dataclass
class Clock:
    """The time, and all else that is counted once for the whole run."""

    now: float
    start: float
    """When a job starts that is dispatched now."""
    wake: float
    """An instant that the policy has asked for."""
    backfill_at: float
    main_pass_at: float
    """Under periodic backfill, when the next pass of each kind is due."""
    last_main_pass: float
    has_changed: bool
    """Whether anything but such a pass fell on this instant."""
    last_finish: float
    """When a job last finished."""
    next_arrival: int
    next_ready: float
    """The next job's place in `Work.arrivals`, and when it is ready."""
    next_event: int
    timeline_moved: bool
    """Whether a timeline event fell on this instant."""
    begun: bool
    usable: int
    """The most cores that may be busy."""
    waiting: int
    """Jobs in the queue."""
    settled: int
    """Jobs that will never run again."""
    joined: int
    """Entries that have joined the queue so far."""
    attempts: int
    """This and the next two count the rows in the logs of the same names."""
    placements: int
    news: int
    free_run: int
    free_piece: int
    pieces_in_use: int
    suspended: int
    """Runs in `Running.suspended`."""


# Jobs


@dataclass(frozen=True)
class Request:
    submit: float
    ready: float
    """When it may join the queue, but for its dependencies."""
    work: float
    """Its run time at speed 1."""
    limit: float
    """Its time limit at speed 1."""
    memory: int
    """For each core."""
    sensitivity: float
    """The share of its time that stretches on a saving node."""
    first_entry: Index
    entries: Index


@dataclass
class Progress:
    stage: Code
    unmet: Index
    """Jobs that it still depends on."""


@dataclass
class Entry:
    """A job's place in the queue of one partition."""

    job: Index
    key: float
    """The part of its priority that is known from the outset. Lower goes first."""
    first_class: Index
    """Its class while no cap has lapsed for it."""
    like: Index
    """A number that it shares with the entries that differ from it only in priority and length."""
    request_class: Index
    node: Index
    """While it waits, its node in its class's tree."""


@dataclass(frozen=True)
class InitialRun:
    job: Index
    done: float
    """Work at speed 1 that it has behind it."""
    first_host: int
    end_host: int
    """Its stretch of `Work.initial_hosts`."""


@dataclass(frozen=True)
class Event:
    time: float
    kind: Code
    target: Index
    value: float


@dataclass(frozen=True)
class Easing:
    """The class and likeness that an entry takes on when its curfew is eased."""

    first_class: Index
    like: Index


class Work(NamedTuple):
    requests: Table[Request]
    progress: Table[Progress]
    entries: Table[Entry]
    arrivals: Array
    """Jobs in order of `ready`."""
    releases: Heap
    """Jobs that join the queue at a time that the run itself has decided."""
    successor_starts: Array
    successors: Array
    """For each job, those that depend on it."""
    initial_runs: Table[InitialRun]
    initial_hosts: Array
    """Pools."""


# The machine


@dataclass(frozen=True)
class Kind:
    """A node type."""

    speed: float
    site: Index
    shared: bool
    """Whether a node may run several jobs."""
    first_pool: Index
    end_pool: Index
    first_zone: Index
    end_zone: Index
    tree: int
    """Where its tree begins in `Machine.room`. The leaves, from `width` on, are its slots."""
    width: int


@dataclass
class Group:
    """Nodes of one type that close, save and stop together. Results name the group on which a job ran."""

    speed: float
    closes_at: float
    stops_at: float
    saves_at: float
    watts_per_core: float
    busy: int
    """The cores that running jobs have asked for."""
    core_seconds: float


@dataclass
class Pool:
    """Nodes that no rule tells apart. The idle ones are only counted."""

    kind: Index
    group: Index
    zone: Index
    """Pools of one type that are in the same partitions have the same zone."""
    end_of_stretch: Index
    """The next pool that is in another zone."""
    slot: Index
    """Where each node is a pool, its slot. Otherwise NONE."""
    first_closure: Index
    end_closure: Index
    """Its stretch of `Machine.pool_closures`, less those at the front that are over."""
    booked_from: float
    """When its first booking of this pass of periodic backfill begins."""
    pinned_out: bool
    """Whether the job that is being placed must keep to other pools."""


@dataclass(frozen=True)
class Closure:
    """A reservation, or the downtime of some nodes."""

    start: float
    end: float
    known_from: float
    is_reservation: bool


@dataclass
class Piece:
    """A job's part of one pool: some whole nodes, or part of the node in one slot."""

    pool: Index
    nodes: Index
    slot: Index
    cores: Index
    next: Index
    run: Index
    next_on_node: Index
    next_sharing: Index
    """Under a power budget, the next piece on its shared node."""


@dataclass
class Search:
    """A search for nodes: what is asked, what is found so far, and for which other requests the same would be found."""

    in_view: int
    family: int
    memory: int
    limit: float
    start: float
    pace: float
    """The speed by which limits are judged, or 0 for each node's own."""
    seeks_saving: bool
    only_kind: int
    """If not NONE, the one node type that a policy in Python allows."""
    first_piece: int
    pieces: int
    offered: int
    smallest_offer: int
    low_memory: int
    high_memory: int
    """Any memory above the first, and up to the second, would meet the same answers."""
    low_limit: float
    """So would any limit above this, up to the job's own."""
    timed: bool
    """Whether a longer limit might meet others."""
    speed: float
    """Of the plan that the last search in the view NOW made."""
    cleared: int
    """The entry of that plan, if it is known to delay no head."""


class Machine(NamedTuple):
    kinds: Table[Kind]
    groups: Table[Group]
    pools: Table[Pool]
    capacity: Array
    """By kind and resource, what one node has."""
    allowed_zones: Array
    """By a family's `choice` and by zone, whether its jobs may run there."""
    blocked_zones: Array
    """By zone, the last pass in which a waiting job kept later ones off it."""
    closures: Table[Closure]
    pool_closures: Array
    """For each pool, its closures in order of their start."""
    busy: Array
    """By view, the cores in use. The last view is scratch space."""
    idle: Array
    idle_of_kind: Array
    """By view and pool or kind, the nodes with no core in use."""
    first_idle: Array
    """By view and kind, a pool before which none has an idle node."""
    used: Array
    """By view, place in a kind's tree and resource: what jobs hold of the node in a slot."""
    room: Array
    """Likewise, the most that is free on any partly used node at or below that place."""
    slot_pools: Array
    spare_slots: Array
    spare_counts: Array
    """By kind, a stack of the slots that hold no node, and its height."""
    first_on_node: Array
    """By pool, the first of its pieces. Kept only where each node is a pool."""
    pieces: Table[Piece]
    """Linked lists. The first `2 * plan_size` are where searches write their plans."""
    held: Array
    """By piece and resource, what it holds of its slot's node."""
    plan_size: int
    paces: Array
    pace_ends: Array
    """By span of time and group, the speed as a share of normal; and each span's end."""
    search: Search


# The queue


@dataclass
class Family:
    """Entries that ask for the same, but for memory and time, and wait in the same line."""

    cores: int
    nodes: int
    """A number, PACKED or SCATTERED."""
    task_cores: int
    """Each node gives a multiple of this."""
    fewest_cores: int
    """The least that a node is asked for, where nodes are chosen one by one."""
    least_offer: int
    most_offer: int
    """A node that can give fewer cores than the first is of no use, and no more than the second are wanted."""
    whole_nodes: bool
    choice: Index
    line: Index
    reservation: Index
    """Its closure, or NONE."""
    rank: Index
    """From its reservation and tier. Lower goes first, whatever the priority."""
    key: float
    """The part of the priority that all its entries share."""
    level: Index
    """Its row and column in `Running.evicts`."""
    billing: float
    billing_per_byte: float
    first_counter: int
    end_counter: int
    """The stretch of `Caps.counted_by` that is checked for the family as a whole."""
    declared: bool
    curfew: Code
    avoids_windows: bool
    """Whether it tries a type's groups from the last, which demand response affects least."""
    position: Index
    """In `Queue.active`."""
    refusals: Index
    """The first of those that were made in the pass `refused_in`."""
    refused_in: int
    held_in: int
    """The last pass in which a cap was found to hold it as a whole."""
    barred_in: int
    """The last round in which like entries of this family were barred."""


@dataclass
class RequestClass:
    """The entries of a family that have the same owner and similar memory, so that caps hold all or none."""

    family: Index
    owner: Index
    band: Index
    """Of memory."""
    waited: float
    """Caps that lapse after so long, or sooner, no longer hold it."""
    next_lapse: float
    """After waiting so long, an entry moves to the next class."""
    node: Index
    """While it has entries, its node in its family's tree."""
    first: Index
    """The node of its first entry."""
    parked: bool
    next_parked: Index
    cursor: Index


@dataclass(frozen=True)
class Owner:
    """Who a job belongs to, as far as caps and fair share can tell."""

    association: Index
    first_counter: int
    end_holding: int
    end_counter: int
    """Its stretch of `Caps.counted_by`. The counters from `end_holding` on count it, but do not hold it."""


@dataclass
class Line:
    """The entries that wait behind one another: those of one partition and reservation."""

    choice: Index
    """The nodes that a blocked head keeps later jobs off, or NONE."""
    partition: Index
    reservation: Index
    head: Index
    headed_in: int
    """The pass in which `head` found no room."""
    reserved_in: int
    """The pass for whose head `shadow` was worked out."""
    future: Index
    shadow: float
    """The view `future` holds the jobs that are expected to end after this."""
    window: float
    """How long a job that starts now may take without reaching the head's reservation."""


@dataclass
class Refusal:
    """Entries of a family with memory in a range and a limit above `longest` cannot start."""

    low_memory: int
    high_memory: int
    longest: float
    last_round: int
    next: Index


@dataclass
class Bar:
    """During one round, like entries with a limit above `longest` are not tried."""

    round: int
    longest: float


@dataclass
class Passing:
    """The scheduling pass that is under way."""

    number: int
    round: int
    """Rises with each pass, start and new head."""
    active: int
    refusals: int
    heads: int
    """This and the last two count the rows in use in the queue's tables of the same names."""
    yield_s: float
    """How much later a declared job seems to have been submitted."""
    yield_points: float
    """What is added to its key besides, while it yields."""
    age_rate: float
    oldest: float
    newest: float
    """An entry's key is kept between these two, and multiplied by `age_rate`."""


class Queue(NamedTuple):
    families: Table[Family]
    needs: Array
    """By family and resource, what a job needs in all. Beyond those of nodes come jobs, nodes and licences."""
    node_needs: Array
    """By family and resource, the room that each of its nodes must have, apart from cores and memory."""
    classes: Table[RequestClass]
    owners: Table[Owner]
    lines: Table[Line]
    members: Forest
    """For each class, its waiting entries in order of priority."""
    shelves: Forest
    """For each family, its classes that have any, by memory band and shortest limit."""
    active: Array
    """The families that have any."""
    lapses: Heap
    """Entries by the time at which a cap lapses for them."""
    heads: Array
    """The lines that have a head in this pass."""
    refusals: Table[Refusal]
    bars: Table[Bar]
    fitting: Array
    """By likeness, whether such an entry has been found to fit the empty machine."""
    easings: Table[Easing]
    stack: Array
    passing: Passing
    found: HeapRow
    best: HeapRow
    last: HeapRow
    """Entries with their priorities: a family's best, the best of all, and the last to start or become a head."""


@dataclass
class Cap:
    in_force: bool
    lapse: float
    """It no longer holds a job that has waited this long."""
    most_waiting: int
    """It holds no job while more than this many wait."""
    first_resource: Index
    end_resource: Index
    """It caps no resource outside this stretch."""
    first_counter: Index
    end_counter: Index


@dataclass
class Counter:
    """What one cap counts for one user, account, array or the like."""

    cap: Index
    waiting: int
    first_parked: Index
    """The classes that it was found to hold, which searches pass over until it changes."""


class Caps(NamedTuple):
    caps: Table[Cap]
    most: Array
    """By cap and resource."""
    counters: Table[Counter]
    in_use: Array
    """By counter and resource."""
    counted_by: Array


# Fair share


@dataclass
class Association:
    """A user within an account, or an account. Under the multifactor order, just a user."""

    parent: Index
    first_child: Index
    end_child: Index
    is_user: bool
    shares: float
    known_since: float
    usage: float
    """New usage is weighted up by its time, which spares decaying the old."""
    accrued: float
    accrued_until: float
    rate: float
    running: Index
    standing: float
    """Under Fair Tree, its shares over its usage. Under the classic formula, its effective usage."""
    portion: float
    """Under the classic formula, its part of all shares."""
    handicap: float
    floor: float
    """A value not above its handicap, by which its classes are filed so that small changes need not move them."""


@dataclass
class Sharing:
    is_on: bool
    """Whether fair share counts at any time, so that usage must be kept."""
    weight: float
    classic: bool
    half_life: float
    period: float
    max_age: float
    epoch: float
    """Usage at this time has the weight 1. Under the weighted order it is a whole number of half-lives."""
    total: float
    ceiling: float
    """Under the multifactor order, the total up to which the floors hold."""
    tick: float
    """The last time at which a period ended."""
    next_tick: float
    ranked: bool
    """Whether the handicaps are those of `tick`."""


class Shares(NamedTuple):
    sharing: Sharing
    associations: Table[Association]
    """Row 0 is the root. Children follow one another, after their parent."""
    ranking: Array
    """Each account's children, best first."""
    path: Array
    class_starts: Array
    classes: Array
    """For each association, its request classes."""


# What runs, and what has run


@dataclass
class Run:
    """A job that is running or suspended."""

    entry: Index
    piece: Index
    speed: float
    dispatched: float
    start: float
    end: float
    expected_end: float
    work_left: float
    limit_left: float
    """Both are seconds on its own nodes at their normal pace, from `counted_to`."""
    counted_to: float
    most_done: Code
    measure: Code
    """What a power budget may do to it, and what it is doing."""
    stretch: float
    """The seconds which that adds to each second of its work."""
    times_out: bool
    resumed: bool
    end_node: Index
    victim_node: Index
    """Its nodes in the two trees of `Running.orders`."""
    next_free: Index


@dataclass
class Attempt:
    """One unbroken span in which a job ran."""

    entry: Index
    group: Index
    """The first, if it ran on several."""
    start: float
    end: float
    watts: float
    """What it added to its nodes' idle draw, at their normal pace."""
    outcome: Code
    """The stage in which it left the job."""
    resumed: bool
    """Whether it went on with the work of a suspended one."""


@dataclass
class Placement:
    attempt: Index
    group: Index
    nodes: Index
    slot: Index
    cores: Index


@dataclass
class News:
    """A job reached a stage at this instant."""

    job: Index
    run: Index
    stage: Code


class Running(NamedTuple):
    runs: Table[Run]
    ends: Heap
    orders: Forest
    """Runs by expected end; and those that may be preempted, in the order in which they are."""
    suspended: Array
    victims: Array
    evicts: Array
    """By the levels of two jobs, the stage in which the first may put the second, or 0."""
    victim_orders: Array
    """By level, its place among victims, or NONE."""
    level_views: Array
    """By level, the view that holds only what it cannot preempt, or NONE."""
    view_levels: Array
    """One level for each of those views."""


class Logs(NamedTuple):
    attempts: Table[Attempt]
    """In order of their end."""
    placements: Table[Placement]
    news: Table[News]


class State(NamedTuple):
    settings: Settings
    clock: Clock
    timeline: Table[Event]
    """In order of time, and closed by an event at infinity."""
    work: Work
    machine: Machine
    queue: Queue
    caps: Caps
    shares: Shares
    running: Running
    budget: Budget
    logs: Logs
