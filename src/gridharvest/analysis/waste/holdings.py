"""What each job held, and which part of it lay idle. An idle share is NULL where the records do not tell."""

from gridharvest.analysis.profiles.needs import with_whole_memory

ASSUMED_GIB_A_CORE = 4
ASSUMED_CORES_A_GPU = 16
# A job may be given more memory than it asked for.
HELD_MEMORY_BYTES = """coalesce(
    CASE WHEN contains(extra::VARCHAR, '"allocated_memory_bytes"')
        THEN try_cast(extra ->> 'allocated_memory_bytes' AS BIGINT) END,
    nullif(requested_memory_bytes, 0))"""


def with_idle_shares(jobs: str) -> str:
    """Return the subquery `jobs`, of jobs that ran, with more columns.

    - `hours`, `memory_gib`, `busy_cores`, `peak_gib` and `busy_gpus`: how long it ran, and what it held and used.
    - `gpu_cores`: the cores that go with its GPUs. `memory_cores`: the cores that its memory blocks beyond both
      those and its own, and `idle_memory_cores`: as many of them as its unused memory blocks.
    - `idle_core_share`, `idle_memory_share` and `idle_gpu_share`. A core is not idle if the memory or the GPUs
      that the job really used would have blocked it anyway.
    - `node_is_known`: whether the inventory lists its node. If not, a usual node is assumed, and its memory is
      taken to block no other cores.
    """
    held = f"""(
        SELECT job.*, wall_s / 3600 AS hours, {HELD_MEMORY_BYTES} / {2**30} AS memory_gib,
            CASE WHEN suspect IS NULL THEN cpu_s / wall_s END AS busy_cores,
            CASE WHEN suspect IS NULL THEN memory_bytes / {2**30} END AS peak_gib,
            CASE WHEN suspect IS NULL THEN gpu_utilization * nullif(gpus, 0) END AS busy_gpus,
            coalesce(node_gib_a_core, greatest(memory_gib / cores, {ASSUMED_GIB_A_CORE})) AS gib_a_core,
            coalesce(node_cores_a_gpu, {ASSUMED_CORES_A_GPU}) AS cores_a_gpu,
            coalesce(gpus, 0) * cores_a_gpu AS gpu_cores, node_gib_a_core IS NOT NULL AS node_is_known
        FROM {with_whole_memory(jobs)} AS job
        LEFT JOIN {_node_shapes(jobs)} ON job.site IS NOT DISTINCT FROM node_site AND job.host = node_host
    )"""
    return f"""(
        SELECT *,
            -- What may have been in use, for all that is known, counts as used.
            greatest(CASE WHEN peak_gib IS NULL THEN memory_gib / gib_a_core END,
                CASE WHEN busy_gpus IS NULL THEN gpu_cores END) AS doubtful_cores,
            greatest(busy_cores, peak_gib / gib_a_core, busy_gpus * cores_a_gpu, doubtful_cores) AS needed_cores,
            CASE WHEN busy_cores >= cores THEN 0
                WHEN busy_cores IS NOT NULL AND coalesce(doubtful_cores, 0) < cores
                THEN greatest(1 - needed_cores / cores, 0) END AS idle_core_share,
            CASE WHEN peak_gib >= memory_gib THEN 0 ELSE 1 - peak_gib / memory_gib END AS idle_memory_share,
            1 - busy_gpus / gpus AS idle_gpu_share,
            CASE WHEN cores > 0 THEN greatest(memory_gib / gib_a_core - greatest(cores, gpu_cores), 0) ELSE 0 END
                AS memory_cores,
            CASE WHEN idle_memory_share IS NOT NULL
                THEN least(memory_cores, idle_memory_share * memory_gib / gib_a_core) END AS idle_memory_cores
        FROM {held}
    )"""


def _node_shapes(jobs: str) -> str:
    """Return a subquery with the memory for each core and the cores for each GPU of each host that `jobs` name."""
    columns = "site, host, cores, memory_bytes, gpus, valid_to, source"
    best = "(listed.site IS NOT NULL, coalesce(valid_to, 'infinity'), listed.source)"
    return f"""(
        SELECT used.site AS node_site, used.host AS node_host,
            arg_max(nullif(memory_bytes, 0) / {2**30} / cores, {best}) AS node_gib_a_core,
            arg_max(cores / nullif(gpus, 0), {best}) AS node_cores_a_gpu
        FROM (SELECT DISTINCT site, host FROM {jobs}) AS used
        JOIN (SELECT {columns} FROM hosts UNION ALL SELECT {columns} FROM rule_nodes) AS listed
            ON lower(split_part(used.host, '.', 1)) = lower(split_part(listed.host, '.', 1))
        WHERE cores > 0 AND (listed.site IS NULL OR listed.site = used.site)
            AND (lower(used.host) = lower(listed.host) OR NOT (contains(used.host, '.') AND contains(listed.host, '.')))
        GROUP BY ALL
    )"""
