"""Read jobs from DIRAC's JobMonitoring service, in bulk wherever it has a bulk call."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

import msgspec

from gridharvest.adapters.backends.dirac import queues
from gridharvest.adapters.backends.dirac.attempts import FINAL, PARAMETERS, attempts, has_stale_times, instant
from gridharvest.adapters.backends.dirac.replies import Job, Refused, flattened, value_of
from gridharvest.common.errors import InputError

JOBS_PER_REQUEST = 2000
# The most JDLs that are asked for with each request's jobs. The largest families come first.
MAX_JDL_REQUESTS = 8
# The most running jobs whose logging records are asked for at each look at the queue.
MAX_LOG_REQUESTS = 100
_PROCESSORS = re.compile(r'^\s*NumberOfProcessors\s*=\s*"?(\d{1,6})', re.MULTILINE | re.IGNORECASE)


class Monitoring:
    """The JobMonitoring service, for one harvest. `call(method, arguments)` returns DIRAC's whole reply."""

    def __init__(self, origin: str, call: Callable[[str, list[Any]], object]) -> None:
        self._origin = origin
        self._call = call
        self._has_attic = True
        self._vo_has_parameters: dict[str, bool] = {}
        self._sites_of_ces: dict[str, str] = {}
        self._processors: dict[tuple[object, ...], str | None] = {}

    def ids(self, where: Mapping[str, object], since: datetime) -> list[int]:
        """Return the sorted ids of the finished jobs that match `where` and changed after `since`."""
        # A user may delete a job as soon as it ends.
        conditions = {"Status": [*FINAL, "Deleted"], **where}
        return sorted(self._ask("getJobs", [conditions, f"{since:%Y-%m-%d %H:%M:%S}"], list[int]))

    def jobs(self, where: Mapping[str, object], since: datetime) -> Iterator[list[Job]]:
        """Yield the attempts of the jobs that `ids` lists, a page at a time. Ids, unlike page offsets, do not shift."""
        ids = self.ids(where, since)
        for first in range(0, len(ids), JOBS_PER_REQUEST):
            jobs = self._with_parameters(ids[first : first + JOBS_PER_REQUEST], since)
            self._learn_sites(jobs)
            runs = [run for job in jobs for run in self._attempts(job)]
            self._count_processors(runs)
            yield runs

    def queue(self, where: Mapping[str, object]) -> list[Job]:
        """Return the running and waiting jobs that match `where`."""
        ids = sorted(self._ask("getJobs", [{"Status": list(queues.STATES), **where}], list[int]))
        jobs: dict[int, Job] = {}
        for first in range(0, len(ids), JOBS_PER_REQUEST):
            # Despite its name, this call gives the chosen attributes.
            page = self._by_number("getJobsParameters", [ids[first : first + JOBS_PER_REQUEST], queues.ATTRIBUTES])
            started = [number for number, job in page.items() if queues.has_started(job)]
            parameters = self._by_number("getJobParameters", [started, queues.PARAMETERS]) if started else {}
            jobs |= {number: parameters.get(number, {}) | job | {"JobID": number} for number, job in page.items()}
        restarted = [job for job in jobs.values() if queues.has_restarted(job)]
        for job in restarted[:MAX_LOG_REQUESTS]:
            job["LoggingInfo"] = self._log(job)
        return list(jobs.values())

    def sample(self, ids: list[int], since: datetime) -> None:
        """Read the newest of these jobs, so that `warning` has something to judge by."""
        if ids:
            self._with_parameters(ids[-JOBS_PER_REQUEST:], since)

    @property
    def warning(self) -> str | None:
        """A message that names the VOs whose jobs came with no parameters, or None.

        Version 9 lists every VO's jobs, but gives the parameters of the caller's VO alone, with no error.
        """
        hidden = sorted(vo for vo, has_parameters in self._vo_has_parameters.items() if not has_parameters)
        if not hidden:
            return None
        return (
            f"DIRAC gave no parameters for the VO {', '.join(map(repr, hidden))}, so those jobs have no cores, CPU "
            "time or host. Use a host certificate with `group: hosts`, or keep to your own with `where: {VO: ...}`"
        )

    def _with_parameters(self, ids: list[int], since: datetime) -> list[Job]:
        summaries = self._by_number("getJobsSummary", [ids])
        wanted = {number: job for number, job in summaries.items() if is_new(job, since)}
        parameters = self._by_number("getJobParameters", [list(wanted), list(PARAMETERS)]) if wanted else {}
        for number, job in wanted.items():
            if (vo := job.get("VO")) and instant(job.get("StartExecTime")):
                self._vo_has_parameters[vo] = self._vo_has_parameters.get(vo) or bool(parameters.get(number))
        return [parameters.get(number, {}) | job for number, job in wanted.items()]

    def _ask(self, method: str, arguments: list[Any], shape: Any) -> Any:
        value = value_of(self._call(method, arguments), self._origin)
        try:
            return msgspec.convert(value, shape, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{self._origin}: an unexpected reply to {method}: {error}") from None

    def _by_number(self, method: str, arguments: list[Any]) -> dict[int, Job]:
        """Return a reply that has values for each job or cycle. Its keys are text in JSON, and numbers in DEncode."""
        return {number: flattened(job) for number, job in self._ask(method, arguments, dict[int, Any]).items()}

    def _learn_sites(self, jobs: list[Job]) -> None:
        for job in jobs:
            ce = job.get("GridCE")
            site = job.get("Site", "")
            # A CE that serves several sites tells nothing.
            if ce and self._sites_of_ces.setdefault(ce, site) != site:
                self._sites_of_ces[ce] = ""

    def _attempts(self, job: Job) -> Iterator[Job]:
        """Return the job's attempts. Only a job that ran or ended before it was rescheduled costs further requests."""
        attic = {}
        if has_stale_times(job):
            job = job | {"LoggingInfo": self._log(job)}
            attic = self._attic(int(job["JobID"]))
        return attempts(job, attic, self._sites_of_ces)

    def _log(self, job: Job) -> object:
        """Return the job's logging records, or None if it was purged since it was listed."""
        try:
            return self._ask("getJobLoggingInfo", [int(job["JobID"])], list)
        except Refused as error:
            # Any other error must not let the cursor pass the job.
            if "No Logging information" not in str(error):
                raise
            return None

    def _attic(self, number: int) -> dict[str, Job]:
        """Return the parameters that each of a job's earlier cycles left, if the server keeps them."""
        if self._has_attic:
            try:
                return {str(cycle): job for cycle, job in self._by_number("getAtticJobParameters", [number]).items()}
            except Refused as error:
                if "Unknown method" not in str(error):
                    raise
                self._has_attic = False  # version 9
        return {}

    def _count_processors(self, jobs: list[Job]) -> None:
        """Set `ProcessorsOfFamily` in each job that used several processors.

        Only the JDL has the count, and it takes one call for each job. So jobs that look alike form a family, and share
        one answer.
        """
        families = defaultdict(list)
        for job in jobs:
            if (busy := _busy_processors(job)) > 1.1:
                families[job.get("Owner"), job.get("JobGroup"), job.get("JobType"), round(busy)].append(job)
        unasked = sorted(families.keys() - self._processors.keys(), key=lambda key: (-len(families[key]), str(key)))
        for family in unasked[:MAX_JDL_REQUESTS]:
            try:
                found = _PROCESSORS.search(self._ask("getJobJDL", [int(families[family][0]["JobID"]), False], str))
            except Refused:
                found = None
            self._processors[family] = found[1] if found else None
        for family, members in families.items():
            for job in members:
                job["ProcessorsOfFamily"] = self._processors.get(family)


def is_new(job: Job, since: datetime) -> bool:
    """Return False for a job whose only change after `since` is that it was purged, and so has lost its outcome."""
    if job.get("Status") != "Deleted":
        return True
    moments = (instant(job.get(name)) for name in ("EndExecTime", "RescheduleTime", "HeartBeatTime"))
    return any(moment and moment >= since for moment in moments)


def _busy_processors(job: Job) -> float:
    """Return a lower bound on the job's processors, or 0. DIRAC's wall time is multiplied by their number."""
    start = instant(job.get("StartExecTime"))
    end = instant(job.get("EndExecTime"))
    try:
        busy = float(job["WallClockTime(s)"]) / ((end - start).total_seconds() + 2) if start and end else 0
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return 0
    return busy if busy < 1e6 else 0
