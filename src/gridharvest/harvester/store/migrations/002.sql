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

ALTER TABLE hosts ADD COLUMN gpus INTEGER;
ALTER TABLE hosts ADD COLUMN gpu_model VARCHAR;
ALTER TABLE hosts ADD COLUMN features VARCHAR[];
