"""The store has a row for each attempt of a requeued job. Find the rows that belong together."""

from collections.abc import Collection, Sequence

from gridharvest.analysis.jobs.outcomes import REPLAYABLE
from gridharvest.common.quoting import literal
from gridharvest.simulator.model.site import Site


def simulated_interruptions(sites: Sequence[Site]) -> set[str]:
    """Return the states of the recorded attempts that ended for a cause which a run on these sites simulates itself."""
    states: set[str] = set()
    # Behind a broker, no site's preemption applies.
    if len(sites) == 1 and sites[0].preempt_modes:
        # Slurm records a preempted job under either state.
        states |= {"preempted", "requeued"}
    if any(span.running_jobs == "requeue" for site in sites for span in site.downtime):
        states.add("node_fail")
    return states


def with_attempts_joined(rows: str, lost_states: Collection[str]) -> str:
    """Return a subquery of `rows` in which all attempts of a requeued job have one `job_key` and `first_submit_s`.

    An attempt that ended in one of `lost_states` is merged into the next, which takes over its submission and its
    eligibility, and counts it in `lost_attempts`. The three new columns are NULL for other jobs.
    `rows` has the columns of `jobs`, and `submit_s`, `running_since_s` and `running_on`.
    """
    is_requeued = f"job_id IN (SELECT job_id FROM {rows} WHERE attempt > 1)"
    is_lost = f"state IN ({', '.join(map(literal, sorted(lost_states)))})" if lost_states else "false"
    return f"""(
        WITH numbered AS (
            SELECT *, row_number() OVER (ORDER BY backend, site, cluster, job_id, submit_s, attempt) AS place
            FROM {rows} WHERE {is_requeued}
        ), compared AS (
            -- Ids come round again, and then the attempts count from 1 again.
            SELECT *, coalesce(attempt > lag(attempt) OVER same_id, false) AS is_retry,
                coalesce(lag({is_lost}) OVER same_id AND {REPLAYABLE}, false) AS follows_a_loss
            FROM numbered WINDOW same_id AS (PARTITION BY backend, site, cluster, job_id ORDER BY place)
        ), keyed AS (
            SELECT * EXCLUDE (is_retry, follows_a_loss),
                max(place) FILTER (NOT is_retry) OVER (ORDER BY place) AS job_key,
                max(place) FILTER (NOT (is_retry AND follows_a_loss)) OVER (ORDER BY place) AS merged_key
            FROM compared
        )
        SELECT * EXCLUDE (place, merged_key) REPLACE (
                min(submitted_at) OVER merged AS submitted_at,
                min(submit_s) OVER merged AS submit_s,
                min(eligible_at) OVER merged AS eligible_at,
                wait_s + submit_s - min(submit_s) OVER merged AS wait_s,
                max(running_since_s) OVER merged AS running_since_s,
                max(running_on) OVER merged AS running_on
            ),
            min(submit_s) OVER (PARTITION BY job_key) AS first_submit_s, place - merged_key AS lost_attempts
        FROM keyed WINDOW merged AS (PARTITION BY merged_key) QUALIFY place = max(place) OVER merged
        UNION ALL BY NAME
        FROM {rows} WHERE NOT {is_requeued}
    )"""
