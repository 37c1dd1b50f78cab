"""Rewrite what `qacct -j` prints, a name and a value on each line, as the JSON that the accounting file has."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from gridharvest.adapters.backends.sge.fields import CTIME
from gridharvest.adapters.backends.sge.runs import MOST_OPEN_TASKS
from gridharvest.adapters.contract import refuse_other_outputs
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import text_chunks

_RENAMED = {"jobname": "job_name", "jobnumber": "job_number", "taskid": "task_number", "qsub_time": "submission_time"}
_SAME = (
    *("qname", "hostname", "group", "owner", "project", "account", "granted_pe", "slots", "start_time", "end_time"),
    *("pe_taskid", "arid", "deleted_by", "category"),
)
_MEASURES = ("failed", "exit_status", "ru_wallclock", "ru_maxrss", "ru_inblock", "ru_oublock", "cpu", "maxvmem")
_LINE = re.compile(rf"\n({'|'.join([*_RENAMED, *_SAME, *_MEASURES, 'maxrss'])})[ \t]+([^\n]*)|\n={{20}}")
_JOB_NUMBER = re.compile(r"^jobnumber[ \t]+\d", re.MULTILINE)
_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?)([KMGT]?)(B?)")
_NEVER = re.compile(r"-/-|.* 19(?:69|70)")
_SLACK = timedelta(seconds=5)

_OTHER_OUTPUTS = {
    "a summary by qacct": r"[A-Z ]*WALLCLOCK +UTIME +STIME +CPU",
    "the output of Grid Engine's qstat": r"job-ID +prior +|job_number: +\d|queuename +qtype +|<job_info[\s>]",
}


class _Printed(NamedTuple):
    """One record as qacct printed it, and the number of its first line."""

    line: int
    values: dict[str, str]


class _Times(NamedTuple):
    submission: datetime
    start: datetime
    end: datetime

    def holds(self, task: "_Times") -> bool:
        """Return whether `task` was submitted during this run and ended with it or before."""
        return self.start <= task.submission <= self.end and task.end - self.end <= _SLACK


def recognises(source: Input) -> bool:
    """Return whether `source` is the output of `qacct -j`. Raises `UnrecognisedInput` for a summary or for qstat's."""
    if _JOB_NUMBER.search(source.head.replace("\r", "\n")):
        return True
    refuse_other_outputs(source, _OTHER_OUTPUTS, "save the output of `qacct -j`, or import the accounting file")
    return False


def records(source: Input) -> Iterator[tuple[int, bytes]]:
    """Yield the number of each record's first line, and the record as JSON."""
    for line, values in _with_task_ids(_printed(source)):
        yield line, msgspec.json.encode(_record(values))


def _printed(source: Input) -> Iterator[_Printed]:
    """Yield each record. A rule of equals signs, or a name that comes again, begins the next."""
    values: dict[str, str] = {}
    line = first_line = source.first_line - 1
    for chunk in text_chunks(source, lambda line: True):
        text = f"\n{chunk}"
        counted = 0
        for found in _LINE.finditer(text):
            name = found[1]
            if values and (name is None or name in values):
                yield _Printed(first_line, values)
                values = {}
            if name and not values:
                line += text.count("\n", counted, found.start() + 1)
                first_line = line
                counted = found.start() + 1
            if name:
                values[name] = found[2].strip()
        line += text.count("\n", counted) - 1
    if values:
        yield _Printed(first_line, values)


def _with_task_ids(printed: Iterable[_Printed]) -> Iterator[_Printed]:
    """Yield the records, with a made-up `pe_taskid` for each parallel task, since Son of Grid Engine prints none.

    A task is known by being submitted as it starts, within a run of the same job that is listed later.
    """
    maybe_tasks: dict[tuple[str | None, ...], list[tuple[_Printed, _Times]]] = {}
    for record in printed:
        may_be_task = "pe_taskid" not in record.values and record.values.get("granted_pe", "NONE") != "NONE"
        times = _times(record.values) if may_be_task else None
        if times is None:
            yield record
            continue
        job = tuple(map(record.values.get, ("jobnumber", "taskid", "owner", "jobname")))
        earlier = maybe_tasks.pop(job, [])
        while earlier:
            task, task_times = earlier[-1]
            if task.values == record.values or not times.holds(task_times):
                break
            earlier.pop()
            yield _Printed(task.line, task.values | {"pe_taskid": f"0.{hash(tuple(task.values.values()))}"})
        if times.start - times.submission <= _SLACK:
            earlier.append((record, times))
        else:
            yield record
        if earlier:
            maybe_tasks[job] = earlier
        if len(maybe_tasks) > MOST_OPEN_TASKS:
            oldest = next(iter(maybe_tasks))
            yield from (held for held, _ in maybe_tasks.pop(oldest))
    yield from (held for records in maybe_tasks.values() for held, _ in records)


def _times(values: dict[str, str]) -> _Times | None:
    try:
        start = _clock(values["start_time"])
        end = _clock(values["end_time"])
        submission = start if _NEVER.fullmatch(values["qsub_time"]) else _clock(values["qsub_time"])
    except (KeyError, ValueError):
        return None
    return _Times(submission, start, end)


def _clock(text: str) -> datetime:
    """Return a printed time as if it were in UTC. Any zone will do, since it is only compared with others."""
    return datetime.strptime(text, CTIME).replace(tzinfo=UTC)


def _record(values: dict[str, str]) -> dict[str, Any]:
    """Return the printed values in the shape of a record of `accounting.jsonl`."""
    defined = {name: value for name, value in values.items() if value != "undefined" or name not in ("taskid", "arid")}
    record: dict[str, Any] = {_RENAMED.get(name, name): defined.get(name) for name in (*_RENAMED, *_SAME)}
    # Each may be followed by its meaning: '137  (Killed)', '100 : assumedly after job'.
    record |= {name: values[name].partition(" ")[0] for name in ("failed", "exit_status") if name in values}
    seconds = {name: values[name].removesuffix("s") for name in ("ru_wallclock", "cpu") if name in values}
    sizes = {name: _size(values[name]) for name in ("maxvmem", "maxrss") if name in values}
    rusage = {name: values.get(name) for name in ("ru_inblock", "ru_oublock")}
    rusage |= {"ru_wallclock": seconds.get("ru_wallclock")}
    kibibytes = _largest_process(values.get("ru_maxrss", "0"), sizes.get("maxvmem"))
    usage = {"rusage": rusage | {"ru_maxrss": kibibytes}, "eusage": sizes | {"cpu": seconds.get("cpu")}}
    return record | {"usage": usage}


def _size(text: str) -> int | str:
    """Return a size such as '1.5GB' in bytes. Text that is no size is returned as it is, to be reported."""
    found = _SIZE.fullmatch(text)
    return round(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else text


def _largest_process(text: str, maxvmem: int | str | None) -> int | str | None:
    """Return ru_maxrss in KiB, or None if its unit is in doubt.

    Son of Grid Engine takes the KiB for bytes, and prints 4 MiB as '4.000KB'.
    """
    size = _size(text)
    # Only bytes would fit the job's virtual memory here, so the unit is in doubt.
    if isinstance(size, int) and isinstance(maxvmem, int) and text.endswith(("MB", "GB")) and 0 < maxvmem < 64 * size:
        return None
    return size
