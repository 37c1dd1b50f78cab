"""A characterization in words."""

import math

from gridharvest.analysis.characterization.figures import Figures
from gridharvest.analysis.presenting.readable import counted, day, duration, number, percent

# Fewer jobs say little of how large a site is.
_FEWEST_FOR_PEAK = 100
# Where a fact is known for fewer of the jobs than this, its sentence says for how many.
_NEARLY_ALL = 0.98


def scope(found: Figures) -> str:
    """Say which jobs and period the sentences are about, as in "500 jobs, 2026-01-01 to 2026-02-01"."""
    period = f", {day(found.start)} to {day(found.end)}" if found.start else ""
    return counted(found.jobs, "job") + period


def sentences(found: Figures) -> dict[str, str]:
    """Return a sentence on each topic. A topic that the records say nothing of is left out."""
    said = {
        "utilization": _utilization(found),
        "size": _size(found),
        "failures": _failures(found),
        "arrivals": _arrivals(found),
        "interarrivals": _interarrivals(found),
        "run_times": _run_times(found),
        "waits": _waits(found),
        "limits": _limits(found),
        "users": _users(found),
        "applications": _applications(found),
    }
    return {topic: f"{sentence[0].upper()}{sentence[1:]}." for topic, sentence in said.items() if sentence}


def _among(found: Figures, known: int, fact: str) -> str:
    """Return the opening of a sentence that is about only some jobs, or "" if it is about nearly all."""
    return "" if known >= _NEARLY_ALL * found.jobs else f"of the {counted(known, 'job')} whose {fact} is known, "


def _half(found: Figures, known: int, fact: str) -> str:
    return f"{opening}half" if (opening := _among(found, known, fact)) else "half of the jobs"


def _utilization(found: Figures) -> str | None:
    """Say how full the cores were, and the GPUs and memory too: a site is full when any one of them is."""
    held = []
    if found.utilization_of_gpus is not None and not (found.gpus_assumed and found.jobs < _FEWEST_FOR_PEAK):
        size = (
            f"{counted(round(found.gpus or 0), 'GPU')}{' (number assumed from peak use)' if found.gpus_assumed else ''}"
        )
        held.append(f"{percent(found.utilization_of_gpus)} of {size}")
    if found.utilization_of_memory is not None:
        held.append(f"{percent(found.utilization_of_memory)} of the memory")
    who = "jobs" if math.isclose(found.utilization or 0, found.whole_load_utilization or 0) else "the selected jobs"
    others = f"{who} held {' and '.join(held)}" if held else None
    return "; ".join(filter(None, [_of_cores(found), others])) or None


def _of_cores(found: Figures) -> str | None:
    assumed = "assumed" in (found.capacity_basis or "")
    if found.utilization is None:
        return None
    size = f"{number(found.cores)} cores{' (size assumed from peak use)' if assumed else ''}"
    if not math.isclose(found.utilization, found.whole_load_utilization or 0):
        whole = percent(found.whole_load_utilization)
        return f"the selected jobs used {percent(found.utilization)} of {size}, and all jobs {whole}"
    if assumed and found.jobs < _FEWEST_FOR_PEAK:
        return None
    sentence = f"utilization was {percent(found.utilization)} of {size}"
    if found.downtime_s:
        sentence += (
            f", or {percent(found.utilization_without_downtime)} without the "
            f"{duration(found.downtime_s)} in which nothing ran"
        )
    return sentence


def _size(found: Figures) -> str | None:
    if found.sequential_job_share is None:
        return "the records give no core counts; one core a job is assumed" if found.size_assumed_jobs else None
    opening = _among(found, found.sized_jobs, "size")
    if found.sequential_job_share in (0, 1):
        return f"{opening}{'every' if found.sequential_job_share else 'no'} job used a single core"
    sentence = f"{opening}single-core jobs are {percent(found.sequential_job_share)} of jobs"
    if found.sequential_core_time_share is not None:
        sentence += f" and {percent(found.sequential_core_time_share)} of core time"
    if found.staff_share_of_sequential_jobs:
        sentence += f"; staff ran {percent(found.staff_share_of_sequential_jobs)} of them"
    return sentence


def _failures(found: Figures) -> str | None:
    if found.failure_rate is None:
        return "failures are not judged: the records do not say how jobs ended"
    opening = _among(found, found.judged_jobs, "outcome")
    if not found.failure_rate:
        return f"{opening}no job is recorded as failed"
    sentence = (
        f"{opening}{percent(found.failure_rate)}{'' if opening else ' of jobs'} failed or ran out of time or memory"
    )
    if found.failed_core_time_share is not None:
        sentence += f", with {percent(found.failed_core_time_share)} of the core time"
    return sentence


def _arrivals(found: Figures) -> str | None:
    if found.weekday_jobs_per_day is None or found.weekend_jobs_per_day is None:
        return None
    clock = f"{found.timezone or 'local time'}{', assumed' if found.timezone_assumed else ''}"
    return (
        f"over {number(round(found.observed_days or 0))} days, a weekday brought {number(found.weekday_jobs_per_day)} "
        f"jobs and a weekend day {number(found.weekend_jobs_per_day)}; arrivals peaked at {found.peak_hour:02}:00 "
        f"({clock}) with {number(found.peak_jobs_per_hour)} an hour"
    )


def _interarrivals(found: Figures) -> str | None:
    if found.interarrival_cv is None:
        return None
    return (
        f"the time from one arrival at a site to the next had a median of {duration(found.median_interarrival_s)} and "
        f"a mean of {duration(found.mean_interarrival_s)}"
    )


def _run_times(found: Figures) -> str | None:
    if found.timed_jobs < 2:
        return None
    return (
        f"{_half(found, found.timed_jobs, 'run time')} ran for at most "
        f"{duration(found.median_wall_s)} and 95% for at most {duration(found.p95_wall_s)}"
    )


def _waits(found: Figures) -> str | None:
    if found.waited_jobs < 2:
        return None
    sentence = (
        f"{_half(found, found.waited_jobs, 'wait')} started within "
        f"{duration(found.median_wait_s)} and 95% within {duration(found.p95_wait_s)}"
    )
    from_eligibility = (found.median_queued_s, found.p95_queued_s)
    if found.median_queued_s is not None and from_eligibility != (found.median_wait_s, found.p95_wait_s):
        sentence += f", or {duration(found.median_queued_s)} and {duration(found.p95_queued_s)} from eligibility"
    if found.mean_slowdown is not None:
        sentence += f"; the mean bounded slowdown is {number(found.mean_slowdown)}"
    return sentence


def _limits(found: Figures) -> str | None:
    if found.median_limit_use is None:
        return None
    return (
        f"{_among(found, found.limited_jobs, 'time limit')}the median job used "
        f"{percent(found.median_limit_use)} of its time limit, and {percent(found.at_limit_job_share)} reached theirs"
    )


def _users(found: Figures) -> str | None:
    if not found.users or found.users < 10 or found.top_tenth_users_core_time_share is None:
        return None
    return (
        f"the busiest {math.ceil(found.users / 10):,} of the {found.users:,} users took "
        f"{percent(found.top_tenth_users_core_time_share)} of the core time"
    )


def _applications(found: Figures) -> str | None:
    if not found.applications or found.applications < 2:
        return None
    sentence = (
        f"{_among(found, found.labelled_jobs, 'application')}{percent(found.repeated_application_share)} of the "
        f"{found.applications:,} applications ran more than once"
    )
    if found.repeat_run_time_cv is not None:
        sentence += f"; runs of one size typically vary by {percent(found.repeat_run_time_cv)}"
    return sentence
