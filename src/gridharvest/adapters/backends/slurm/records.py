"""What Slurm's job fields mean, whether they came as text or as JSON."""

from gridharvest.adapters.backends.slurm.requests import looser_requests, submit_line_options
from gridharvest.adapters.contract import UNFINISHED
from gridharvest.common.quoting import literal, lookup

_STATES = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "TIMEOUT": "timeout",
    "DEADLINE": "timeout",
    "OUT_OF_MEMORY": "out_of_memory",
    "NODE_FAIL": "node_fail",
    "BOOT_FAIL": "node_fail",
    "PREEMPTED": "preempted",
    "REQUEUED": "requeued",
}
_ACTIVE_STATES = ("PENDING", "RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING")
STATE_WORDS = (*_STATES, *_ACTIVE_STATES, "RESIZING", "REVOKED")
_REVOKED = "revoked copies of jobs that went to another cluster of the federation"
# The largest MaxArraySize that Slurm accepts.
MAX_ARRAY_TASKS = 4_000_001
# Slurm turns "no limit" into one year.
NO_LIMIT_S = 365 * 86400


def _seconds(time: str) -> str:
    """Return SQL for a time, text or number, in seconds. It ignores zones, and only serves to compare two times."""
    text = f"{time}::VARCHAR"
    return f"if(contains({text}, '-'), epoch(try_cast({text} AS TIMESTAMP)), try_cast({time} AS DOUBLE))"


def job_records(fields: str) -> str:
    """Return SQL for job records, from the query `fields`, which has a row for each job with its steps' usage.

    `fields` has the record's own columns where the meaning is the same, and `id`, `raw_id`, `ended`, `never_started`,
    `exit_status`, `exit_signal`, `node_list`, `comment`, `memory_is_per_node`, `suspended_s`, `max_task_rss_bytes`,
    `max_step_rss_bytes`, `allocated_memory_bytes`, `gpu_percent`, which is summed over its GPUs, and the request's
    columns that `looser_requests` names.
    """
    extra = {
        "cluster": "nullif(cluster, '')",
        "qos": "nullif(qos, '')",
        "comment": "nullif(comment, '')",
        "raw_id": "CASE WHEN tasks IS NULL THEN nullif(nullif(raw_id, id), '') END",
        "eligible_delay_s": "CASE WHEN eligible_delay_s > 0 THEN try_cast(eligible_delay_s AS BIGINT) END",
        "suspended_s": "CASE WHEN suspended_s > 0 THEN try_cast(suspended_s AS BIGINT) END",
        "max_task_rss_bytes": "CASE WHEN memory_is_unknown THEN try_cast(max_task_rss_bytes AS BIGINT) END",
        "max_step_rss_bytes": """CASE WHEN max_step_rss_bytes < max_rss_bytes
            THEN try_cast(max_step_rss_bytes AS BIGINT) END""",
        # Memory that is asked for by the CPU grows with the CPUs that a job gets, as on a whole node.
        "allocated_memory_bytes": """CASE WHEN NOT coalesce(memory_is_per_node, false)
            AND allocated_memory_bytes > 1.01 * requested_memory_bytes
            THEN try_cast(allocated_memory_bytes AS BIGINT) END""",
        **looser_requests(),
    }
    return rf"""
        WITH parsed_fields AS (
            SELECT *, upper(before(ltrim(native_state), ' ')) AS state_word,
                -- A job cancelled in the queue may show its end as its start.
                node_list IS DISTINCT FROM 'None assigned' AND NOT never_started AS ran,
                -- Tasks that never started share one row. A list that sacct cut short stays one record.
                CASE WHEN ends_with(id, ']') THEN regexp_extract(id, '\[([^%]*)(%\d+)?\]', 1) END AS tasks,
                {_seconds("eligible_at")} AS eligible_s, {submit_line_options("submit_line")} AS options
            FROM ({fields})
        ), classified AS (
            SELECT *, {lookup("state_word", _STATES, "'unknown'")} AS state,
                state_word IN {_ACTIVE_STATES} OR NOT ended AS unfinished,
                CASE WHEN ran AND node_list <> '' THEN expand_hosts(node_list) END AS hosts,
                CASE WHEN tasks IS NOT NULL THEN range_count(tasks) END AS task_count,
                -- A job that was cancelled before its begin time shows that time.
                CASE WHEN NOT ran THEN eligible_s > {_seconds("ended_at")} END AS never_eligible,
                CASE WHEN eligible_at <> submitted_at AND never_eligible IS NOT TRUE
                    THEN eligible_s - {_seconds("submitted_at")} END AS eligible_delay_s,
                max_rss_bytes IS NULL AND max_task_rss_bytes > 0 AS memory_is_unknown,
                -- Slurm shows zeros for slices of a GPU, which it cannot measure.
                gpus > 0 AND NOT coalesce(regexp_matches(gpu_model, '\dg\.\d+gb'), false) AS has_whole_gpus
            FROM parsed_fields
        ), checked AS (
            SELECT * REPLACE (
                coalesce(problem, CASE WHEN task_count NOT BETWEEN 1 AND {MAX_ARRAY_TASKS}
                    THEN unreadable('JobID', id) END) AS problem,
                CASE WHEN ran AND hosts IS NULL AND node_list <> ''
                    THEN concat_ws('; ', flaw, unreadable('NodeList', node_list)) ELSE flaw END AS flaw
            ), {", ".join(f"{value} AS extra_{key}" for key, value in extra.items())}
            FROM classified
        )
        SELECT position, raw, problem, flaw,
            CASE WHEN state_word = 'REVOKED' THEN '{_REVOKED}'
                WHEN unfinished THEN {literal(UNFINISHED)} END AS skipped,
            unnest(CASE WHEN task_count IS NULL OR unfinished OR problem IS NOT NULL THEN [id]
                ELSE [before(id, '[') || task FOR task IN expand_ranges(tasks)] END) AS job_id,
            state, native_state, user_name, group_name, queue, job_name, submitted_at, ended_at,
            -- Slurm shows status 0 for a job that it ended itself.
            CASE WHEN exit_status > 0 OR state IN ('completed', 'unknown') AND coalesce(exit_signal, 0) = 0
                THEN exit_status END AS exit_code,
            CASE
                WHEN state = 'failed' AND exit_status > 0 THEN 'exit code ' || exit_status
                WHEN state = 'failed' AND exit_signal > 0 THEN 'signal ' || exit_signal
                WHEN state NOT IN ('completed', 'unknown') THEN state_word
            END AS failure_reason,
            CASE WHEN ran THEN started_at END AS started_at,
            CASE WHEN ran THEN wall_s END AS wall_s,
            -- Zero is what Slurm shows for usage that it did not gather.
            nullif(cpu_s, 0) AS cpu_s,
            nullif(max_rss_bytes, 0) AS max_rss_bytes,
            CASE WHEN energy_j > 0 AND energy_j < 1e18 THEN energy_j END AS energy_j,
            nullif(requested_memory_bytes, 0)
                * CASE WHEN memory_is_per_node THEN coalesce(nodes, len(hosts)) ELSE 1 END AS requested_memory_bytes,
            nullif(nullif(time_limit_s, {NO_LIMIT_S}), 0) AS time_limit_s,
            cores, nodes, gpus, hosts, disk_read_bytes, disk_write_bytes,
            cluster, qos, reservation, constraints, depends_on, gpu_model,
            CASE WHEN never_eligible IS NOT TRUE THEN eligible_at END AS eligible_at,
            CASE WHEN contains(id, '_') THEN before(id, '_') END AS array_id,
            CASE WHEN contains(id, '%') THEN try_cast(regexp_extract(id, '%(\d+)\]', 1) AS INTEGER)
                WHEN contains(id, '_') THEN nullif(array_limit, 0) END AS array_limit,
            CASE WHEN ran THEN billing END AS billing,
            CASE WHEN has_whole_gpus AND gpu_percent >= 0 THEN least(gpu_percent / 100 / gpus, 1) END
                AS gpu_utilization,
            CASE WHEN has_whole_gpus THEN gpu_memory_bytes END AS gpu_memory_bytes,
            CASE WHEN memory_is_unknown THEN ['max_rss_bytes'] END AS withdrawn,
            CASE WHEN {" OR ".join(f"extra_{key} IS NOT NULL" for key in extra)}
                THEN without_nulls(json_object({", ".join(f"'{key}', extra_{key}" for key in extra)})) END AS extra
        FROM checked"""
