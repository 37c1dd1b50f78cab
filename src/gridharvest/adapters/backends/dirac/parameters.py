"""Work out which attempt sent each of a job's parameters.

Rescheduling does not clear the parameters that are kept in OpenSearch, as all are in version 9. Each stays until a
later attempt gets far enough to send it again.
"""

from collections.abc import Callable, Mapping, Sequence

from gridharvest.adapters.backends.dirac.cycles import Cycle, first_with
from gridharvest.adapters.backends.dirac.replies import Job

# The job agent sends the first, the wrapper the second as it starts, and the watchdog the third as the payload starts.
OF_QUEUE = ("GridCE", "CEQueue")
OF_PILOT = ("Pilot_Reference", "CPUNormalizationFactor")
OF_NODE = ("HostName", "ModelName", "LocalJobID")
# These are sent once the payload has ended.
OF_USAGE = ("TotalCPUTime(s)", "WallClockTime(s)", "MemoryUsed(kb)", "MemoryUsed(MB)")
PARAMETERS = (*OF_QUEUE, *OF_PILOT, *OF_NODE, *OF_USAGE)

STATUSES_AFTER_PAYLOAD = ("Completing", "Completed", "Done")
MINOR_STATUSES_AFTER_PAYLOAD = (
    *("Application Finished Successfully", "Application Finished With Errors", "Going to reschedule job"),
    *("Uploading Outputs", "Uploading Output Data", "Pending Requests", "Failed sending requests"),
    *("Job has reached the CPU limit of the queue", "Job has exceeded maximum wall clock time"),
    *("Job has insufficient disk space to continue", "Watchdog identified this job as stalled", "Received Kill signal"),
)
_MINOR_STATUSES_BEFORE_PAYLOAD = (
    *("Job Wrapper Initialization", "Downloading InputSandbox", "Failed Downloading InputSandbox"),
    *("Downloading InputSandbox LFN(s)", "Failed Downloading InputSandbox LFN(s)"),
    *("Input Data Resolution", "Application not found"),
)
_SILENCE = ("Job stalled", "Stalling for")


def own_parameters(job: Job, attic: Mapping[str, Job], cycles: Sequence[Cycle]) -> list[Job]:
    """For each cycle, the parameters that it sent. One whose sender cannot be told goes to none.

    `attic` has the job's parameters as each earlier cycle left them, by the cycle's number.
    """
    left_by = [*(attic.get(str(number)) for number in range(len(cycles) - 1)), job]
    own: list[Job] = [{} for _ in cycles]
    for number, parameters in enumerate(left_by):
        before = left_by[number - 1] if number else {}
        for name in PARAMETERS:
            if parameters is None or parameters.get(name) is None:
                continue
            has_changed = before is not None and str(before.get(name)) != str(parameters[name])
            sender = number if has_changed else _last_sender(_SENDS[name], cycles[: number + 1])
            if sender is not None:
                own[sender].setdefault(name, parameters[name])
    return own


def _last_sender(sends: Callable[[Cycle], bool | None], cycles: Sequence[Cycle]) -> int | None:
    """`sends` gives None for a cycle that may or may not have sent the parameter."""
    candidates = [number for number, cycle in enumerate(cycles) if sends(cycle) is not False]
    if len(candidates) == 1 or (candidates and sends(cycles[candidates[-1]])):
        return candidates[-1]
    return None


def _was_matched(cycle: Cycle) -> bool:
    return any(event.status in ("Matched", "Running") for event in cycle)


def _ran(cycle: Cycle) -> bool:
    return first_with("Running", cycle) is not None


def _began_payload(cycle: Cycle) -> bool:
    if any(event.minor_status == "Application" for event in cycle):
        return True
    return _ran(cycle) and not any(
        event.status in ("Failed", "Rescheduled") and event.minor_status in _MINOR_STATUSES_BEFORE_PAYLOAD
        for event in cycle
    )


def _ended_payload(cycle: Cycle) -> bool | None:
    if not _began_payload(cycle):
        return False
    if any(
        event.status in STATUSES_AFTER_PAYLOAD or event.minor_status in MINOR_STATUSES_AFTER_PAYLOAD for event in cycle
    ):
        return True
    return False if any(event.minor_status.startswith(_SILENCE) for event in cycle) else None


_SENDS: dict[str, Callable[[Cycle], bool | None]] = {
    **dict.fromkeys(OF_QUEUE, _was_matched),
    **dict.fromkeys(OF_PILOT, _ran),
    **dict.fromkeys(OF_NODE, _began_payload),
    **dict.fromkeys(OF_USAGE, _ended_payload),
}
