-- Where the jobs came from, and what is doubtful about them.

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
