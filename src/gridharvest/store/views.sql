-- Views for the usual questions. They count each piece of work once, and put a job on the UTC day of its end.

CREATE OR REPLACE VIEW usage_daily AS
SELECT (coalesce(ended_at, started_at, submitted_at) AT TIME ZONE 'UTC')::DATE AS day, site, group_name, user_name,
    count(*) AS jobs, sum(wall_s * cores) / 3600 AS core_hours, sum(cpu_s) / 3600 AS cpu_hours,
    sum(wall_s * gpus) / 3600 AS gpu_hours, sum(energy_j) / 3.6e6 AS energy_kwh
FROM jobs WHERE counted GROUP BY ALL;
COMMENT ON VIEW usage_daily IS 'Usage by day, site, group and user';

CREATE OR REPLACE VIEW hs23_monthly AS
SELECT date_trunc('month', coalesce(ended_at, started_at, submitted_at) AT TIME ZONE 'UTC')::DATE AS month,
    site, group_name, count(*) AS jobs, sum(wall_s * cores) / 3600 AS core_hours,
    sum(wall_s * cores * hs23) / 3600 AS hs23_hours, sum(cpu_s * hs23) / 3600 AS hs23_cpu_hours,
    coalesce(sum(wall_s * cores) FILTER (hs23 IS NOT NULL), 0) / nullif(sum(wall_s * cores), 0) AS scored_share
FROM jobs WHERE counted GROUP BY ALL;
COMMENT ON VIEW hs23_monthly IS 'HS23-hours by month, site and VO; scored_share is the part of the core-hours that has a score';

CREATE OR REPLACE VIEW workload_daily AS
SELECT (coalesce(ended_at, started_at, submitted_at) AT TIME ZONE 'UTC')::DATE AS day, site, workload,
    count(*) AS jobs, count(*) FILTER (state = 'completed') AS done,
    count(*) FILTER (state IN ('failed', 'timeout', 'out_of_memory', 'node_fail')) AS failed,
    sum(work_units) FILTER (state = 'completed') AS work_units, sum(wall_s * cores) / 3600 AS core_hours
FROM jobs WHERE counted GROUP BY ALL;
COMMENT ON VIEW workload_daily IS 'Done and failed jobs of each production or workload, by day and site';

CREATE OR REPLACE VIEW failures_daily AS
SELECT (coalesce(ended_at, started_at, submitted_at) AT TIME ZONE 'UTC')::DATE AS day, site, host, state,
    coalesce(failure_reason, 'exit code ' || nullif(exit_code, 0), state) AS reason,
    count(*) AS jobs, sum(wall_s * cores) / 3600 AS core_hours
FROM jobs WHERE counted AND state IN ('failed', 'timeout', 'out_of_memory', 'node_fail') GROUP BY ALL;
COMMENT ON VIEW failures_daily IS 'Failed jobs and the time lost, by day, site, host and reason';

CREATE OR REPLACE VIEW efficiency_monthly AS
SELECT date_trunc('month', coalesce(ended_at, started_at, submitted_at) AT TIME ZONE 'UTC')::DATE AS month,
    site, group_name, user_name, count(*) AS jobs, sum(wall_s * cores) / 3600 AS core_hours,
    sum(cpu_s) FILTER (cores > 0) / sum(wall_s * cores) FILTER (cpu_s IS NOT NULL) AS cpu_efficiency,
    sum(max_rss_bytes * wall_s) FILTER (requested_memory_bytes > 0)
        / nullif(sum(requested_memory_bytes * wall_s) FILTER (max_rss_bytes IS NOT NULL), 0) AS memory_efficiency,
    sum(wall_s) FILTER (time_limit_s > 0) / nullif(sum(time_limit_s), 0) AS time_limit_efficiency
FROM jobs WHERE counted AND suspect IS NULL AND wall_s > 0 GROUP BY ALL;
COMMENT ON VIEW efficiency_monthly IS 'Used over requested CPU, memory and time, by month, site, group and user; each from the jobs that report both';

CREATE OR REPLACE VIEW waits_daily AS
SELECT (coalesce(started_at, submitted_at) AT TIME ZONE 'UTC')::DATE AS day, site, queue, count(*) AS jobs,
    avg(wait_s) AS mean_wait_s, median(wait_s) AS median_wait_s, quantile_cont(wait_s, 0.95) AS p95_wait_s,
    max(wait_s) AS max_wait_s
FROM jobs WHERE counted AND wait_s IS NOT NULL GROUP BY ALL;
COMMENT ON VIEW waits_daily IS 'Waits by day of start, site and queue';

CREATE OR REPLACE VIEW job_sources AS
SELECT coalesce(brought.source, job.source) AS source, backend, site, cluster, job_id, attempt, submitted_at, started_at,
    ended_at
FROM job_records job LEFT JOIN (SELECT DISTINCT job_key, source FROM job_readings) brought USING (job_key);
COMMENT ON VIEW job_sources IS 'One row for each job and each source that brought it';

CREATE OR REPLACE VIEW doubtful_memory AS
SELECT source, site, job_id, attempt, started_at
FROM job_records WHERE origin IS NULL AND backend IN ('slurm', 'sge', 'lsf') AND cores > 1 AND max_rss_bytes > 0;
COMMENT ON VIEW doubtful_memory IS 'Jobs from format 1 whose max_rss_bytes may be that of one task or process';

CREATE OR REPLACE VIEW unread_cells AS
SELECT source, backend, site, job_id, ended_at, extra ->> 'unreadable' AS reason
FROM job_records WHERE contains(extra, '"unreadable"');
COMMENT ON VIEW unread_cells IS 'Jobs that were kept without a cell that could not be read';
