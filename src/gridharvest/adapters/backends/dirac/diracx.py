"""Read jobs from DiracX's job search, which has attributes and no parameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from gridharvest.adapters.backends.dirac import queues
from gridharvest.adapters.backends.dirac.attempts import FINAL, attempts, has_stale_times
from gridharvest.adapters.backends.dirac.monitoring import is_new
from gridharvest.adapters.backends.dirac.replies import Job
from gridharvest.adapters.fetching.http import Client, Reply
from gridharvest.common.errors import InputError

JOBS_PER_PAGE = 5000
_PARTIAL = 206


@dataclass(frozen=True)
class Search:
    """The job search of the DiracX at `url`.

    `token(None)` returns an access token. Given one that was refused, it returns a new one if it can.
    """

    url: str
    client: Client
    token: Callable[[str | None], str]

    def jobs(self, where: Mapping[str, Sequence[str]], start: datetime, end: datetime) -> Iterator[list[Job]]:
        """Yield, a page at a time, the attempts of the finished jobs that match `where` and changed in the period."""
        # Both comparisons are strict, and a time stands for its whole second.
        second = timedelta(seconds=1)
        conditions = [
            *(_among(name, values) for name, values in {"Status": [*FINAL, "Deleted"], **where}.items()),
            _compared("LastUpdateTime", "gt", f"{start - second:%Y-%m-%d %H:%M:%S}"),
            _compared("LastUpdateTime", "lt", f"{end + second:%Y-%m-%d %H:%M:%S}"),
        ]
        for page in self._pages(conditions):
            jobs = [job for job in page if is_new(job, start)]
            logs = self._logs([job["JobID"] for job in jobs if has_stale_times(job)])
            yield [run for job in jobs for run in attempts(job | {"LoggingInfo": logs.get(job["JobID"])}, {}, {})]

    def queue(self, where: Mapping[str, Sequence[str]]) -> list[Job]:
        """Return the running and waiting jobs that match `where`."""
        conditions = [_among(name, values) for name, values in {"Status": list(queues.STATES), **where}.items()]
        jobs = []
        for page in self._pages(conditions, ["JobID", *queues.ATTRIBUTES]):
            logs = self._logs([job["JobID"] for job in page if queues.has_restarted(job)])
            jobs += [job | {"LoggingInfo": logs.get(job["JobID"])} for job in page]
        return jobs

    def _pages(self, conditions: list[Job], parameters: list[str] | None = None) -> Iterator[list[Job]]:
        """Yield the jobs that meet `conditions`, a page at a time, with the attributes `parameters` or with all."""
        last_id = 0
        more = True
        # Page numbers shift as jobs change, so each page is the first one after an id.
        while more:
            reply = self._page([*conditions, _compared("JobID", "gt", last_id)], JOBS_PER_PAGE, parameters)
            jobs = _jobs_in(reply)
            if not jobs:
                return
            if jobs[-1]["JobID"] <= last_id:
                raise InputError(f"{reply.origin}: the search ignored the order of job ids")
            last_id = jobs[-1]["JobID"]
            more = reply.status == _PARTIAL
            yield jobs

    def shows_several_owners(self) -> bool:
        """Return whether jobs of more than one owner are visible. DiracX may silently show only the caller's own."""
        first = _jobs_in(self._page([], 1, ["JobID", "Owner"]))
        return bool(first and _jobs_in(self._page([_compared("Owner", "neq", first[0].get("Owner"))], 1, ["JobID"])))

    def _page(self, conditions: list[Job], size: int, parameters: list[str] | None = None) -> Reply:
        body = {"parameters": parameters, "search": conditions, "sort": [{"parameter": "JobID", "direction": "asc"}]}

        def send(token: str, accept: tuple[int, ...]) -> Reply:
            return self.client.request(
                "POST",
                f"{self.url}/api/jobs/search",
                params={"page": 1, "per_page": size},
                json=body,
                headers={"Authorization": f"Bearer {token}"},
                accept=accept,
            )

        token = self.token(None)
        reply = send(token, (401,))
        return send(self.token(token), ()) if reply.status == 401 else reply

    def _logs(self, ids: list[int]) -> dict[int, object]:
        """Return the logging records of each of these jobs."""
        if not ids:
            return {}
        reply = self._page([_among("JobID", ids)], len(ids), ["Status", "LoggingInfo"])
        return {job["JobID"]: job.get("LoggingInfo") for job in _jobs_in(reply)}


def _jobs_in(reply: Reply) -> list[Job]:
    jobs: list[Job] = reply.json(list[Job])
    if not all(isinstance(job.get("JobID"), int) for job in jobs):
        raise InputError(f"{reply.origin}: a job in the reply has no JobID")
    return jobs


def _among(parameter: str, values: Sequence[object]) -> Job:
    return {"parameter": parameter, "operator": "in", "values": values}


def _compared(parameter: str, operator: str, value: object) -> Job:
    return {"parameter": parameter, "operator": operator, "value": value}
