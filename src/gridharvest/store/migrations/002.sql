ALTER TABLE job_records ADD COLUMN cluster VARCHAR;
ALTER TABLE job_records ADD COLUMN qos VARCHAR;
ALTER TABLE job_records ADD COLUMN reservation VARCHAR;
ALTER TABLE job_records ADD COLUMN constraints VARCHAR;
ALTER TABLE job_records ADD COLUMN eligible_at TIMESTAMPTZ;
ALTER TABLE job_records ADD COLUMN queued_s DOUBLE;
ALTER TABLE job_records ADD COLUMN depends_on VARCHAR[];
ALTER TABLE job_records ADD COLUMN array_id VARCHAR;
ALTER TABLE job_records ADD COLUMN array_limit INTEGER;
ALTER TABLE job_records ADD COLUMN billing DOUBLE;
ALTER TABLE job_records ADD COLUMN gpu_model VARCHAR;
ALTER TABLE job_records ADD COLUMN gpu_utilization DOUBLE;
ALTER TABLE job_records ADD COLUMN gpu_memory_bytes BIGINT;

-- How the row was read. All four are NULL in a row of format 1.
ALTER TABLE job_records ADD COLUMN origin INTEGER;
ALTER TABLE job_records ADD COLUMN site_basis TINYINT;
ALTER TABLE job_records ADD COLUMN time_basis TINYINT;
ALTER TABLE job_records ADD COLUMN zone VARCHAR;
-- Set where the row is made of several readings.
ALTER TABLE job_records ADD COLUMN job_key BIGINT;

CREATE TABLE job_readings AS
SELECT * EXCLUDE (
    inventory_cpu_model, inventory_cpu_model_raw, inventory_hs23, rule_workload, layer_parent, layer_role, probe, absorbed
), NULL::BIGINT AS newness
FROM job_records LIMIT 0;
COMMENT ON TABLE job_readings IS 'What each source or file said of the jobs that more than one brought';

ALTER TABLE job_records ADD COLUMN inventory_gpu_model VARCHAR;

CREATE TABLE origins (
    origin INTEGER NOT NULL,
    source VARCHAR NOT NULL,
    file VARCHAR,
    content VARCHAR,
    site VARCHAR,
    timezone VARCHAR,
    mapping VARCHAR NOT NULL,
    rows BIGINT,
    first_end BIGINT,
    last_end BIGINT,
    shares_ids BOOLEAN
);
COMMENT ON TABLE origins IS 'Each source or file that was read, and with which options. Paths and contents are digests';

ALTER TABLE rejects ADD COLUMN origin INTEGER;

ALTER TABLE hosts ADD COLUMN gpus INTEGER;
ALTER TABLE hosts ADD COLUMN gpu_model VARCHAR;
ALTER TABLE hosts ADD COLUMN features VARCHAR[];

-- Format 1 kept these in `extra`. It did not tell a job that was eligible at once from one of which that is not known.
UPDATE job_records SET
    cluster = extra ->> 'cluster',
    qos = extra ->> 'qos',
    eligible_at = try(submitted_at + to_seconds(try_cast(extra ->> 'eligible_delay_s' AS BIGINT))),
    queued_s = CASE WHEN wait_s >= try_cast(extra ->> 'eligible_delay_s' AS BIGINT)
        THEN wait_s - try_cast(extra ->> 'eligible_delay_s' AS BIGINT) END,
    array_id = nullif(regexp_extract(job_id, '^(\d+)_\d+$', 1), '')
WHERE backend = 'slurm';
