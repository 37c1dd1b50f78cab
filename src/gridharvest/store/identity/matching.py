"""Give each new record the job that it belongs to, among the jobs that it could be."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice

from gridharvest.store.identity.comparing import (
    END,
    START,
    SUBMIT,
    ZONE_STEP_S,
    Context,
    Evidence,
    Likeness,
    Origin,
    Record,
    compare,
    ran_apart,
    same_source_again,
    sites_differ,
)

# Up to this many jobs, a record is compared with each. Among more, it is looked up by its times.
_FEW_JOBS = 8
_MOST_UNDER_A_KEY = 100
_DAY_S = 86400
# The index's key for jobs that lack a start or an end, which any record with an id may fit.
_UNTIMED = "untimed"


@dataclass(eq=False)
class Job:
    """The records of one job.

    `key` is that of its stored row or first record. `listed_by` has the tables that have a row for it already.
    """

    key: int
    records: list[Record]
    listed_by: set[Origin] = field(default_factory=set)


@dataclass
class Matches:
    """The key of each record's job, or the reason why that is in doubt, both by the record's key.

    `twin_sites` counts, by the other site, the records that equal a job of another site and were kept apart from it.
    """

    jobs: dict[int, int] = field(default_factory=dict)
    doubts: dict[int, str] = field(default_factory=dict)
    twin_sites: Counter[str] = field(default_factory=Counter)


def match(
    jobs: list[Job],
    arrivals: Sequence[Job],
    matches: Matches,
    *,
    is_edit: Callable[[Origin, Origin], bool],
    same_id: bool,
) -> None:
    """Add to `matches` the job of each of `arrivals`, oldest first: one of `jobs`, an earlier arrival, or its own."""
    context = Context([job.records for job in (*jobs, *arrivals)], is_edit, same_id)
    pool = _Pool(jobs, context, matches)
    for _, of_one_origin in groupby(arrivals, lambda arrival: arrival.records[0].origin):
        pool.take(list(of_one_origin))


class _Pool:
    """The jobs that a record may join."""

    def __init__(self, jobs: list[Job], context: Context, matches: Matches) -> None:
        self._jobs = jobs
        self._context = context
        self._matches = matches
        self._index: dict[Hashable, dict[Job, None]] = defaultdict(dict)
        self._indexed = 0
        self._zones: set[str | None] = set()

    def take(self, arrivals: list[Job]) -> None:
        """Place the records of one origin. The surest go first, so that a look-alike cannot take their job."""
        is_table = arrivals[0].records[0].in_table
        repeats: list[tuple[Job, Job]] = []
        if is_table and len(arrivals) > 1:
            arrivals, repeats = _without_repeats(arrivals)
        # Each row of a table is a job of its own, so none may join a job that another has made or taken.
        placed: list[tuple[Job, Job]] = []
        unsure = []
        for arrival in arrivals:
            best = self._best(arrival.records[0])
            if best is None or best[0].is_certain:
                self._place(arrival, best, placed if is_table else None)
            else:
                unsure.append((best[0], arrival))
        for _, arrival in sorted(unsure, key=lambda pair: pair[0], reverse=True):
            self._place(arrival, self._best(arrival.records[0]), placed if is_table else None)
        for arrival, job in placed:
            self._offer(job, is_new=job is arrival)
        for repeat, first in repeats:
            if first.key in self._matches.doubts:
                self._matches.doubts[repeat.key] = self._matches.doubts[first.key]
            else:
                self._matches.jobs[repeat.key] = self._matches.jobs[first.key]

    def _place(self, arrival: Job, best: tuple[Likeness, Job] | None, set_aside: list[tuple[Job, Job]] | None) -> None:
        """Join `arrival` to the `best` job, note it as doubtful, or make it a job of its own.

        If there is a list `set_aside`, the arrival and its job go there, and no other record can join that job yet.
        """
        if best and best[0].evidence == Evidence.DOUBTFUL:
            self._matches.doubts[arrival.key] = best[0].doubt
            return
        job = best[1] if best else arrival
        self._matches.jobs[arrival.key] = job.key
        if best:
            if set_aside is not None and self._indexed:
                for key in _keys_of(job):
                    self._index[key].pop(job, None)
            job.records += arrival.records
            job.listed_by |= arrival.listed_by
        if set_aside is None:
            self._offer(job, is_new=job is arrival)
        else:
            job.listed_by.add(arrival.records[0].origin)
            set_aside.append((arrival, job))

    def _offer(self, job: Job, *, is_new: bool) -> None:
        """Let later records find the job, by all the records that it now has."""
        if is_new:
            self._jobs.append(job)
        elif self._indexed:
            self._add_to_index(job)

    def _best(self, record: Record) -> tuple[Likeness, Job] | None:
        """Return how well `record` fits its best job, and that job, or None. A tie makes the match doubtful."""
        found: list[tuple[Likeness, Job]] = []
        is_few = len(self._jobs) <= _FEW_JOBS
        for job in self._jobs if is_few else self._look_up(record):
            if record.origin not in job.listed_by and (likeness := self._likeness(record, job)):
                found.append((likeness, job))
                if likeness.is_certain and not is_few and record.site == job.records[0].site:
                    break
        if len(found) < 2:
            return found[0] if found else None
        best, job = max(found, key=lambda pair: pair[0])
        tied = {_place_and_times(other) for likeness, other in found if likeness == best}
        any_will_do = record.in_table and best.is_certain and len({place for place, _ in tied}) == 1
        if len(tied) > 1 and not any_will_do:
            doubt = f"fits {len(tied)} stored jobs equally well; add its times, cluster, site or time zone"
            return best._replace(evidence=Evidence.DOUBTFUL, doubt=doubt), job
        return best, job

    def _likeness(self, record: Record, job: Job) -> Likeness | None:
        """Return how well `record` fits the records of `job`, or None if it is another job."""
        if any(ran_apart(record, old) for old in job.records):
            return None
        if not (self._context.same_id or record.id_made or all(old.id_made for old in job.records)):
            return None
        each = [compare(record, old, self._context) for old in job.records]
        best = max(filter(None, each), default=None)
        # Weak evidence from one record of a job does not stand against another that is plainly not this one.
        if best is None or (best.evidence <= Evidence.ID_ALONE and None in each):
            return None
        other_site = next((old.site for old in job.records if sites_differ(record, old)), None)
        if other_site is None:
            return best
        is_twin = best.evidence >= Evidence.SHIFTED_TIMES and not best.conflicts
        if is_twin and any(same_source_again(record, old) or old.site == record.site for old in job.records):
            return best
        if best.is_certain:
            self._matches.twin_sites[other_site] += 1
        return None

    def _look_up(self, record: Record) -> Iterator[Job]:
        """Yield the jobs that share a key of the index with `record`, the likeliest first."""
        for job in self._jobs[self._indexed :]:
            self._add_to_index(job)
        self._indexed = len(self._jobs)
        keys = list(_exact_keys(record))
        if self._zones != {record.zone}:
            for which, offset, day in _shift_keys(record):
                keys += [(which, offset, near) for near in (day, day - 1, day + 1)]
        if not record.id_made:
            keys.append(_UNTIMED)
        seen = set()
        for key in keys:
            for job in islice(self._index.get(key, ()), _MOST_UNDER_A_KEY):
                if job not in seen:
                    seen.add(job)
                    yield job

    def _add_to_index(self, job: Job) -> None:
        self._zones.update(record.zone if record.time_basis is not None else "" for record in job.records)
        for key in _keys_of(job):
            self._index[key][job] = None


def _without_repeats(arrivals: list[Job]) -> tuple[list[Job], list[tuple[Job, Job]]]:
    """Return a table's distinct rows, and a pair for each row that only repeats another: the repeat and the first."""
    firsts: dict[int, Job] = {}
    repeats = []
    for arrival in arrivals:
        first = firsts.setdefault(arrival.records[0].digest, arrival)
        if first is not arrival:
            repeats.append((arrival, first))
    return list(firsts.values()), repeats


def _place_and_times(job: Job) -> tuple[Hashable, Hashable]:
    first = job.records[0]
    return (first.site, first.cluster), first.times


def _keys_of(job: Job) -> Iterator[Hashable]:
    for record in job.records:
        yield from _exact_keys(record)
        yield from _shift_keys(record)
        if None in record.times[START:]:
            yield _UNTIMED


def _exact_keys(record: Record) -> Iterator[Hashable]:
    """Yield the index keys that an equal record would share, the most telling first."""
    yield record.digest
    yield record.clocks, record.details
    for which in (END, START, SUBMIT):
        for time in {record.times[which], record.clocks[which]} - {None}:
            yield which, time


def _shift_keys(record: Record) -> Iterator[tuple[int, int, int]]:
    """Yield what a wrong zone leaves of the end and the start: the offset in the quarter hour, and roughly the day."""
    for which in (END, START):
        if (time := record.times[which]) is not None:
            yield which, time % ZONE_STEP_S, time // _DAY_S
