"""Harvest Slurm through slurmrestd."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec
from pydantic import Field

from gridharvest.adapters.backends.slurm import json_jobs
from gridharvest.adapters.backends.slurm.inventories import cpu_model_among
from gridharvest.adapters.backends.slurm.sacct_source import slurm_time
from gridharvest.adapters.contract import Batch, Host
from gridharvest.adapters.errors import InputError
from gridharvest.adapters.fetching.http import Client, Reply
from gridharvest.adapters.fetching.settings import Duration, FilePath, Secret
from gridharvest.adapters.fetching.windows import WindowedSource
from gridharvest.adapters.inputs import Input

# The states in which a job may end without ever being eligible: cancelled, failed and deadline.
_NEVER_ELIGIBLE = "4,5,10"
# Earlier versions always show a requeued job's every run, and refuse the parameter.
_ASK_FOR_DUPLICATES_FROM = 40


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
    comment: str | None = None


class _Nodes(msgspec.Struct):
    nodes: list[_Node]


class SlurmRest(WindowedSource):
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
            self._jobs(client, version, now - timedelta(minutes=1), now, state=_NEVER_ELIGIBLE)
        return f"slurmrestd {version} accepts the token"

    def fetch_window(self, start: datetime, end: datetime) -> Iterator[Batch]:
        # The filter by state cannot be used alone: v0.0.38 takes REQUEUED for PENDING.
        with Client(self.timeout, self.ca) as client:
            version = self._version(client)
            for choice in ({}, {"state": _NEVER_ELIGIBLE}):
                reply = self._jobs(client, version, start, end, **choice)
                yield from json_jobs.read([Input(reply.origin, reply.content)], self.read_options)

    def inventory(self) -> Iterable[Host]:
        if self.cluster:
            # The nodes that slurmrestd lists are its own cluster's, which may be another.
            return ()
        with Client(self.timeout, self.ca) as client:
            nodes = self._get(client, f"slurm/{self._version(client)}/nodes").json(_Nodes).nodes
        return [
            Host(
                node.name,
                cpu_model_among(
                    ",".join(node.features) if isinstance(node.features, list) else node.features, node.comment
                ),
                node.effective_cpus or node.cpus or None,
                node.real_memory * 2**20 if node.real_memory else None,
            )
            for node in nodes
        ]

    def _version(self, client: Client) -> str:
        if self.api_version:
            return self.api_version
        reply = self._get(client, "openapi/v3")
        paths = reply.json(_Specification).paths
        offered = [int(found[1]) for path in paths if (found := re.fullmatch(r"/slurmdb/v0\.0\.(\d+)/jobs/?", path))]
        if not offered:
            raise InputError(f"{reply.origin}: this slurmrestd has no slurmdb plugin loaded, so it has no accounting")
        return f"v0.0.{max(offered)}"

    def _jobs(self, client: Client, version: str, start: datetime, end: datetime, **query: str) -> Reply:
        query |= {"start_time": slurm_time(start), "end_time": slurm_time(end)}
        if self.cluster:
            query["cluster"] = self.cluster
        if int(version.rpartition(".")[2]) >= _ASK_FOR_DUPLICATES_FROM:
            query["show_duplicates"] = "true"
        return self._get(client, f"slurmdb/{version}/jobs", query)

    def _get(self, client: Client, path: str, query: dict[str, str] | None = None) -> Reply:
        """Slurm puts the cause of a failure in the body, and some releases call it HTTP 200."""
        headers = {"X-SLURM-USER-TOKEN": self.token.read().removeprefix("SLURM_JWT="), "Accept": "application/json"}
        if self.user:
            headers["X-SLURM-USER-NAME"] = self.user
        url = f"{self.url.rstrip('/')}/{path}"
        reply = client.request("GET", url, params=query, headers=headers, accept=(401, 500, 511))
        if reply.status == 200 or reply.content.lstrip().startswith(b"{"):
            json_jobs.require_success(reply.origin, reply.json(_Outcome).errors)
        if reply.status != 200:
            cause = "the token is wrong or expired" + ("" if self.user else ", or this release needs `user`")
            raise InputError(f"{reply.origin}: HTTP {reply.status}" + (f" ({cause})" if reply.status != 500 else ""))
        return reply
