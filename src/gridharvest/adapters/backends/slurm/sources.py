"""Harvest Slurm with its own commands."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import Field

from gridharvest.adapters.backends.slurm import inventories, sacct_text
from gridharvest.adapters.backends.slurm.headers import find_layout
from gridharvest.adapters.backends.slurm.queue_notes import QueueWatcher
from gridharvest.adapters.backends.slurm.queued_jobs import jobs_in_text
from gridharvest.adapters.backends.slurm.queues import queue_batches
from gridharvest.adapters.backends.slurm.rules import tool_output
from gridharvest.adapters.backends.slurm.slurmrestd import SlurmRest, slurm_time
from gridharvest.adapters.contract import Batch, Cursor, Host
from gridharvest.adapters.fetching.commands import CommandSource
from gridharvest.adapters.fetching.this_host import PROBE_TIMEOUT, tool_settings
from gridharvest.adapters.fetching.windows import FIRST_HARVEST
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Listing, Scheduler
from gridharvest.common.errors import InputError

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
    "GrpSubmit,GrpJobsAccrue,MaxSubmit,MaxJobsAccrue,MinPrioThres"
)
# sacctmgr's own choice of columns leaves out several limits. It serves where a release lacks one of these.
_QOS_FIELDS = (
    "Name,Priority,Preempt,PreemptMode,PreemptExemptTime,GraceTime,Flags,UsageFactor,UsageThres,LimitFactor,"
    "MinPrioThres,GrpJobs,GrpJobsAccrue,GrpSubmit,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpWall,MaxJobsPU,MaxJobsPA,"
    "MaxJobsAccruePU,MaxJobsAccruePA,MaxSubmitPU,MaxSubmitPA,MaxTRESPU,MaxTRESPA,MaxTRESRunMinsPU,MaxTRESRunMinsPA"
)
_EVENT_FIELDS = "Cluster,NodeName,TimeStart,TimeEnd,State"
_FIRST_HISTORY = timedelta(days=60)


class Sacct(CommandSource, QueueWatcher):
    """Harvests jobs with `sacct`, and the queue, hosts and rules with `scontrol` and `sacctmgr`."""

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

    @classmethod
    def on_this_host(cls) -> Iterator[dict[str, Any]]:
        if not shutil.which("sacct"):
            return
        settings = tool_settings(("sacct", "scontrol", "sacctmgr"), ("SLURM_CONF", "SLURM_CONF_SERVER"))
        source = cls.model_validate(settings | {"name": "slurm", "type": "slurm", "timeout": PROBE_TIMEOUT})
        with suppress(InputError), source.run("scontrol", "show", "config") as output:
            if cluster := re.search(r"(?m)^ClusterName\s*=\s*(\S+)", "".join(output.text_blocks())):
                settings["name"] = cluster[1]
        # Whole months, so that the first statements are complete.
        yield settings | {"since": (datetime.now(UTC) - _FIRST_HISTORY).date().replace(day=1).isoformat()}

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

    def fetch_queue(self, now: datetime) -> Iterator[Batch]:
        arguments = (*self._cluster_option, "--all", "--local", "--oneliner", "show", "job")
        with self.run("scontrol", *arguments, environment=_ENVIRONMENT) as output:
            yield from queue_batches([output], jobs_in_text, self.cluster)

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
        qos = self._listings(cluster, "sacctmgr", "--parsable2", "show", "qos", f"format={_QOS_FIELDS}")
        if any(isinstance(failure, InputError) and "Unknown field" in str(failure) for failure in qos):
            qos = self._listings(cluster, "sacctmgr", "--parsable2", "show", "qos")
        yield from qos
        for query in (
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
            *(f"--state={ENDED_STATES}", f"--starttime={slurm_time(start)}", f"--endtime={slurm_time(end)}"),
            *self._cluster_option,
            *options,
            environment=_ENVIRONMENT,
            failure=_DATABASE_FAILURE,
        ) as output:
            # Even with no jobs, sacct prints its header.
            if not find_layout(output.head):
                raise InputError(f"{output.name} printed no table, but {output.head.strip()[:200] or 'nothing'!r}")
            yield output


SOURCES = [Sacct, SlurmRest]
