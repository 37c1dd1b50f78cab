"""Whether two records describe the same attempt of the same job."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from gridharvest.adapters.record import TABLE_BACKENDS, Basis

# Every zone is a whole number of quarter hours from UTC.
ZONE_STEP_S = 900
WIDEST_SHIFT_S = 14 * 3600
_SUMMER_TIME_S = 3600

# Submission, start and end, in whole seconds, since formats round them differently.
Times = tuple[int | None, int | None, int | None]
SUBMIT, START, END = range(3)


@dataclass(frozen=True, eq=False)
class Origin:
    """`file` stands for the path of a file that was read whole. The last four describe a table's rows."""

    number: int | None
    source: str | None = None
    file: str | None = None
    rows: int = 0
    first_end: int | None = None
    last_end: int | None = None
    shares_ids: bool = False

    def succeeds(self, other: "Origin") -> bool:
        """Whether this is the same source or path as `other`, with new content or options."""
        return self is not other and other.number is not None and (self.source, self.file) == (other.source, other.file)


class Record(NamedTuple):
    """What is compared of a record or a stored reading. `clocks` are its `times` as the clocks of its `zone` showed.

    `time_basis` is None for a row of format 1. `details` are the other values that tell jobs apart.
    """

    origin: Origin
    source: str
    backend: str
    kind: str
    attempt: int
    id_made: bool
    site: str | None
    site_basis: int
    cluster: str | None
    user: str | None
    time_basis: int | None
    zone: str | None
    wall_s: int | None
    digest: int
    times: Times
    clocks: Times
    details: tuple[object, ...]

    @property
    def in_table(self) -> bool:
        return self.backend in TABLE_BACKENDS


class Evidence(IntEnum):
    """Why two records are taken for one job, weakest first."""

    DOUBTFUL = 1
    ID_ALONE = 2
    SHIFTED_TIMES = 3
    CORRECTED_TIME = 4
    SAME_TIMES = 5


class Likeness(NamedTuple):
    """The greater of two is the better match. `conflicts` is counted below zero for that reason."""

    evidence: Evidence
    conflicts: int
    agreements: int
    doubt: str = ""

    @property
    def is_certain(self) -> bool:
        return self.evidence == Evidence.SAME_TIMES and not self.conflicts and self.agreements > 1


@dataclass
class Context:
    """What the records around a pair show.

    `jobs` has the records of each job or arrival. `is_edit` says whether one table is a later version of another.
    `same_id` is set where the records were brought together by their id, and not by a time.
    """

    jobs: Sequence[Sequence[Record]]
    is_edit: Callable[[Origin, Origin], bool]
    same_id: bool

    def has_siblings(self, row: Record) -> bool:
        """Whether a row shares its id and start with another of its table, as array tasks do."""
        return len(self._rows_by_beginning[_beginning(row)]) > 1

    def recurs(self, record: Record) -> bool:
        """Whether over two jobs have a time at the same point of a quarter hour, as hourly runs under one id do."""
        return any(self._jobs_by_beat[beat] > 2 for beat in _beats(record))

    @cached_property
    def _rows_by_beginning(self) -> dict[Hashable, set[int]]:
        digests = defaultdict(set)
        for record in chain.from_iterable(self.jobs):
            digests[_beginning(record)].add(record.digest)
        return digests

    @cached_property
    def _jobs_by_beat(self) -> Counter[Hashable]:
        return Counter(beat for records in self.jobs for beat in _beats(records[0]))


def _beginning(record: Record) -> Hashable:
    return record.origin, record.times[START] or record.times[SUBMIT]


def _beats(record: Record) -> set[Hashable]:
    return {(which, time % ZONE_STEP_S) for which, time in enumerate(record.times) if time is not None}


def ran_apart(new: Record, old: Record) -> bool:
    """Whether the two name different clusters, or come from different layers or back ends."""
    if new.cluster and old.cluster and new.cluster != old.cluster:
        return True
    if new.in_table != old.in_table:
        row, other = (new, old) if new.in_table else (old, new)
        return other.backend == "probe" or row.kind not in ("job", other.kind)
    if new.kind != old.kind or (
        new.kind == "vm" and new.attempt != old.attempt and new.times[START] != old.times[START]
    ):
        return True
    return not new.in_table and new.backend != old.backend


def sites_differ(new: Record, old: Record) -> bool:
    return new.site != old.site and Basis.ASSUMED not in (new.site_basis, old.site_basis)


def same_source_again(new: Record, old: Record) -> bool:
    """Whether `new` is a later reading of the source or path that gave `old`."""
    if old.origin.number is None:
        return new.source == old.source != "import"
    return new.origin.succeeds(old.origin)


def compare(new: Record, old: Record, context: Context) -> Likeness | None:
    """How alike two records are that have one id, or of which one has none. None means different jobs."""
    agreements, conflicts = _details(new, old)
    equal, unequal = _shared(new.times, old.times)
    if unequal and new.zone and old.zone and new.zone != old.zone:
        on_clocks = _shared(new.clocks, old.clocks)
        by_clocks = new._replace(times=new.clocks), old._replace(times=old.clocks)
        if len(on_clocks[0]) > len(equal) or (not equal and _start_together(*by_clocks)):
            equal, unequal = on_clocks
            new, old = by_clocks
    if not equal and _start_together(new, old):
        equal = [START]

    if _users_differ(new, old):
        return _with_another_user(new, old, len(equal) > 1 and not unequal and not conflicts, agreements)
    if equal:
        return _with_a_time_in_common(new, old, equal, unequal, agreements, conflicts, context)
    if unequal:
        return _with_shifted_times(new, old, unequal, agreements, conflicts, context)
    return _without_times(new, old, agreements, conflicts)


def _details(new: Record, old: Record) -> tuple[int, int]:
    """How many of the values that both records have agree, and how many conflict."""
    agreements = int(new.user is not None and new.user == old.user)
    conflicts = 0
    for ours, theirs in zip(new.details, old.details, strict=True):
        if ours is not None and theirs is not None:
            if ours == theirs:
                agreements += 1
            else:
                conflicts += 1
    # Where both have a start and an end, those say it; a run time derived in the wrong zone may be an hour off.
    if new.wall_s is not None and old.wall_s is not None and None in (*new.times[START:], *old.times[START:]):
        if abs(new.wall_s - old.wall_s) <= 1:
            agreements += 1
        else:
            conflicts += 1
    return agreements, conflicts


def _shared(ours: Times, theirs: Times) -> tuple[list[int], list[int]]:
    """Of the times that both have, which are equal and which are not."""
    equal: list[int] = []
    unequal: list[int] = []
    for which in (SUBMIT, START, END):
        if ours[which] is not None and theirs[which] is not None:
            (equal if ours[which] == theirs[which] else unequal).append(which)
    return equal, unequal


def _users_differ(new: Record, old: Record) -> bool:
    """A number may be the uid of a name. A virtual machine can change hands, and clouds name an owner in two ways."""
    if new.user is None or old.user is None or new.user == old.user or new.kind == "vm":
        return False
    return new.user.isdigit() == old.user.isdigit()


def _with_another_user(new: Record, old: Record, otherwise_equal: bool, agreements: int) -> Likeness | None:
    if not otherwise_equal or new.id_made or old.id_made:
        return None
    is_stream = new.origin is old.origin and new.origin.file is None
    if is_stream or same_source_again(new, old):
        return Likeness(Evidence.CORRECTED_TIME, -1, agreements)
    if new.origin is old.origin:
        return None
    return Likeness(Evidence.DOUBTFUL, -1, agreements, "differs from a stored job only in its user")


def _with_a_time_in_common(
    new: Record, old: Record, equal: list[int], unequal: list[int], agreements: int, conflicts: int, context: Context
) -> Likeness | None:
    agreements += len(equal)
    has_id = not (new.id_made or old.id_made)
    if unequal and not (len(unequal) == 1 and _is_one_run(new, old, equal)):
        return None
    if unequal == [SUBMIT] and new.source == old.source == "import" and _are_two_logs(new, old):
        # No scheduler revises a submission, but twin clusters that replay one workload can start a job together.
        return None
    if not unequal and not conflicts:
        return Likeness(Evidence.SAME_TIMES, 0, agreements) if has_id or agreements > 1 else None
    if equal == [SUBMIT] and not unequal and new.origin is old.origin and new.origin.file:
        # Attempts and array tasks share their submission, and one file lists each once.
        return None
    if (new.in_table or old.in_table) and not _corrects_a_row(new, old, bool(unequal), conflicts, context):
        return None
    return Likeness(Evidence.CORRECTED_TIME if unequal else Evidence.SAME_TIMES, -conflicts, agreements)


def _are_two_logs(new: Record, old: Record) -> bool:
    return not (new.in_table or old.in_table or old.origin.number is None or same_source_again(new, old))


def _is_one_run(new: Record, old: Record, equal: list[int]) -> bool:
    """A job cannot run twice at once, so two runs that overlap are one."""
    if START in equal:
        return True
    ours, theirs = _span(new), _span(old)
    if ours and theirs:
        return max(ours[0], theirs[0]) < min(ours[1], theirs[1])
    return SUBMIT in equal and new.times[START] is None and old.times[START] is None and not (ours or theirs)


def _start_together(new: Record, old: Record) -> bool:
    """Also where a record gives only its end and run time."""
    ours, theirs = _span(new), _span(old)
    return ours is not None and theirs is not None and ours[0] == theirs[0]


def _span(record: Record) -> tuple[int, int] | None:
    _, start, end = record.times
    if start is None and end is not None and record.wall_s:
        start = end - record.wall_s
    return None if start is None or end is None else (start, end)


def _corrects_a_row(new: Record, old: Record, times_differ: bool, conflicts: int, context: Context) -> bool:
    """In a table, a row much like another may correct it or be the next task of its array."""
    if new.id_made or old.id_made:
        return not _follows_on(new, old) and context.is_edit(new.origin, old.origin)
    if context.has_siblings(new) or context.has_siblings(old):
        if not times_differ and conflicts == 1:
            return True
        return not _follows_on(new, old) and context.is_edit(new.origin, old.origin)
    return not ((new.origin.shares_ids or old.origin.shares_ids) and _follows_on(new, old))


def _follows_on(new: Record, old: Record) -> bool:
    """Whether each row ended outside the period of the other's table, as with exports of one day each."""
    ours, theirs = new.times[END], old.times[END]
    if ours is None or theirs is None or max(new.origin.rows, old.origin.rows) < 2:
        return False
    return not _covers(new.origin, theirs) and not _covers(old.origin, ours)


def _covers(origin: Origin, end: int) -> bool:
    return origin.first_end is None or origin.last_end is None or origin.first_end <= end <= origin.last_end


def _with_shifted_times(
    new: Record, old: Record, unequal: list[int], agreements: int, conflicts: int, context: Context
) -> Likeness | None:
    """One of the two may have been read in the wrong zone."""
    shifts = [(new.times[which] or 0) - (old.times[which] or 0) for which in unequal]
    whole = [shift for shift in shifts if shift % ZONE_STEP_S == 0 and abs(shift) <= WIDEST_SHIFT_S]
    if not whole or _both_state_their_zone(new, old):
        return None
    is_twin = len(whole) == len(shifts) and max(shifts) - min(shifts) in (0, _SUMMER_TIME_S) and not conflicts
    agreements += len(whole)
    in_one_zone = new.zone is not None and new.zone == old.zone
    if new.id_made or old.id_made:
        is_telling = len(shifts) == 3 or (len(shifts) == 2 and new.user is not None and new.user == old.user)
        is_twin = is_twin and is_telling and not in_one_zone and len(set(shifts)) == 1
        return Likeness(Evidence.SHIFTED_TIMES, 0, agreements) if is_twin else None
    if is_twin and not in_one_zone and agreements > 1:
        return Likeness(Evidence.SHIFTED_TIMES, 0, agreements)
    began_alike = {shift for which, shift in zip(unequal, shifts, strict=True) if which != END} in ({whole[0]}, set())
    looks_shifted = is_twin and agreements > 2 if in_one_zone else began_alike and conflicts < min(2, agreements)
    if looks_shifted and new.origin is not old.origin and _is_not_requeued(new, old) and not context.recurs(new):
        doubt = f"is {abs(whole[0]) / 3600:g} h from a stored job with its id; name the time zone of both"
        return Likeness(Evidence.DOUBTFUL, -conflicts, agreements, doubt)
    return None


def _is_not_requeued(new: Record, old: Record) -> bool:
    return {"requeued", "preempted", "node_fail"}.isdisjoint((*new.details, *old.details))


def _both_state_their_zone(new: Record, old: Record) -> bool:
    if new.time_basis != Basis.STATED:
        return False
    return old.time_basis == Basis.STATED or (old.time_basis is None and same_source_again(new, old))


def _without_times(new: Record, old: Record, agreements: int, conflicts: int) -> Likeness | None:
    """The two have no kind of time in common."""
    if not _may_be_in_order(new, old) or not _may_be_in_order(old, new):
        return None
    again = same_source_again(new, old)
    if new.id_made or old.id_made:
        is_same = not conflicts and agreements > 0 and again
        return Likeness(Evidence.ID_ALONE, 0, agreements) if is_same else None
    if not conflicts:
        return Likeness(Evidence.ID_ALONE, 0, agreements) if agreements or new.backend == old.backend else None
    if new.origin is old.origin and new.origin.file:
        return None
    # Brokers and clouds never give an id twice. Format 1 stored tables with nothing but their ids.
    is_stub = old.time_basis is None and old.times == (None, None, None) and new.backend == old.backend
    if again or new.origin is old.origin or new.kind in ("payload", "vm") or is_stub:
        return Likeness(Evidence.ID_ALONE, -conflicts, agreements)
    if conflicts <= max(int(new.backend == old.backend), agreements):
        doubt = "has the id of a stored job and other values, and no time shows whether it is that job"
        return Likeness(Evidence.DOUBTFUL, -conflicts, agreements, doubt)
    return None


def _may_be_in_order(first: Record, second: Record) -> bool:
    """No job ends before it was submitted, or years after."""
    began = first.times[SUBMIT] if first.times[START] is None else first.times[START]
    ended = second.times[START] if second.times[END] is None else second.times[END]
    if began is None or ended is None:
        return True
    slack = 0 if first.zone == second.zone else WIDEST_SHIFT_S
    return -slack <= ended - began <= 365 * 86400
