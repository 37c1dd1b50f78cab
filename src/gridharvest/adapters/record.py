"""The common job record: every column that a back end can fill, with its type and meaning."""

from enum import IntEnum
from typing import NamedTuple


class Column(NamedTuple):
    """A column's DuckDB type, and its meaning as the manual gives it."""

    type: str
    meaning: str


class Basis(IntEnum):
    """Where a record's site or time zone came from. Of two readings of a job, the higher basis wins."""

    ASSUMED = 0
    NAMED = 1  # By the user.
    STATED = 2  # By the record.


STATES = (
    "completed",
    "failed",
    "cancelled",
    "timeout",
    "out_of_memory",
    "node_fail",
    "preempted",
    "requeued",
    "unknown",
)
LIVE_STATES = ("waiting", "held", "running", "suspended")
KINDS = ("job", "payload", "pilot", "vm")

# Tables say nothing of where their rows came from, so a row may be the job of any back end.
TABLE_BACKENDS = ("csv", "parquet", "xlsx")

TIME_COLUMNS = ("submitted_at", "started_at", "ended_at", "eligible_at")
# A record with one of these unreadable is rejected. Any other unreadable cell costs only itself.
ESSENTIAL = ("job_id", "submitted_at", "started_at", "ended_at", "wall_s", "cores")

COLUMNS = {
    "source": Column("VARCHAR", "Configured source, or 'import' for a file imported by hand"),
    "backend": Column("VARCHAR", "Format or protocol of the record"),
    "site": Column("VARCHAR", "Facility where the job ran"),
    "job_id": Column("VARCHAR", "The back end's id, as its users write it"),
    "attempt": Column("INTEGER", "1 for the first run; 2, 3, ... for requeues"),
    "kind": Column("VARCHAR", "One of: " + ", ".join(KINDS)),
    "parent_job_id": Column("VARCHAR", "Id of the record that this one ran inside"),
    "counted": Column("BOOLEAN", "Whether the record belongs in usage totals; work is counted once"),
    "state": Column("VARCHAR", "One of: " + ", ".join(STATES)),
    "native_state": Column("VARCHAR", "The state in the back end's own words"),
    "exit_code": Column("INTEGER", "Exit status of the job's own process"),
    "failure_reason": Column("VARCHAR", "Why the job did not complete"),
    "user_name": Column("VARCHAR", "Owner"),
    "group_name": Column("VARCHAR", "Account, project or VO"),
    "queue": Column("VARCHAR", "Queue or partition"),
    "job_name": Column("VARCHAR", "Name given by the owner"),
    "workload": Column("VARCHAR", "Label of similar jobs: production, task, application or name stem"),
    "submitted_at": Column("TIMESTAMPTZ", "Instant of submission"),
    "started_at": Column("TIMESTAMPTZ", "Instant of start; NULL if the job never ran"),
    "ended_at": Column("TIMESTAMPTZ", "Instant of end"),
    "wait_s": Column("DOUBLE", "Seconds from submission to start"),
    "wall_s": Column("DOUBLE", "Elapsed seconds, never multiplied by cores"),
    "cpu_s": Column("DOUBLE", "CPU seconds consumed, summed over cores"),
    "time_limit_s": Column("DOUBLE", "Requested limit on elapsed seconds"),
    "cores": Column("INTEGER", "Count of allocated cores"),
    "nodes": Column("INTEGER", "Count of allocated nodes"),
    "gpus": Column("INTEGER", "Count of allocated GPUs"),
    "host": Column("VARCHAR", "First of hosts"),
    "hosts": Column("VARCHAR[]", "Every host of the allocation"),
    "cpu_model": Column("VARCHAR", "Canonical CPU model name"),
    "cpu_model_raw": Column("VARCHAR", "CPU model name as reported"),
    "db12": Column("DOUBLE", "DIRAC Benchmark 2012 score per core"),
    "hs23": Column("DOUBLE", "HEPScore23 (or HS06, which has the same scale) per core"),
    "max_rss_bytes": Column("BIGINT", "Peak resident memory of the whole job, in bytes"),
    "requested_memory_bytes": Column("BIGINT", "Memory requested for the whole job, in bytes"),
    "net_rx_bytes": Column("BIGINT", "Bytes received over the network"),
    "net_tx_bytes": Column("BIGINT", "Bytes sent over the network"),
    "disk_read_bytes": Column("BIGINT", "Bytes read from disk"),
    "disk_write_bytes": Column("BIGINT", "Bytes written to disk"),
    "energy_j": Column("DOUBLE", "Energy consumed, in joules"),
    "work_units": Column("DOUBLE", "Count of events or other units of work done"),
    "suspect": Column("VARCHAR", "Why the measured times cannot be trusted; NULL if they can"),
    "extra": Column("JSON", "The back end's other useful fields"),
    "cluster": Column("VARCHAR", "Cluster or scheduler that gave the job its id"),
    "qos": Column("VARCHAR", "Quality of service"),
    "reservation": Column("VARCHAR", "Reservation in which the job ran"),
    "constraints": Column("VARCHAR", "Node features that the job asked for, as the back end writes them"),
    "eligible_at": Column("TIMESTAMPTZ", "Instant from which no dependency, hold or begin time kept the job"),
    "queued_s": Column("DOUBLE", "Seconds from eligibility to start"),
    "depends_on": Column("VARCHAR[]", "Ids of the jobs that it waited for"),
    "array_id": Column("VARCHAR", "Id of the array of which it is a task"),
    "array_limit": Column("INTEGER", "How many of the array's tasks may run at once"),
    "billing": Column("DOUBLE", "The back end's charge rate for the allocation"),
    "gpu_model": Column("VARCHAR", "Type of the allocated GPUs"),
    "gpu_utilization": Column("DOUBLE", "Mean share of the time that its GPUs were busy, from 0 to 1"),
    "gpu_memory_bytes": Column("BIGINT", "Peak GPU memory of the whole job, in bytes"),
}

_SHARED_WITH_LIVE = (
    *("source", "backend", "site", "cluster", "job_id", "kind", "counted", "state", "native_state", "user_name"),
    *("group_name", "queue", "qos", "job_name", "workload", "submitted_at", "eligible_at", "started_at", "wait_s"),
    *("queued_s", "wall_s", "cpu_s", "time_limit_s", "cores", "nodes", "gpus", "gpu_model", "host", "hosts"),
    *("requested_memory_bytes", "constraints", "reservation", "depends_on", "array_id", "array_limit", "billing"),
    "extra",
)
# Those of a job that has not ended. While it waits, its sizes are what it asks for.
LIVE_COLUMNS = {name: COLUMNS[name] for name in _SHARED_WITH_LIVE} | {
    "state": Column("VARCHAR", "One of: " + ", ".join(LIVE_STATES)),
    "started_at": Column("TIMESTAMPTZ", "Instant of start; NULL while the job waits"),
    "wall_s": Column("DOUBLE", "Seconds that it has run so far, without suspensions"),
    "depends_on": Column("VARCHAR[]", "Ids of the jobs and arrays that must still end before it may start"),
    "reason": Column("VARCHAR", "Why the job is in this state, in the back end's own word"),
    "priority": Column("DOUBLE", "The back end's priority; a higher one goes first"),
    "expected_start_at": Column("TIMESTAMPTZ", "The back end's own estimate of a waiting job's start"),
    "seen_at": Column("TIMESTAMPTZ", "Instant at which the queue was read"),
}
