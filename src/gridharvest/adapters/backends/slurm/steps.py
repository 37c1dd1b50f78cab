"""SQL that folds what a job's steps used into what the job used."""

from collections.abc import Collection

# Energy is measured per node, so steps that overlap each report the same joules.
_FOLDS = {"cpu": "sum", "disk_read": "sum", "disk_write": "sum", "energy": "max"}
_PEAKS = ("memory", "gpu_memory")
MEASURES = (*_FOLDS, *_PEAKS, "gpu_percent")


def is_lifelong(step_name: str) -> str:
    """Return SQL for whether a step lasts as long as its job, as batch, extern and interactive do."""
    return f"{step_name} >= 'a'"


def folded_steps(steps: str, measures: Collection[str] = MEASURES) -> str:
    """Return SQL that folds the table `steps` into one row for each `job_position`.

    Each step has `lifelong`, `began`, `ended`, `elapsed`, `flaw`, `task_memory` (the peak of its largest task), and
    the `MEASURES`, each for all its tasks together. Those that are not among `measures` can only be NULL.

    The job gets `flaw`, `task_memory`, `step_memory` (the peak of its largest step), the `MEASURES`, `gpu_percent_s`
    (the percentage times its seconds), and `untimed_s`, the seconds of launched steps that may or may not have
    overlapped.
    """

    def measured(name: str, value: str) -> str:
        # Left out where it can only be NULL, since every job would pay for it.
        return value if name in measures else "NULL::DOUBLE"

    def unless_flawed(name: str, total: str) -> str:
        return measured(name, f"CASE WHEN NOT bool_or({name} IS NULL AND flaw IS NOT NULL) THEN {total} END")

    totals = [f"{unless_flawed(name, f'{fold}({name})')} AS {name}" for name, fold in _FOLDS.items()]
    peaks = {}
    running = []
    for name in _PEAKS:
        totals.append(f"{measured(name, f'sum(CASE WHEN lifelong THEN {name} END)')} AS lifelong_{name}")
        totals.append(f"{measured(name, f'max(CASE WHEN NOT lifelong THEN {name} END)')} AS largest_{name}")
        running.append(f"sum(sign * {name}) OVER (PARTITION BY job_position ORDER BY moment) AS {name}")
        launched = f"greatest(largest_{name}, together.{name})"
        peaks[name] = f"coalesce(lifelong_{name} + {launched}, lifelong_{name}, {launched})"
    return f"""
        WITH totals AS MATERIALIZED (
            SELECT job_position, {", ".join(totals)}, min(flaw) AS flaw, max(task_memory) AS task_memory,
                {measured("memory", "max(memory)")} AS step_memory,
                bool_or(memory IS NULL AND (task_memory > 0 OR contains(flaw, 'RSS'))) AS memory_is_partial,
                {measured("gpu_percent", "max(gpu_percent)")} AS gpu_percent,
                {measured("gpu_percent", "sum(gpu_percent * elapsed)")} AS gpu_percent_s,
                count_if(NOT lifelong) AS launched,
                sum(CASE WHEN NOT lifelong AND (began IS NULL OR ended IS NULL) THEN elapsed - 1 END) AS untimed_s
            FROM {steps} GROUP BY job_position
        ),
        -- Steps that ran at the same time add up. One that ends in the second in which another begins does not.
        together AS (
            SELECT job_position, {", ".join(f"max({name}) AS {name}" for name in _PEAKS)}
            FROM (
                SELECT job_position, {", ".join(running)}
                FROM (
                    SELECT job_position, {", ".join(_PEAKS)}, unnest([began, ended]) AS moment, unnest([1, -1]) AS sign
                    FROM {steps} SEMI JOIN (FROM totals WHERE launched > 1) USING (job_position)
                    WHERE NOT lifelong AND began IS NOT NULL AND ended IS NOT NULL
                )
            ) GROUP BY ALL
        )
        SELECT job_position, flaw, task_memory, step_memory, {", ".join(_FOLDS)}, gpu_percent, gpu_percent_s, untimed_s,
            CASE WHEN memory_is_partial IS NOT TRUE THEN {peaks["memory"]} END AS memory,
            {peaks["gpu_memory"]} AS gpu_memory
        FROM totals LEFT JOIN together USING (job_position)"""


def job_usage(wall_s: str) -> str:
    """Return SQL for `steps_memory`, `max_step_rss_bytes`, `gpu_percent` and `gpu_memory_bytes`.

    They come from a job's row of `folded_steps`, a table that the query must call `folded`.
    """
    return f"""
        CASE WHEN (folded.untimed_s > {wall_s}) IS NOT TRUE THEN folded.memory END AS steps_memory,
        folded.step_memory AS max_step_rss_bytes,
        coalesce(folded.gpu_percent_s / nullif({wall_s}, 0), folded.gpu_percent) AS gpu_percent,
        folded.gpu_memory AS gpu_memory_bytes"""
