"""The time and memory that each job needed, which for a job stopped at a limit is more than it had."""

from gridharvest.analysis.jobs.outcomes import FAILED, MEMORY_BYTES, SUCCEEDED, TIMED_OUT

KILLED_JOB_NEEDS = 1.5
"""Assumed: a job stopped at its limit needed this much more than it had."""
DRAW = "(hash(job_id, wall_s) % 1000000 / 1000000)"
"""SQL for a number from 0 to 1 by which jobs are sampled, the same in every command."""

_JOB = "hash(source, job_id, attempt, started_at)"
_PARTIAL_MEMORY = f"""if(max_rss_bytes IS NULL,
    contains(extra, '"max_task_rss_bytes"') OR contains(extra, '"largest_process_rss_bytes"'),
    {_JOB} IN (SELECT {_JOB} FROM doubtful_memory)) IS TRUE"""


def jobs_for_advice(kill_rate: float) -> int:
    """Return how many jobs of a workload show its tail well enough. Of more, a sample is taken."""
    return min(max(10_000, round(100 / kill_rate)), 10**9)


def with_whole_memory(jobs: str) -> str:
    """Return the subquery `jobs` with `memory_bytes`, the whole job's peak, and `is_partial`: only a part is known."""
    return f"""(
        SELECT *, CASE WHEN NOT is_partial THEN {MEMORY_BYTES} END AS memory_bytes
        FROM (SELECT *, {_PARTIAL_MEMORY} AS is_partial FROM {jobs})
    )"""


def with_needs(jobs: str, share: str) -> str:
    """Return the subquery `jobs` with more columns.

    They are `succeeded`, the whole job's `memory_bytes`, and for the `share` of jobs that advice rests on,
    `time_need`, `memory_need` and `partial_memory`: whether only one task's or process's memory is known.
    """
    return f"""(
        SELECT *, advises AND is_partial AND (succeeded OR timed_out) AS partial_memory,
            -- How long a machine or a pilot lives says nothing of what to ask for.
            CASE WHEN NOT advises OR kind IN ('vm', 'pilot') THEN NULL
                WHEN timed_out THEN {KILLED_JOB_NEEDS} * wall_s
                WHEN succeeded THEN wall_s END AS time_need,
            CASE WHEN NOT advises THEN NULL
                WHEN state = 'out_of_memory' THEN {KILLED_JOB_NEEDS} * greatest(memory_bytes, requested_memory_bytes)
                -- Where memory is enforced by polling, a job killed for it is only said to have failed.
                WHEN succeeded OR timed_out OR {FAILED} AND memory_bytes > nullif(requested_memory_bytes, 0)
                    THEN memory_bytes END::DOUBLE AS memory_need
        FROM (
            SELECT *, {SUCCEEDED} AS succeeded, {TIMED_OUT} AS timed_out, {DRAW} < {share} AS advises
            FROM {with_whole_memory(jobs)}
        )
    )"""
