"""Choose which of a table's columns to read. A name is only a hint: where the values can check it, they do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

from gridharvest.adapters.backends.table.column_names import KINDS, Candidate, Match, scale_of, units_of
from gridharvest.adapters.backends.table.proposals import column_option
from gridharvest.adapters.backends.table.sample import Sample
from gridharvest.adapters.record import TIME_COLUMNS
from gridharvest.adapters.tables.reading import Kind
from gridharvest.common.errors import InputError

Values = Sequence[float | None]

_LIKELY_UNITS = ("s", "ms", "min", "h", "us", "ns")
# Each is checked against the columns before it.
_DURATIONS = ("wall_s", "wait_s", "time_limit_s", "cpu_s")
# By what share a typical run time may differ from end minus start; less if the name may also mean the limit.
_TOLERANCE = 0.2
_AMBIGUOUS_TOLERANCE = 0.02
_FLAG_OR_OFFSET = r"(?i)^\s*([1-9]\d{0,7}(\.\d*)?|true|yes)\s*$"
PLAIN_NUMBER = r"^\s*[\d.]+\s*$"
_HOST_LIST = r"^\s*(\[|[A-Za-z][\w.-]*[\d\[])"
_MILLISECOND_TIME = r"^\s*\d{12,}"


@dataclass(frozen=True)
class Choice(Candidate):
    """The candidate that is read. `remark` tells the user what was assumed or found."""

    remark: str = ""


def choose(found: Mapping[str, Sequence[Candidate]], sample: Sample) -> dict[str, Choice]:
    """Return, for each of our columns that the table has, which of the `found` candidates to read.

    Raises `InputError` for a run time whose unit is in doubt, since leaving it out would not be safe either.
    """
    found = _without_false_times(found, sample)
    chosen: dict[str, Choice] = {}
    for target in sorted(found, key=lambda target: _DURATIONS.index(target) if target in _DURATIONS else -1):
        taken = {choice.place for choice in chosen.values()}
        best = found[target][0]
        if best.match in (Match.MAPPED, Match.OWN):
            chosen[target] = _choice(best)
            continue
        candidates = [
            candidate for candidate in found[target] if candidate.match is best.match and candidate.place not in taken
        ]
        if candidates and (choice := _by_common_name(candidates, chosen, sample)):
            chosen[target] = choice

    if "nodes" in chosen and _holds_hosts(chosen["nodes"], sample):
        chosen.setdefault("hosts", replace(chosen.pop("nodes"), target="hosts", remark="a list"))
    if "queue" in chosen and chosen["queue"].match is not Match.MAPPED and _holds_waits(chosen, sample):
        queue = chosen.pop("queue")
        chosen.setdefault("wait_s", replace(queue, target="wait_s", remark="it equals start minus submission"))
        if others := found["queue"][1:]:
            chosen["queue"] = _choice(others[0])
    return chosen


def _without_false_times(found: Mapping[str, Sequence[Candidate]], sample: Sample) -> dict[str, Sequence[Candidate]]:
    """Return `found` without the flags and offsets that, beside real dates, have a name such as `finished`."""
    times = [candidate for target in TIME_COLUMNS for candidate in found.get(target, ())]
    undated = [time for time in times if not sample.is_dated(time.field)]
    not_times = [
        time for time in undated if time.match is Match.COMMON and sample.matching(time.field, _FLAG_OR_OFFSET)
    ]
    if len(undated) == len(times):
        return dict(found)
    kept = {
        target: [candidate for candidate in candidates if candidate not in not_times]
        for target, candidates in found.items()
    }
    return {target: candidates for target, candidates in kept.items() if candidates}


def _choice(candidate: Candidate, unit: str | None = None, remark: str = "") -> Choice:
    return Choice(candidate.name, candidate.place, candidate.target, candidate.match, candidate.unit or unit, remark)


def _by_common_name(candidates: Sequence[Candidate], chosen: Mapping[str, Choice], sample: Sample) -> Choice | None:
    """Return the choice among equally good candidates for one column, or None if the values leave it in doubt."""
    first = candidates[0]
    if first.target == "wall_s":
        return _run_time(candidates, chosen, sample)
    if first.target == "job_id" and first.match is Match.AMBIGUOUS:
        return next((_choice(candidate) for candidate in candidates if _is_unique(candidate, sample)), None)
    if KINDS[first.target] is Kind.TEXT:
        return _choice(first)
    if first.target in TIME_COLUMNS and len(candidates) > 1:
        # Beside the full time, a table may have the day alone.
        exact = [
            candidate
            for candidate in candidates
            if any(time and time % 86400 for time in sample.numbers(candidate.field))
        ]
        candidates = exact or candidates
        first = candidates[0]
    if _disagree(candidates, sample):
        return None
    if first.target == "time_limit_s":
        return _time_limit(first, chosen, sample)
    if first.target == "wait_s" and {"submitted_at", "started_at"} <= chosen.keys():
        # The times say it exactly, and a table's own wait may count from eligibility.
        return None
    if KINDS[first.target] is Kind.DURATION:
        return _in_seconds(first, chosen, sample)
    if first.unit is None and first.target not in TIME_COLUMNS and units_of(first.target):
        return None
    return _choice(first, remark="the request, for want of the allocation" if first.match is Match.REQUESTED else "")


def _is_unique(candidate: Candidate, sample: Sample) -> bool:
    texts = sample.texts(candidate.field)
    return bool(texts) and len(set(texts)) == len(texts)


def _disagree(candidates: Sequence[Candidate], sample: Sample) -> bool:
    return any(sample.numbers(candidate.field) != sample.numbers(candidates[0].field) for candidate in candidates[1:])


def _states_unit(candidate: Candidate, sample: Sample) -> bool:
    """Return whether the column states its unit, in its name or, as 1:30:00 does, in its cells."""
    field = candidate.field
    return candidate.unit is not None or sample.numbers(field) == sample.numbers(field._replace(scale=2))


def _in_seconds(candidate: Candidate, chosen: Mapping[str, Choice], sample: Sample) -> Choice | None:
    """Return a duration that nothing can check as seconds, or None if the table shows signs of another unit."""
    if _states_unit(candidate, sample):
        return _choice(candidate)
    values = set(filter(None, sample.numbers(candidate.field)))
    if (
        any(sample.matching(chosen[time].field, _MILLISECOND_TIME) for time in TIME_COLUMNS if time in chosen)
        or ("wall_s" in chosen and chosen["wall_s"].field.scale != 1)
        or (len(values) > 20 and not any(value % 1000 for value in values))
    ):
        return None
    return _choice(candidate, remark="seconds, assumed")


def _spans(chosen: Mapping[str, Choice], sample: Sample, first: str, last: str) -> Values:
    """Return each row's seconds from our column `first` to `last`, or no rows if the table lacks either."""
    return sample.between(chosen[first].field, chosen[last].field) if {first, last} <= chosen.keys() else []


def _pairs(values: Values, others: Values) -> list[tuple[float, float]]:
    """Return both values of each row in which both are above zero."""
    pairs = zip(values, others, strict=False)
    return [(value, other) for value, other in pairs if value and other and value > 0 and other > 0]


def _factors(candidate: Candidate, sample: Sample) -> dict[str | None, float]:
    """Return the units that the column may be in, and by what each would multiply its values."""
    return {None: 1} if _states_unit(candidate, sample) else {unit: scale_of(unit, "wall_s") for unit in _LIKELY_UNITS}


def _run_time(candidates: Sequence[Candidate], chosen: Mapping[str, Choice], sample: Sample) -> Choice | None:
    """Return the column and unit that best fit the end minus the start, or None if an ambiguous name does not fit."""
    spans = _spans(chosen, sample, "started_at", "ended_at")
    # A minute is added because times may be cut to whole minutes.
    misfits = {
        (candidate, unit): median_low(abs(value * factor - span) / (span + 60) for value, span in pairs)
        for candidate in candidates
        if (pairs := _pairs(sample.numbers(candidate.field), spans))
        for unit, factor in _factors(candidate, sample).items()
    }
    first = candidates[0]
    ambiguous = first.match is Match.AMBIGUOUS
    if misfits:
        candidate, unit = min(misfits, key=misfits.__getitem__)
        if misfits[candidate, unit] <= (_AMBIGUOUS_TOLERANCE if ambiguous else _TOLERANCE):
            return _choice(candidate, unit, "it fits end minus start" if unit not in (None, "s") else "")
    if ambiguous:
        return None
    unit = None
    if misfits:
        doubt = "is not end minus start, in any unit"
    elif _disagree(candidates, sample):
        doubt = f"and {candidates[1].name!r} differ"
    elif choice := _in_seconds(first, chosen, sample):
        return choice
    else:
        doubt = "may be in milliseconds"
        unit = "ms"
    raise InputError(
        f"{sample.origin}: {first.name!r} {doubt}. If it is the run time, give "
        f"{column_option(first.name, 'wall_s', unit or first.unit or 's')} with the right unit; "
        f"{column_option(first.name, '')} leaves it unread"
    )


def _time_limit(candidate: Candidate, chosen: Mapping[str, Choice], sample: Sample) -> Choice | None:
    """Return the limit with the unit in which jobs reach it and go no further, or None if no unit does that.

    Limits come in minutes as often as in seconds, so seconds are never assumed.
    """
    if candidate.match is not Match.AMBIGUOUS and _states_unit(candidate, sample):
        return _choice(candidate)
    runs = (
        sample.numbers(chosen["wall_s"].field)
        if "wall_s" in chosen
        else _spans(chosen, sample, "started_at", "ended_at")
    )
    pairs = _pairs(sample.numbers(candidate.field), runs)
    for unit, factor in _factors(candidate, sample).items():
        shares = [run / (limit * factor) for limit, run in pairs]
        reached = sum(0.99 <= share <= 1.1 for share in shares)
        overran = sum(share > 1.5 for share in shares)
        below = sum(share < 0.9 for share in shares)
        if reached > overran and below and overran <= 0.01 * len(shares):
            return _choice(candidate, unit, "jobs end at it")
    return None


def _holds_hosts(nodes: Choice, sample: Sample) -> bool:
    """Return whether the column taken for the count of nodes lists their names instead."""
    field = nodes.field
    return sample.is_list(field) or bool(
        sample.matching(field, _HOST_LIST) and not sample.matching(field, PLAIN_NUMBER)
    )


def _holds_waits(chosen: Mapping[str, Choice], sample: Sample) -> bool:
    """Return whether the column taken for the queue holds the time in the queue, as in some traces."""
    field = chosen["queue"].field._replace(kind=Kind.NUMBER)
    if not sample.matching(field, PLAIN_NUMBER):
        return False
    pairs = _pairs(sample.numbers(field), _spans(chosen, sample, "submitted_at", "started_at"))
    equal = [value for value, wait in pairs if abs(value - wait) < 1]
    return len(equal) > 0.8 * len(pairs) and (len(set(equal)) > 1 or max(equal) > 9)
