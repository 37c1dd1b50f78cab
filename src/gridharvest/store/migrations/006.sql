-- The daemon's forecasts. A round is the rows with one site and forecast_at.
CREATE TABLE forecast_records (
    source VARCHAR NOT NULL,
    site VARCHAR,
    cluster VARCHAR,
    job_id VARCHAR NOT NULL,
    user_name VARCHAR,
    queue VARCHAR,
    submitted_at TIMESTAMPTZ,
    forecast_at TIMESTAMPTZ NOT NULL,
    submission INTEGER NOT NULL,
    earliest_at TIMESTAMPTZ NOT NULL,
    start_at TIMESTAMPTZ NOT NULL,
    start_low TIMESTAMPTZ NOT NULL,
    start_high TIMESTAMPTZ NOT NULL,
    widened_by DOUBLE NOT NULL,
    unwidened_low TIMESTAMPTZ NOT NULL,
    unwidened_high TIMESTAMPTZ NOT NULL,
    expected_start_at TIMESTAMPTZ
);
COMMENT ON TABLE forecast_records IS 'Storage behind the view forecasts; query the view';
