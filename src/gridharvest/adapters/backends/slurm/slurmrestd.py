"""Harvest Slurm through slurmrestd."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec
from pydantic import Field

from gridharvest.adapters.backends.slurm import inventories, sacct_json
from gridharvest.adapters.backends.slurm.queue_notes import QueueWatcher
from gridharvest.adapters.backends.slurm.queued_jobs import jobs_in_json
from gridharvest.adapters.backends.slurm.queues import queue_batches
from gridharvest.adapters.backends.slurm.rules import json_output
from gridharvest.adapters.contract import Batch, Cursor, Host
from gridharvest.adapters.fetching.http import Client, Reply
from gridharvest.adapters.fetching.settings import Duration, Secret
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing
from gridharvest.adapters.source import Fetched
from gridharvest.common.errors import InputError
from gridharvest.common.yaml_files.reading import FilePath

# A plain period misses jobs that ended without ever being eligible; asking for their states finds them.
# Each goes in a request of its own, since the versions disagree on how a list is written.
_STATES = ("CANCELLED", "FAILED", "DEADLINE")
# Up to v0.0.37 states are codes.
_STATE_CODES = ("4", "5", "10")
_STATE_NAMES_FROM = 38
# Earlier versions refuse the flags.
_ASK_FOR_DUPLICATES_FROM = 40
# What the controller lists, with the first version that has it. No version lists the events of nodes.
_CONTROLLER_RULES = {"conf": 45, "partitions": 0, "nodes": 0, "reservations": 0, "licenses": 38}


def slurm_time(instant: datetime) -> str:
    """Return the instant as Slurm's queries take a Unix time."""
    return f"uts{int(instant.timestamp())}"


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


class SlurmRest(QueueWatcher):
    """Harvests jobs, the queue, hosts and rules from slurmrestd."""

    example = """\
- name: supercomputer
  type: slurmrestd
  url: https://slurm.example.org:6820
  user: accounting
  token: {file: slurm.jwt}              # from `scontrol token`
"""

    type: Literal["slurmrestd"]
    url: str = Field(pattern=r"^https?://[^@?#\s]+$")
    """The server's address. Over plain http the token is readable on the way."""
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
    rules: bool = True
    """Whether each harvest also fetches the scheduling rules."""

    def check(self) -> str:
        now = datetime.now(UTC)
        with Client(self.timeout, self.ca) as client:
            version = self._version(client)
            self._jobs(client, version, now - timedelta(minutes=1), now, _states(version)[0])
        accepted = f"slurmrestd {version} accepts the token"
        if not self.rules:
            return accepted
        if self.cluster:
            unstated = "this cluster's settings, nodes, partitions, reservations or outages"
        elif _version_number(version) < _CONTROLLER_RULES["conf"]:
            unstated = "the scheduler's settings or earlier outages of nodes"
        else:
            unstated = "earlier outages of nodes"
        return f"{accepted}. It does not state {unstated}; `import-rules` adds them"

    def fetch_after_queue(self, queue: Sequence[Batch] | None, cursor: Cursor, now: datetime) -> Iterator[Fetched]:
        # The specification is megabytes long, so it is read once for all windows.
        with Client(self.timeout, self.ca) as client:
            settled = self.model_copy(update={"api_version": self._version(client)})
        yield from QueueWatcher.fetch_after_queue(settled, queue, cursor, now)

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

    @property
    def has_queue(self) -> bool:
        # The queue that slurmrestd lists is its own cluster's, which may be another.
        return self.watch_queue and not self.cluster

    def fetch_queue(self, now: datetime) -> Iterator[Batch]:
        with Client(self.timeout, self.ca) as client:
            reply = self._get(client, f"slurm/{self._version(client)}/jobs")
        return queue_batches([Input(reply.origin, reply.content)], jobs_in_json)

    def fetch_rules(self, cursor: Cursor, now: datetime) -> Iterator[Listing | InputError]:
        if not self.rules:
            return
        with Client(self.timeout, self.ca) as client:
            version = self._version(client)
            for subject, first_version in _CONTROLLER_RULES.items():
                if not self.cluster and _version_number(version) >= first_version:
                    yield from self._listings(client, f"slurm/{version}/{subject}", now)
            for subject in ("qos", "associations"):
                yield from self._listings(client, f"slurmdb/{version}/{subject}", now)

    def _listings(self, client: Client, path: str, now: datetime) -> list[Listing | InputError]:
        """Return the rules in one reply, or why there are none."""
        try:
            reply = self._get(client, path)
            listings = json_output.read([Input(reply.origin, reply.content)], "UTC", self.cluster, now)
        except InputError as error:
            return [error]
        return [listing for listing in listings if not listing.from_configuration]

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
        query = {"start_time": slurm_time(start), "end_time": slurm_time(end)}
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
