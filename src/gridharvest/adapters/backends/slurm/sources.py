"""Harvest Slurm with its own commands, or through slurmrestd."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec
from pydantic import Field

from gridharvest.adapters.backends.slurm import inventories, sacct_json, sacct_text
from gridharvest.adapters.backends.slurm.headers import find_layout
from gridharvest.adapters.backends.slurm.rules import tool_output
from gridharvest.adapters.contract import Batch, Cursor, Host
from gridharvest.adapters.fetching.commands import CommandSource
from gridharvest.adapters.fetching.http import Client, Reply
from gridharvest.adapters.fetching.settings import Duration, Secret
from gridharvest.adapters.fetching.windows import FIRST_HARVEST, WindowedSource
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing, Scheduler
from gridharvest.adapters.source import Fetched
from gridharvest.common.errors import InputError
from gridharvest.common.yaml_files.reading import FilePath

# Free text stands between fields of a known shape, so that its end can be found.
_FIELDS_OF_EVERY_RELEASE = (
    "JobID,JobIDRaw,JobName,State,ExitCode,User,UID,Account,Group,Partition,QOS,Cluster,Submit,Eligible,Start,End,"
    "Comment,ElapsedRaw,Suspended,TimelimitRaw,AllocCPUS,NNodes,NTasks,NodeList,Reservation,ReqMem,ReqTRES,AllocTRES,"
    "TotalCPU,MaxRSS,TRESUsageInTot,TRESUsageOutTot"
)
FIELDS = f"{_FIELDS_OF_EVERY_RELEASE},Constraints,ConsumedEnergyRaw,SubmitLine"
# sacct refuses a field that it does not know. SubmitLine came with Slurm 21.08, and Constraints with 19.05.
_OLDER_FIELDS = (FIELDS.removesuffix(",SubmitLine"), f"{_FIELDS_OF_EVERY_RELEASE},ConsumedEnergyRaw")
# With states, a period selects by the time of ending. Without, it misses jobs that were never eligible.
ENDED_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"
# Unix times both ways, so that no zone or clock change matters; and array ranges in full.
_ENVIRONMENT = {"TZ": "UTC0", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
_DATABASE_FAILURE = r"(?i)error:[^;]*(slurmdbd|database|DBD_|persist|date range)"
_ASSOCIATION_FIELDS = (
    "Cluster,Account,User,Partition,ParentName,Share,GrpJobs,GrpTRES,MaxJobs,GrpTRESMins,GrpTRESRunMins,GrpWall,"
    "GrpSubmit,GrpJobsAccrue,MaxSubmit,MaxJobsAccrue"
)
_EVENT_FIELDS = "Cluster,NodeName,TimeStart,TimeEnd,State"

# A plain period misses jobs that ended without ever being eligible; asking for their states finds them.
# Each goes in a request of its own, since the versions disagree on how a list is written.
_STATES = ("CANCELLED", "FAILED", "DEADLINE")
# Up to v0.0.37 states are codes.
_STATE_CODES = ("4", "5", "10")
_STATE_NAMES_FROM = 38
# Earlier versions refuse the flags.
_ASK_FOR_DUPLICATES_FROM = 40


def _slurm_time(instant: datetime) -> str:
    return f"uts{int(instant.timestamp())}"


class Sacct(CommandSource, WindowedSource):
    """Harvests jobs with `sacct`, and hosts and rules with `scontrol` and `sacctmgr`."""

    example = """\
- name: cluster
  type: slurm
  # ssh: accounting@login.example.org   # without it, sacct runs here
"""

    type: Literal["slurm"]
    cluster: str | None = Field(None, pattern=r"^\w[\w.-]*$")
    """The cluster to ask for, where one database serves several. The default is the local one."""
    rules: bool = True
    """Whether each harvest also fetches the scheduling rules."""

    def check(self) -> str:
        now = datetime.now(UTC)
        with self._sacct(now - timedelta(hours=1), now, "--format=JobID,State,User", "--allocations") as output:
            rows = [line.split("^|^") for line in "".join(output.text_blocks()).splitlines()]
        users = [row[2] for row in rows if len(row) == 3][1:]
        return f"sacct shows {len(users)} job(s) of {len(set(users))} user(s) that ended in the last hour"

    def fetch_window(self, start: datetime, end: datetime) -> Iterator[Batch]:
        for fields in (FIELDS, *_OLDER_FIELDS):
            try:
                with self._sacct(start, end, f"--format={fields}") as output:
                    yield from sacct_text.read([output], self.read_options)
                return
            except InputError as error:
                if "Invalid field requested" not in str(error) or fields == _OLDER_FIELDS[-1]:
                    raise

    def inventory(self) -> Iterable[Host]:
        with self.run("scontrol", *self._cluster_option, "--all", "show", "node") as output:
            return list(inventories.read(output))

    def fetch_rules(self, cursor: Cursor, now: datetime) -> Iterator[Listing | InputError]:
        if not self.rules:
            return
        # Events reach far back, so that those of a time in which this failed are still found.
        reached = min(datetime.fromisoformat(cursor["until"]), now) if cursor else now
        since = (None if cursor else self.since) or reached - FIRST_HARVEST
        cluster = self.cluster
        for subject in ("config", "partition", "node", "reservation", "licenses"):
            for listing in self._listings(cluster, "scontrol", *self._cluster_option, "--all", "show", subject):
                if isinstance(listing, Listing) and isinstance(first := next(iter(listing.rules), None), Scheduler):
                    cluster = cluster or first.cluster
                yield listing
        of_cluster = [f"cluster={cluster}"] if cluster else []
        for query in (
            ["qos"],
            ["assoc", *of_cluster, f"format={_ASSOCIATION_FIELDS}"],
            ["event", *of_cluster, f"start={since.astimezone(UTC):%Y-%m-%dT%H:%M:%S}", f"format={_EVENT_FIELDS}"],
        ):
            yield from self._listings(cluster, "sacctmgr", "--parsable2", "show", *query)

    def _listings(self, cluster: str | None, tool: str, *arguments: str) -> list[Listing | InputError]:
        """Return the rules that one command prints, or why it failed."""
        subject = arguments[arguments.index("show") + 1]
        try:
            with self.run(tool, *arguments, environment=_ENVIRONMENT, failure=_DATABASE_FAILURE) as output:
                listings = tool_output.read([output], "UTC", cluster)
        except InputError as error:
            return [InputError(f"show {subject}: {error}")]
        return [listing for listing in listings if not listing.from_configuration]

    @property
    def _cluster_option(self) -> list[str]:
        return [f"--clusters={self.cluster}"] if self.cluster else []

    @contextmanager
    def _sacct(self, start: datetime, end: datetime, *options: str) -> Iterator[Input]:
        """Give sacct's output for the jobs that ended from `start` to `end`."""
        with self.run(
            "sacct",
            *("--allusers", "--duplicates", "--parsable2", "--delimiter=^|^", "--noconvert"),
            *(f"--state={ENDED_STATES}", f"--starttime={_slurm_time(start)}", f"--endtime={_slurm_time(end)}"),
            *self._cluster_option,
            *options,
            environment=_ENVIRONMENT,
            failure=_DATABASE_FAILURE,
        ) as output:
            # Even with no jobs, sacct prints its header.
            if not find_layout(output.head):
                raise InputError(f"{output.name} printed no table, but {output.head.strip()[:200] or 'nothing'!r}")
            yield output


class _Specification(msgspec.Struct):
    paths: dict[str, msgspec.Raw]


class _Outcome(msgspec.Struct):
    errors: list[Any] = []


class _Node(msgspec.Struct):
    name: str
    cpus: int | None = None
    effective_cpus: int | None = None
    real_memory: int | None = None
    features: str | list[str] | None = None
    gres: str | None = None
    comment: str | None = None


class _Nodes(msgspec.Struct):
    nodes: list[_Node]


def _version_number(version: str) -> int:
    return int(version.rpartition(".")[2])


def _states(version: str) -> tuple[str, ...]:
    return _STATES if _version_number(version) >= _STATE_NAMES_FROM else _STATE_CODES


class SlurmRest(WindowedSource):
    """Harvests jobs and hosts from slurmrestd."""

    example = """\
- name: supercomputer
  type: slurmrestd
  url: https://slurm.example.org:6820
  user: accounting
  token: {file: slurm.jwt}              # from `scontrol token`
"""

    type: Literal["slurmrestd"]
    url: str = Field(pattern=r"^https?://[^@?#\s]+$")
    token: Secret
    """The JWT, bare or as `scontrol token` prints it."""
    user: str | None = Field(None, pattern=r"^[!-~]+$")
    """The token's user. Slurm 22.05 and earlier need it."""
    ca: FilePath | None = None
    """A CA bundle or hashed folder, instead of the usual authorities."""
    cluster: str | None = None
    """The cluster to ask for, where one database serves several. The default is the local one."""
    api_version: str | None = Field(None, pattern=r"^v0\.0\.\d+$")
    """Such as v0.0.41. The default is the newest that the server offers."""
    window: Duration = timedelta(hours=6)
    """The longest period asked for at once. A job is about 10 kB of JSON."""

    def check(self) -> str:
        now = datetime.now(UTC)
        with Client(self.timeout, self.ca) as client:
            version = self._version(client)
            self._jobs(client, version, now - timedelta(minutes=1), now, _states(version)[0])
        return f"slurmrestd {version} accepts the token"

    def fetch(self, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        # The specification is megabytes long, so it is read once for all windows.
        with Client(self.timeout, self.ca) as client:
            settled = self.model_copy(update={"api_version": self._version(client)})
        yield from WindowedSource.fetch(settled, cursor, now)

    def fetch_window(self, start: datetime, end: datetime) -> Iterator[Batch]:
        with Client(self.timeout, self.ca) as client:
            version = self._version(client)
            for state in (None, *_states(version)):
                reply = self._jobs(client, version, start, end, state)
                yield from sacct_json.read([Input(reply.origin, reply.content)], self.read_options)

    def inventory(self) -> Iterable[Host]:
        if self.cluster:
            # The nodes that slurmrestd lists are its own cluster's, which may be another.
            return ()
        with Client(self.timeout, self.ca) as client:
            nodes = self._get(client, f"slurm/{self._version(client)}/nodes").json(_Nodes).nodes
        return [
            inventories.node_host(
                node.name,
                node.effective_cpus or node.cpus,
                node.real_memory,
                node.features.split(",") if isinstance(node.features, str) else node.features or (),
                node.gres,
                node.comment,
            )
            for node in nodes
        ]

    def _version(self, client: Client) -> str:
        """Return the configured version of the API, or else the newest that the server offers."""
        if self.api_version:
            return self.api_version
        reply = self._get(client, "openapi/v3")
        paths = reply.json(_Specification).paths
        offered = [int(found[1]) for path in paths if (found := re.fullmatch(r"/slurmdb/v0\.0\.(\d+)/jobs/?", path))]
        if not offered:
            raise InputError(f"{reply.origin}: this slurmrestd has no slurmdb plugin loaded, so it has no accounting")
        return f"v0.0.{max(offered)}"

    def _jobs(self, client: Client, version: str, start: datetime, end: datetime, state: str | None) -> Reply:
        query = {"start_time": _slurm_time(start), "end_time": _slurm_time(end)}
        if self.cluster:
            query["cluster"] = self.cluster
        if state:
            query["state"] = state
        if _version_number(version) >= _ASK_FOR_DUPLICATES_FROM:
            # Once any flag is set, Slurm clips each job's times to the period unless it is told not to.
            query |= {"show_duplicates": "true", "disable_truncate_usage_time": "true"}
        return self._get(client, f"slurmdb/{version}/jobs", query)

    def _get(self, client: Client, path: str, query: dict[str, str] | None = None) -> Reply:
        """Return the reply for `path`. Raises `InputError` for errors in its body, even if the status is 200."""
        headers = {"X-SLURM-USER-TOKEN": self.token.read().removeprefix("SLURM_JWT="), "Accept": "application/json"}
        if self.user:
            headers["X-SLURM-USER-NAME"] = self.user
        url = f"{self.url.rstrip('/')}/{path}"
        reply = client.request("GET", url, params=query, headers=headers, accept=(400, 401, 422, 500, 502, 511))
        hint = ""
        if reply.status in (401, 502, 511):
            hint = " (the token may be wrong or expired" + (")" if self.user else ", or this release may need `user`)")
        if reply.status == 200 or reply.content.lstrip().startswith(b"{"):
            sacct_json.require_success(reply.origin + hint, reply.json(_Outcome).errors)
        if reply.status != 200:
            raise InputError(f"{reply.origin}: HTTP {reply.status}{hint}")
        return reply


SOURCES = [Sacct, SlurmRest]
