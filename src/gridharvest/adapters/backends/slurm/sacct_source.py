"""Harvest Slurm with its own commands."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import Field

from gridharvest.adapters.backends.slurm import inventories, parsable
from gridharvest.adapters.backends.slurm.headers import find_layout
from gridharvest.adapters.contract import Batch, Host
from gridharvest.adapters.fetching.commands import CommandSource
from gridharvest.adapters.fetching.windows import WindowedSource
from gridharvest.adapters.inputs import Input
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


def slurm_time(instant: datetime) -> str:
    return f"uts{int(instant.timestamp())}"


class Sacct(CommandSource, WindowedSource):
    example = """\
- name: cluster
  type: slurm
  # ssh: accounting@login.example.org   # without it, sacct runs here
"""

    type: Literal["slurm"]
    cluster: str | None = Field(None, pattern=r"^\w[\w.-]*$")
    """The cluster to ask for, where one database serves several. The default is the local one."""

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
                    yield from parsable.read([output], self.read_options)
                return
            except InputError as error:
                if "Invalid field requested" not in str(error) or fields == _OLDER_FIELDS[-1]:
                    raise

    def inventory(self) -> Iterable[Host]:
        with self.run("scontrol", *self._cluster_option, "--all", "show", "node") as output:
            return list(inventories.read(output))

    @property
    def _cluster_option(self) -> list[str]:
        return [f"--clusters={self.cluster}"] if self.cluster else []

    @contextmanager
    def _sacct(self, start: datetime, end: datetime, *options: str) -> Iterator[Input]:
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
