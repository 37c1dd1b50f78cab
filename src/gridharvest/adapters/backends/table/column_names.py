"""What the names of a job table's columns may mean, and the units in which a column may be given.

A name is known from the user's mapping, from the jobs view, or from common use.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gridharvest.adapters.record import COLUMNS, TIME_COLUMNS
from gridharvest.adapters.tables.header import column_key
from gridharvest.adapters.tables.reading import Field, Kind
from gridharvest.common.errors import InputError

_NUMBER_TYPES = ("INTEGER", "BIGINT", "DOUBLE")
_SECONDS = (
    {"ns": 1e-9, "us": 1e-6, "ms": 1e-3}
    | dict.fromkeys(("s", "sec", "secs", "seconds"), 1)
    | dict.fromkeys(("min", "mins", "minutes"), 60)
    | dict.fromkeys(("h", "hr", "hrs", "hours"), 3600)
    | dict.fromkeys(("d", "days"), 86400)
)
# Schedulers mean powers of 1024 by either spelling.
_BYTES = {"B": 1, "bytes": 1} | {
    prefix + ending: 1024**power for power, prefix in enumerate("KMGT", 1) for ending in ("iB", "B")
}
# By the ending of the column's name.
_UNITS: dict[str, dict[str, float]] = {
    "s": _SECONDS,
    "at": _SECONDS,
    "bytes": _BYTES,
    "j": {"J": 1, "joules": 1, "kJ": 1e3, "MJ": 1e6, "Wh": 3600, "kWh": 3.6e6},
    "w": {"W": 1, "watts": 1, "kW": 1e3},
    "utilization": {"%": 0.01, "percent": 0.01},
}

# Mean watts of the whole job and of each of its nodes. They are stored as `energy_j`.
POWER_COLUMNS = ("power_w", "power_per_node_w")
KINDS = (
    {name: Kind.NUMBER if column.type in _NUMBER_TYPES else Kind.TEXT for name, column in COLUMNS.items()}
    | {name: Kind.DURATION for name in COLUMNS if name.endswith("_s")}
    | dict.fromkeys(TIME_COLUMNS, Kind.TIME)
    | dict.fromkeys(POWER_COLUMNS, Kind.NUMBER)
    | {"exit_code": Kind.EXIT_CODE}
)


def units_of(column: str) -> dict[str, float]:
    """Return the units that our `column` may be given in, each with its worth in the column's own unit."""
    return _UNITS.get(column.rpartition("_")[2], {})


def scale_of(unit: str, column: str) -> float:
    """Return the factor from `unit`, a name or a plain number, to the column's own. Raises `InputError` if unknown."""
    units = units_of(column)
    if not units and COLUMNS[column].type not in _NUMBER_TYPES:
        raise InputError(f"{column} is no number, and takes no unit")
    if re.fullmatch(r"\d{1,15}(\.\d+)?", unit) and float(unit):
        return float(unit)
    for name, scale in units.items():
        if name.lower() == unit.lower():
            return scale
    raise InputError(
        f"unknown unit {unit!r} for {column}; give {''.join(f'{name}, ' for name in units)}a factor such as 64"
    )


class Match(Enum):
    """How a table's column came to be taken for one of ours. Of several candidates, the earliest kind of match wins."""

    MAPPED = auto()
    OWN = auto()
    ALLOCATED = auto()
    COMMON = auto()
    REQUESTED = auto()
    # The name means different things in different tables, so the values must show which.
    AMBIGUOUS = auto()


def _time_spellings(*events: str) -> str:
    """Return the common names of a column with the time of these events, with spaces between them."""
    forms = (
        "{}",
        "{}_time",
        "time_{}",
        "{}_at",
        "{}_date",
        "{}_datetime",
        "{}_timestamp",
        "{}_ts",
        "job_{}",
        "job_{}_time",
    )
    return " ".join(form.format(event) for event in events for form in forms)


def _spellings(things: str, *forms: str) -> str:
    """Return each of the words in `things` in each of `forms`, with spaces between them."""
    return " ".join(form.format(thing) for thing in things.split() for form in forms)


_SIZES = {"cores": "cores cpus processors procs core cpu", "nodes": "nodes node", "gpus": "gpus gpu"}
_COUNTED = ("num_{}", "n{}", "{}_num", "{}_count", "number_of_{}")
_WALL_TIME = "wall_time wallclock wallclock_time"
_NAMES = {
    Match.ALLOCATED: {
        size: _spellings(things, "alloc_{}", "allocated_{}", "{}_alloc", "{}_allocated", "num_{}_alloc")
        for size, things in _SIZES.items()
    },
    Match.COMMON: {
        "job_id": "id_job job_number job_nr job_no",
        "state": "job_state status job_status",
        "exit_code": "exit_status return_code",
        "user_name": "user owner login user_id id_user uid",
        "group_name": "account project project_name project_id group group_id",
        "queue": "partition queue_name partition_name",
        "job_name": "name",
        "submitted_at": _time_spellings("submit", "submitted", "submission", "arrival"),
        "eligible_at": _time_spellings("eligible"),
        "started_at": _time_spellings("start", "started"),
        "ended_at": _time_spellings("end", "ended", "finish", "finished", "completion"),
        "wall_s": "run_time elapsed elapsed_time elapsed_raw duration job_duration execution_time exec_time wall",
        "wait_s": "wait wait_time waiting_time queue_wait",
        "time_limit_s": "time_limit timelimit_raw timelimit_r "
        + _spellings(f"time {_WALL_TIME}", "req_{}", "requested_{}", "{}_req", "{}_requested", "{}_limit"),
        # sacct's MaxRSS is one task's, and its CPUTime is the allocation, so neither name is here.
        "cpu_s": "total_cpu cpu_time_used",
        "cores": "cpus processors procs " + _spellings(_SIZES["cores"], *_COUNTED),
        "nodes": _spellings(_SIZES["nodes"], *_COUNTED),
        "gpus": _spellings(_SIZES["gpus"], *_COUNTED),
        "hosts": "node_list host_list",
        "host": "hostname",
        "requested_memory_bytes": _spellings("mem memory", "req_{}", "requested_{}", "{}_req", "{}_requested"),
        "energy_j": "energy consumed_energy",
        "power_w": "avg_power mean_power",
        "power_per_node_w": "power_per_node avg_power_per_node mean_power_per_node",
        "cluster": "cluster_name",
        "constraints": "constraint",
        "depends_on": "dependency dependencies",
        "array_id": "array_job_id id_array_job",
        "gpu_model": "gpu_type",
    },
    Match.REQUESTED: {
        size: _spellings(things, "req_{}", "requested_{}", "{}_req", "{}_requested", "num_{}_req")
        for size, things in _SIZES.items()
    },
    Match.AMBIGUOUS: {"job_id": "job id", "wall_s": _WALL_TIME, "time_limit_s": _WALL_TIME},
}


@dataclass(frozen=True)
class Candidate:
    """The table's column `name`, at index `place`, which may be our column `target`. `unit` is None if unstated."""

    name: str
    place: int
    target: str
    match: Match
    unit: str | None = None

    @property
    def field(self) -> Field:
        if self.unit is None:
            return Field(self.place, KINDS[self.target])
        # A time with a unit is a number that counts from 1970.
        kind = Kind.NUMBER if self.target in TIME_COLUMNS else KINDS[self.target]
        return Field(self.place, kind, scale_of(self.unit, self.target))


def _key(name: str) -> str:
    """Return `column_key(name)`, but keep `cpu_s` and `CPU (s)`, which are seconds, apart from the count `CPU(s)`."""
    return column_key(re.sub(r"(?i)(cpu)[-_ ]+[(\[]?s[)\]]?\s*$", r"\1 seconds", name))


def _meanings() -> dict[str, list[tuple[str, Match, str | None]]]:
    """Return the target, match and unit of each meaning of each known name. A name may end in a unit: runtime_min."""
    meanings: dict[str, list[tuple[str, Match, str | None]]] = defaultdict(list)
    for match, targets in _NAMES.items():
        for target, names in targets.items():
            for name in dict.fromkeys(map(_key, names.split())):
                meanings[name].append((target, match, None))
                if target not in TIME_COLUMNS:
                    for unit in units_of(target):
                        meanings[_key(f"{name} {unit}")].append((target, match, unit))
    return {**meanings, **{_key(name): [(name, Match.OWN, None)] for name in KINDS}}


_MEANINGS = _meanings()
_PREFERENCE = {key: rank for rank, key in enumerate(_MEANINGS)}
KNOWN_NAMES = tuple(_MEANINGS)


def find_candidates(names: Sequence[str], mapping: Mapping[str, str], origin: str) -> dict[str, list[Candidate]]:
    """Return, for each of our columns, those of the table's `names` that may be it, the likeliest first.

    Raises `InputError` if the user's `mapping` does not fit the table, or a name of ours appears twice.
    """
    keys = [_key(name) for name in names]
    found: dict[str, list[Candidate]] = defaultdict(list)
    for candidate in _mapped(names, mapping, origin):
        if earlier := found[candidate.target]:
            raise InputError(f"both {earlier[0].name!r} and {candidate.name!r} are mapped to {candidate.target}")
        found[candidate.target].append(candidate)
    mapped_targets = set(found)
    mapped_keys = set(map(_key, mapping))
    for place, key in enumerate(keys):
        if key in mapped_keys:
            continue
        for target, match, unit in _MEANINGS.get(key, ()):
            if target in mapped_targets:
                continue
            if match is Match.OWN and keys.count(key) > 1:
                raise InputError(f"{origin}: the column {names[place]!r} appears twice")
            found[target].append(Candidate(names[place].strip(), place, target, match, unit))
    for candidates in found.values():
        candidates.sort(key=lambda candidate: (candidate.match.value, _PREFERENCE.get(keys[candidate.place], 0)))
    return {target: found[target] for target in KINDS if target in found}


def fields_of(found: Mapping[str, Sequence[Candidate]]) -> list[Field]:
    """Return the fields that must be read to try all the `found` candidates."""
    return [candidate.field for candidates in found.values() for candidate in candidates]


def matched_columns(names: Sequence[str]) -> dict[str, Match]:
    """Return those of our columns that a header with `names` may hold, each with its best match."""
    meanings = (meaning for name in names for meaning in _MEANINGS.get(_key(name), ()))
    return {target: match for target, match, _ in sorted(meanings, key=lambda meaning: -meaning[1].value)}


def _mapped(names: Sequence[str], mapping: Mapping[str, str], origin: str) -> Iterator[Candidate]:
    """Yield the candidates that the user's `mapping` gives.

    Each of its values is a list such as 'nodes,cores:64'. An empty one leaves the column unread.
    """
    keys = [_key(name) for name in names]
    ours = {_key(name): name for name in KINDS}
    for theirs, targets in mapping.items():
        if _key(theirs) not in keys:
            raise InputError(f"{origin}: no column {theirs!r}; it has {', '.join(names)}")
        place = names.index(theirs) if theirs in names else keys.index(_key(theirs))
        for target, unit in re.findall(r"([^,:]+)(?::([^,]*))?", targets.strip()):
            if _key(target) not in ours:
                raise InputError(f"cannot map to {target!r}; the columns are {', '.join(KINDS)}")
            yield Candidate(theirs, place, ours[_key(target)], Match.MAPPED, unit.strip() or None)
