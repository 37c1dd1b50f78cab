"""Choose which of a table's columns to read. A name is only a hint: where the values can check it, they do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

from gridharvest.adapters.backends.table.column_names import KINDS, Candidate, Ground, scale_of, units_of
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
_TOLERANCE, _AMBIGUOUS_TOLERANCE = 0.2, 0.02
_FLAG_OR_OFFSET = r"(?i)^\s*([1-9]\d{0,7}(\.\d*)?|true|yes)\s*$"
_PLAIN_NUMBER = r"^\s*[\d.]+\s*$"
_HOST_LIST = r"^\s*(\[|[A-Za-z][\w.-]*[\d\[])"
_MILLISECOND_TIME = r"^\s*\d{12,}"


@dataclass(frozen=True)
class Choice(Candidate):
    """`remark` says what was assumed or found."""

    remark: str = ""


def choose(found: Mapping[str, Sequence[Candidate]], sample: Sample) -> dict[str, Choice]:
    """The table's column for each of ours that it has.

    Raises `InputError` for a run time whose unit is in doubt, since leaving it out would not be safe either.
    """
    found = _without_false_times(found, sample)
    chosen: dict[str, Choice] = {}
    for target in sorted(found, key=lambda target: _DURATIONS.index(target) if target in _DURATIONS else -1):
        taken = {choice.place for choice in chosen.values()}
        best = found[target][0]
        if best.ground in (Ground.MAPPED, Ground.OWN):
            chosen[target] = _choice(best)
            continue
        rivals = [rival for rival in found[target] if rival.ground is best.ground and rival.place not in taken]
        if rivals and (choice := _by_common_name(rivals, chosen, sample)):
            chosen[target] = choice

    if "nodes" in chosen and _holds_hosts(chosen["nodes"], sample):
        chosen.setdefault("hosts", replace(chosen.pop("nodes"), target="hosts", remark="a list"))
    if "queue" in chosen and chosen["queue"].ground is not Ground.MAPPED and _holds_waits(chosen, sample):
        queue = chosen.pop("queue")
        chosen.setdefault("wait_s", replace(queue, target="wait_s", remark="it equals start minus submission"))
        if others := found["queue"][1:]:
            chosen["queue"] = _choice(others[0])
    return chosen


def _without_false_times(found: Mapping[str, Sequence[Candidate]], sample: Sample) -> dict[str, Sequence[Candidate]]:
    """Beside real dates, small numbers under a name such as `finished` are flags or offsets."""
    times = [rival for target in TIME_COLUMNS for rival in found.get(target, ())]
    undated = [time for time in times if not sample.is_dated(time.field)]
    false = [time for time in undated if time.ground is Ground.COMMON and sample.matching(time.field, _FLAG_OR_OFFSET)]
    if len(undated) == len(times):
        return dict(found)
    kept = {target: [rival for rival in rivals if rival not in false] for target, rivals in found.items()}
    return {target: rivals for target, rivals in kept.items() if rivals}


def _choice(candidate: Candidate, unit: str | None = None, remark: str = "") -> Choice:
    return Choice(candidate.name, candidate.place, candidate.target, candidate.ground, candidate.unit or unit, remark)


def _by_common_name(rivals: Sequence[Candidate], chosen: Mapping[str, Choice], sample: Sample) -> Choice | None:
    first = rivals[0]
    if first.target == "wall_s":
        return _run_time(rivals, chosen, sample)
    if first.target == "job_id" and first.ground is Ground.AMBIGUOUS:
        distinct = (rival for rival in rivals if len(ids := sample.texts(rival.field)) == len(set(ids)) > 0)
        return next(map(_choice, distinct), None)
    if KINDS[first.target] is Kind.TEXT:
        return _choice(first)
    if first.target in TIME_COLUMNS and len(rivals) > 1:
        # Beside the full time, a table may have the day alone.
        exact = [rival for rival in rivals if any(time and time % 86400 for time in sample.numbers(rival.field))]
        rivals = exact or rivals
        first = rivals[0]
    if _disagree(rivals, sample):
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
    return _choice(first, remark="the request, for want of the allocation" if first.ground is Ground.REQUESTED else "")


def _disagree(rivals: Sequence[Candidate], sample: Sample) -> bool:
    return any(sample.numbers(rival.field) != sample.numbers(rivals[0].field) for rival in rivals[1:])


def _states_unit(candidate: Candidate, sample: Sample) -> bool:
    """In its name, or in its cells, as 1:30:00 does."""
    field = candidate.field
    return candidate.unit is not None or sample.numbers(field) == sample.numbers(field._replace(scale=2))


def _in_seconds(candidate: Candidate, chosen: Mapping[str, Choice], sample: Sample) -> Choice | None:
    """For a duration that nothing can check. None if the table shows signs of another unit."""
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
    return sample.between(chosen[first].field, chosen[last].field) if {first, last} <= chosen.keys() else []


def _pairs(values: Values, others: Values) -> list[tuple[float, float]]:
    """The rows in which both are above zero."""
    pairs = zip(values, others, strict=False)
    return [(value, other) for value, other in pairs if value and other and value > 0 and other > 0]


def _factors(candidate: Candidate, sample: Sample) -> dict[str | None, float]:
    """The units that the column may be in, and by what each would multiply its values."""
    return {None: 1} if _states_unit(candidate, sample) else {unit: scale_of(unit, "wall_s") for unit in _LIKELY_UNITS}


def _run_time(rivals: Sequence[Candidate], chosen: Mapping[str, Choice], sample: Sample) -> Choice | None:
    spans = _spans(chosen, sample, "started_at", "ended_at")
    # A minute is added because times may be cut to whole minutes.
    misfits = {
        (rival, unit): median_low(abs(value * factor - span) / (span + 60) for value, span in pairs)
        for rival in rivals
        if (pairs := _pairs(sample.numbers(rival.field), spans))
        for unit, factor in _factors(rival, sample).items()
    }
    first = rivals[0]
    ambiguous = first.ground is Ground.AMBIGUOUS
    if misfits:
        rival, unit = min(misfits, key=misfits.__getitem__)
        if misfits[rival, unit] <= (_AMBIGUOUS_TOLERANCE if ambiguous else _TOLERANCE):
            return _choice(rival, unit, "it fits end minus start" if unit not in (None, "s") else "")
    if ambiguous:
        return None
    if misfits:
        doubt, unit = "is not end minus start, in any unit", None
    elif _disagree(rivals, sample):
        doubt, unit = f"and {rivals[1].name!r} differ", None
    elif choice := _in_seconds(first, chosen, sample):
        return choice
    else:
        doubt, unit = "may be in milliseconds", "ms"
    raise InputError(
        f"{sample.origin}: {first.name!r} {doubt}. If it is the run time, give "
        f"{column_option(first.name, 'wall_s', unit or first.unit or 's')} with the right unit; "
        f"{column_option(first.name, '')} leaves it unread"
    )


def _time_limit(candidate: Candidate, chosen: Mapping[str, Choice], sample: Sample) -> Choice | None:
    """Limits come in minutes as often as in seconds. The unit shows where jobs reach their limit and go no further."""
    if candidate.ground is not Ground.AMBIGUOUS and _states_unit(candidate, sample):
        return _choice(candidate)
    runs = (
        sample.numbers(chosen["wall_s"].field)
        if "wall_s" in chosen
        else _spans(chosen, sample, "started_at", "ended_at")
    )
    pairs = _pairs(sample.numbers(candidate.field), runs)
    for unit, factor in _factors(candidate, sample).items():
        shares = [run / (limit * factor) for limit, run in pairs]
        reached, overran = sum(0.99 <= share <= 1.1 for share in shares), sum(share > 1.5 for share in shares)
        below = sum(share < 0.9 for share in shares)
        if reached > overran and below and overran <= 0.01 * len(shares):
            return _choice(candidate, unit, "jobs end at it")
    return None


def _holds_hosts(nodes: Choice, sample: Sample) -> bool:
    field = nodes.field
    return sample.is_list(field) or bool(
        sample.matching(field, _HOST_LIST) and not sample.matching(field, _PLAIN_NUMBER)
    )


def _holds_waits(chosen: Mapping[str, Choice], sample: Sample) -> bool:
    """Some traces call the time in the queue `queue`."""
    field = chosen["queue"].field._replace(kind=Kind.NUMBER)
    if not sample.matching(field, _PLAIN_NUMBER):
        return False
    pairs = _pairs(sample.numbers(field), _spans(chosen, sample, "submitted_at", "started_at"))
    equal = [value for value, wait in pairs if abs(value - wait) < 1]
    return len(equal) > 0.8 * len(pairs) and (len(set(equal)) > 1 or max(equal) > 9)
