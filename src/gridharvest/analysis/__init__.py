"""From a read-only connection to performance, profiles, calibration and the report."""
