"""Decide whether two records describe the same attempt of the same job."""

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
_LONGEST_LIFE_S = 365 * 86400

# Submission, start and end, in whole seconds, since formats round them differently.
Times = tuple[int | None, int | None, int | None]
SUBMIT, START, END = range(3)


@dataclass(frozen=True, eq=False)
class Origin:
    """A source or file, as read with one set of options. `number` is None for a row of format 1.

    `file` is a digest of the path of a file that was read whole. For a table, `rows` counts its rows, `first_end` and
    `last_end` bound their ends, and `shares_ids` says whether several of its jobs have one id.
    """

    number: int | None
    source: str | None = None
    file: str | None = None
    rows: int = 0
    first_end: int | None = None
    last_end: int | None = None
    shares_ids: bool = False

    def succeeds(self, other: "Origin") -> bool:
        """Return whether this is the same source or path as `other`, with new content or options."""
        return self is not other and other.number is not None and (self.source, self.file) == (other.source, other.file)


class Record(NamedTuple):
    """The values by which a record or a stored reading is compared.

    `clocks` are its `times` as the clocks of its `zone` showed them. `id_made` is set if it had no id of its own.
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
    """How well two records match; the greater of two is the better. For that reason `conflicts` is zero or negative."""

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
        """Return whether `row` shares its id and start with another of its table, as array tasks do."""
        return len(self._rows_by_beginning[_beginning(row)]) > 1

    def recurs(self, record: Record) -> bool:
        """Return whether over two jobs share the record's offset in the quarter hour, as hourly runs do."""
        return any(self._jobs_by_offset[offset] > 2 for offset in _quarter_hour_offsets(record))

    @cached_property
    def _rows_by_beginning(self) -> dict[Hashable, set[int]]:
        digests = defaultdict(set)
        for record in chain.from_iterable(self.jobs):
            digests[_beginning(record)].add(record.digest)
        return digests

    @cached_property
    def _jobs_by_offset(self) -> Counter[Hashable]:
        return Counter(offset for records in self.jobs for offset in _quarter_hour_offsets(records[0]))


def _beginning(record: Record) -> Hashable:
    return record.origin, record.times[START] or record.times[SUBMIT]


def _quarter_hour_offsets(record: Record) -> set[Hashable]:
    return {(which, time % ZONE_STEP_S) for which, time in enumerate(record.times) if time is not None}


def ran_apart(new: Record, old: Record) -> bool:
    """Return whether the two name different clusters, or come from different layers or back ends."""
    if new.cluster and old.cluster and new.cluster != old.cluster:
        return True
    if new.in_table != old.in_table:
        row, other = (new, old) if new.in_table else (old, new)
        return other.backend == "probe" or row.kind not in ("job", other.kind)
    if new.kind != old.kind:
        return True
    if new.kind == "vm" and new.attempt != old.attempt and new.times[START] != old.times[START]:
        return True
    return not new.in_table and new.backend != old.backend


def sites_differ(new: Record, old: Record) -> bool:
    """Return whether the two have different sites, of which neither is only a default."""
    return new.site != old.site and Basis.ASSUMED not in (new.site_basis, old.site_basis)


def same_source_again(new: Record, old: Record) -> bool:
    """Return whether `new` is a later reading of the source or path that gave `old`."""
    if old.origin.number is None:
        return new.source == old.source != "import"
    return new.origin.succeeds(old.origin)


def compare(new: Record, old: Record, context: Context) -> Likeness | None:
    """Return how alike two records are, or None if they are different jobs.

    The two have the same id, or one of them has none.
    """
    agreements, conflicts = _count_agreements(new, old)
    equal, unequal = _compare_times(new.times, old.times)
    if unequal and new.zone and old.zone and new.zone != old.zone:
        # One of the zones may be wrong, and then the clocks agree better than the instants.
        equal_clocks, unequal_clocks = _compare_times(new.clocks, old.clocks)
        new_by_clock = new._replace(times=new.clocks)
        old_by_clock = old._replace(times=old.clocks)
        if len(equal_clocks) > len(equal) or (not equal and _start_together(new_by_clock, old_by_clock)):
            equal = equal_clocks
            unequal = unequal_clocks
            new = new_by_clock
            old = old_by_clock
    if not equal and _start_together(new, old):
        equal = [START]

    if _users_differ(new, old):
        return _with_another_user(new, old, len(equal) > 1 and not unequal and not conflicts, agreements)
    if equal:
        return _with_a_time_in_common(new, old, equal, unequal, agreements, conflicts, context)
    if unequal:
        return _with_shifted_times(new, old, unequal, agreements, conflicts, context)
    return _without_times(new, old, agreements, conflicts)


def _count_agreements(new: Record, old: Record) -> tuple[int, int]:
    """Return how many of the values that both records have agree, and how many conflict."""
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


def _compare_times(ours: Times, theirs: Times) -> tuple[list[int], list[int]]:
    """Return which of SUBMIT, START and END are equal, and which differ, among those that both have."""
    equal: list[int] = []
    unequal: list[int] = []
    for which in (SUBMIT, START, END):
        if ours[which] is None or theirs[which] is None:
            continue
        if ours[which] == theirs[which]:
            equal.append(which)
        else:
            unequal.append(which)
    return equal, unequal


def _users_differ(new: Record, old: Record) -> bool:
    """Return whether the two records surely have different owners.

    A number may be the uid of a name. A virtual machine can change hands, and clouds name an owner in two ways.
    """
    if new.user is None or old.user is None or new.user == old.user or new.kind == "vm":
        return False
    return new.user.isdigit() == old.user.isdigit()


def _with_another_user(new: Record, old: Record, otherwise_equal: bool, agreements: int) -> Likeness | None:
    """Compare two records whose users differ. Only a later reading by the same source can correct a user."""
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
    """Compare two records that agree in the times listed in `equal`, and differ in those in `unequal`."""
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
    """Return whether the records come from two different logs, neither of them a table."""
    return not (new.in_table or old.in_table or old.origin.number is None or same_source_again(new, old))


def _is_one_run(new: Record, old: Record, equal: list[int]) -> bool:
    """Return whether the two runs start together or overlap, which two runs of one job cannot.

    Two records that never started are one run if they were submitted together.
    """
    if START in equal:
        return True
    ours = _span(new)
    theirs = _span(old)
    if ours and theirs:
        return max(ours[0], theirs[0]) < min(ours[1], theirs[1])
    return SUBMIT in equal and new.times[START] is None and old.times[START] is None and not (ours or theirs)


def _start_together(new: Record, old: Record) -> bool:
    """Return whether both runs start in the same second, also where a record gives only its end and run time."""
    ours = _span(new)
    theirs = _span(old)
    return ours is not None and theirs is not None and ours[0] == theirs[0]


def _span(record: Record) -> tuple[int, int] | None:
    """Return the record's start and end, or None if they are not both known."""
    _, start, end = record.times
    if start is None and end is not None and record.wall_s:
        start = end - record.wall_s
    return None if start is None or end is None else (start, end)


def _corrects_a_row(new: Record, old: Record, times_differ: bool, conflicts: int, context: Context) -> bool:
    """Return whether the row `new` corrects `old`, and is not just the next task of its array."""
    if new.id_made or old.id_made:
        return not _follows_on(new, old) and context.is_edit(new.origin, old.origin)
    if context.has_siblings(new) or context.has_siblings(old):
        if not times_differ and conflicts == 1:
            return True
        return not _follows_on(new, old) and context.is_edit(new.origin, old.origin)
    return not ((new.origin.shares_ids or old.origin.shares_ids) and _follows_on(new, old))


def _follows_on(new: Record, old: Record) -> bool:
    """Return whether each row ended outside the period of the other's table, as with exports of one day each."""
    ours = new.times[END]
    theirs = old.times[END]
    if ours is None or theirs is None or max(new.origin.rows, old.origin.rows) < 2:
        return False
    return not _covers(new.origin, theirs) and not _covers(old.origin, ours)


def _covers(origin: Origin, end: int) -> bool:
    return origin.first_end is None or origin.last_end is None or origin.first_end <= end <= origin.last_end


def _with_shifted_times(
    new: Record, old: Record, unequal: list[int], agreements: int, conflicts: int, context: Context
) -> Likeness | None:
    """Compare two records that differ in all their times, as they would if one was read in the wrong zone."""
    shifts = [(new.times[which] or 0) - (old.times[which] or 0) for which in unequal]
    zone_shifts = [shift for shift in shifts if shift % ZONE_STEP_S == 0 and abs(shift) <= WIDEST_SHIFT_S]
    if not zone_shifts or _both_state_their_zone(new, old):
        return None
    is_twin = len(zone_shifts) == len(shifts) and max(shifts) - min(shifts) in (0, _SUMMER_TIME_S) and not conflicts
    agreements += len(zone_shifts)
    in_one_zone = new.zone is not None and new.zone == old.zone
    if new.id_made or old.id_made:
        is_telling = len(shifts) == 3 or (len(shifts) == 2 and new.user is not None and new.user == old.user)
        is_twin = is_twin and is_telling and not in_one_zone and len(set(shifts)) == 1
        return Likeness(Evidence.SHIFTED_TIMES, 0, agreements) if is_twin else None
    if is_twin and not in_one_zone and agreements > 1:
        return Likeness(Evidence.SHIFTED_TIMES, 0, agreements)
    if in_one_zone:
        looks_shifted = is_twin and agreements > 2
    else:
        began_alike = all(shift == zone_shifts[0] for which, shift in zip(unequal, shifts, strict=True) if which != END)
        looks_shifted = began_alike and conflicts < min(2, agreements)
    if looks_shifted and new.origin is not old.origin and _is_not_requeued(new, old) and not context.recurs(new):
        doubt = f"is {abs(zone_shifts[0]) / 3600:g} h from a stored job with its id; name the time zone of both"
        return Likeness(Evidence.DOUBTFUL, -conflicts, agreements, doubt)
    return None


def _is_not_requeued(new: Record, old: Record) -> bool:
    return {"requeued", "preempted", "node_fail"}.isdisjoint((*new.details, *old.details))


def _both_state_their_zone(new: Record, old: Record) -> bool:
    if new.time_basis != Basis.STATED:
        return False
    return old.time_basis == Basis.STATED or (old.time_basis is None and same_source_again(new, old))


def _without_times(new: Record, old: Record, agreements: int, conflicts: int) -> Likeness | None:
    """Compare two records that have no kind of time in common."""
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
    """Return whether one job could have begun as `first` says and ended as `second` says, within a year."""
    began = first.times[SUBMIT] if first.times[START] is None else first.times[START]
    ended = second.times[START] if second.times[END] is None else second.times[END]
    if began is None or ended is None:
        return True
    slack = 0 if first.zone == second.zone else WIDEST_SHIFT_S
    return -slack <= ended - began <= _LONGEST_LIFE_S
