"""The jobs that Slurm's controller knows, from scontrol's text or from JSON. Commands and comments are not kept."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from gridharvest.adapters.backends.slurm.rules.json_fields import plain
from gridharvest.adapters.backends.slurm.sacct_json import require_success
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import decode_document
from gridharvest.common.errors import InputError

NO_JOBS = "No jobs in the system"
JOB_START = re.compile(r"^JobId=\d+ (?:(?:Array|Het)\w+=\S+ )*JobName=", re.MULTILINE)
# A job's name is its owner's text, so its end is known by all the fields that follow it.
_HEADING = re.compile(
    r"(?P<ids>.*?) JobName=(?P<name>.*?)\s+UserId=(?P<user>[^\n=]*)\(\d+\) GroupId=(?P<group>[^\n=]*)\(\d+\)"
    r"(?: MCS_label=\S*)?\s+(?=Priority=\d+ Nice=)",
    re.DOTALL,
)
_FIELD = re.compile(r"\s([A-Z][\w/:]*)=(\S*)")
_FREE_TEXT = re.compile(r"\sCommand=")
_GRES_REQUEST = re.compile(r"\s(TresPer(?:Job|Node|Task))=([\w/:=,.-]+)(?!\S)")
_NOT_SET = frozenset(("(null)", "None", "Unknown", "N/A", "UNLIMITED", "Partition_Limit", "INVALID", "*"))
_WAITING = re.compile(r"\b(?:PENDING|REQUEUED|REQUEUE_FED|REQUEUE_HOLD|RESV_DEL_HOLD|SPECIAL_EXIT)\b")
_RUNNING = re.compile(r"\b(?:RUNNING|CONFIGURING|RESIZING|SIGNALING|STOPPED)\b")
_UNTIL_SOMEONE_ACTS = re.compile(
    r"DependencyNeverSatisfied|BadConstraints|Partition(?:TimeLimit|NodeLimit|Config|Down|Inactive)"
    r"|Invalid(?:QOS|Account)|(?:QOS|Account)NotAllowed|(?:QOS|Assoc)Max\w*Per(?:Job|Node)(?:Limit)?"
)
_AWAITED = re.compile(r"\bafter([a-z]+):(\d+)(_\d+)?")
# After an array's id, this stands for its task that has the same number as the waiting one.
SAME_TASK = "_*"


class QueuedJob(msgspec.Struct, omit_defaults=True):
    """A job, or all the waiting tasks of an array, with the fields of Slurm's JSON. One that is not set is empty.

    Once read, each field is text. A time limit is in minutes, or is a clock if it came from scontrol.
    """

    job_id: Any = ""
    job_state: Any = ""
    state_reason: Any = ""
    priority: Any = ""
    name: Any = ""
    user_name: Any = ""
    group_name: Any = ""
    account: Any = ""
    partition: Any = ""
    qos: Any = ""
    cluster: Any = ""
    array_job_id: Any = ""
    array_task_id: Any = ""
    array_task_string: Any = ""
    array_max_tasks: Any = ""
    het_job_id: Any = ""
    het_job_offset: Any = ""
    dependency: Any = ""
    submit_time: Any = ""
    eligible_time: Any = ""
    start_time: Any = ""
    resize_time: Any = ""
    suspend_time: Any = ""
    pre_sus_time: Any = ""
    last_sched_evaluation: Any = ""
    time_limit: Any = ""
    nodes: Any = ""
    required_nodes: Any = ""
    cpus: Any = ""
    node_count: Any = ""
    max_nodes: Any = ""
    tasks: Any = ""
    tasks_per_node: Any = ""
    tres_req_str: Any = ""
    tres_alloc_str: Any = ""
    tres_per_job: Any = ""
    tres_per_node: Any = ""
    tres_per_task: Any = ""
    shared: Any = ""
    features: Any = ""
    licenses: Any = ""
    resv_name: Any = ""
    # Only scontrol's text has the first, and only a whole JSON reply the second.
    run_time: Any = ""
    last_update: Any = ""

    @property
    def id(self) -> str:
        """The id that sacct gives it. An array's waiting tasks go by the array's id."""
        if self.array:
            is_one_task = self.array_task_id and not self.array_task_string
            return f"{self.array}_{self.array_task_id}" if is_one_task else self.array
        if self.het_job_id not in ("", "0"):
            return f"{self.het_job_id}+{self.het_job_offset}"
        return str(self.job_id)

    @property
    def array(self) -> str:
        """The id of its array, which is empty for a plain job."""
        return "" if self.array_job_id == "0" else str(self.array_job_id)

    @property
    def state(self) -> str | None:
        """One of `record.LIVE_STATES`, or None if the job has ended."""
        if "SUSPENDED" in self.job_state:
            return "suspended"
        if _WAITING.search(self.job_state) and "REVOKED" not in self.job_state:
            return "held" if self.priority == "0" or _UNTIL_SOMEONE_ACTS.fullmatch(self.state_reason) else "waiting"
        return "running" if _RUNNING.search(self.job_state) else None

    @property
    def awaited(self) -> list[str]:
        """The jobs that must all end, from a text such as 'afterok:7(unfulfilled),aftercorr:9_*(unfulfilled)'.

        Plain "after" waits only for a start, and with "?" any one of the jobs will do.
        """
        if "?" in self.dependency:
            return []
        return [id + (task or SAME_TASK * (kind == "corr")) for kind, id, task in _AWAITED.findall(self.dependency)]


_SCONTROL_NAMES = {
    "JobId": "job_id",
    "JobState": "job_state",
    "Reason": "state_reason",
    "Priority": "priority",
    "Account": "account",
    "Partition": "partition",
    "QOS": "qos",
    "ArrayJobId": "array_job_id",
    "ArrayTaskThrottle": "array_max_tasks",
    "HetJobId": "het_job_id",
    "HetJobOffset": "het_job_offset",
    "Dependency": "dependency",
    "SubmitTime": "submit_time",
    "EligibleTime": "eligible_time",
    "StartTime": "start_time",
    "ResizeTime": "resize_time",
    "SuspendTime": "suspend_time",
    "SecsPreSuspend": "pre_sus_time",
    "LastSchedEval": "last_sched_evaluation",
    "TimeLimit": "time_limit",
    "RunTime": "run_time",
    "NodeList": "nodes",
    "ReqNodeList": "required_nodes",
    "NumTasks": "tasks",
    "ReqTRES": "tres_req_str",
    "AllocTRES": "tres_alloc_str",
    # Up to Slurm 22.05 there is one list: the request, and from the start on the allocation.
    "TRES": "tres_req_str",
    "TresPerJob": "tres_per_job",
    "TresPerNode": "tres_per_node",
    "TresPerTask": "tres_per_task",
    "Features": "features",
    "Licenses": "licenses",
    "Reservation": "resv_name",
}


def jobs_in_text(output: Input) -> Iterator[tuple[int, QueuedJob]]:
    """Yield the line and the job for each that `scontrol show job` printed, also with -o or -d.

    A job that is cut short has only its id. Raises `InputError` if there is neither a job nor word that there is none.
    """
    text = "".join(output.text_blocks()).replace("\r\n", "\n")
    starts = [found.start() for found in JOB_START.finditer(text)]
    if not starts and NO_JOBS not in text:
        raise InputError(f"{output.name} listed no job, and did not say that there is none")
    line = 1
    for previous, start, end in zip([0, *starts], starts, [*starts[1:], len(text)], strict=False):
        line += text.count("\n", previous, start)
        yield line, _job_in(text[start:end])


def _job_in(text: str) -> QueuedJob:
    heading = _HEADING.match(text)
    free_text = heading and _FREE_TEXT.search(text, heading.end())
    if not heading or not free_text:
        return QueuedJob(job_id=text.split()[0].removeprefix("JobId="))
    pairs = _FIELD.findall(f" {heading['ids']} {text[heading.end() : free_text.start()]}")
    pairs += dict(_GRES_REQUEST.findall(text, free_text.end())).items()
    fields = {key: value for key, value in reversed(pairs) if value not in _NOT_SET}
    job = QueuedJob(**{name: fields[key] for key, name in _SCONTROL_NAMES.items() if key in fields})
    job.name, job.user_name, job.group_name = heading.group("name", "user", "group")
    job.cpus = fields.get("NumCPUs", "").partition("-")[0]
    job.node_count, _, job.max_nodes = fields.get("NumNodes", "").partition("-")
    job.tasks_per_node = fields.get("NtasksPerN:B:S:C", "").partition(":")[0]
    job.shared = "none" if fields.get("OverSubscribe") == "NO" else ""
    if (tasks := fields.get("ArrayTaskId", "")).isdecimal():
        job.array_task_id = tasks
    else:
        job.array_task_string = tasks
    return job


class _Reply(msgspec.Struct):
    jobs: list[QueuedJob] | None = None
    errors: list[Any] = []
    last_update: Any = None


def jobs_in_json(output: Input) -> Iterator[tuple[int, QueuedJob]]:
    """Yield the number and the job for each in the JSON of squeue, scontrol or slurmrestd."""
    reply = decode_document(output, _Reply)
    require_success(output.name, reply.errors)
    if reply.jobs is None:
        raise InputError(f"{output.name}: the JSON has no list of jobs")
    for number, job in enumerate(reply.jobs, 1):
        job.last_update = reply.last_update
        try:
            yield number, QueuedJob(*map(plain, msgspec.structs.astuple(job)))
        except KeyError as error:
            raise InputError(f"{output.name}, job {number}: a number lacks its member {error}") from None
