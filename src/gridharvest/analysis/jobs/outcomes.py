"""SQL expressions for how a job ended, and for what it really needed."""

FAILED_STATES = ("failed", "timeout", "out_of_memory", "node_fail")
FAILED = f"(state IN {FAILED_STATES} OR (state = 'unknown' AND exit_code <> 0))"
# A failure that no limit caused.
CRASHED = f"({FAILED} AND state NOT IN ('timeout', 'out_of_memory'))"
# Some logs count only nodes, or only GPUs. In a replay each of those stands for one core.
REPLAYED_CORES = "coalesce(cores, nullif(nodes, 0), gpus)"
REPLAYABLE = f"wall_s > 0 AND {REPLAYED_CORES} > 0"
OUTCOME_KNOWN = "(state <> 'unknown' OR exit_code IS NOT NULL)"
SUCCEEDED = "((state = 'completed' OR state = 'unknown' AND coalesce(exit_code, 0) = 0) AND suspect IS NULL)"
TIMED_OUT = "(state = 'timeout' OR state IN ('failed', 'cancelled') AND wall_s >= 0.99 * nullif(time_limit_s, 0))"
# Resident sizes summed over processes count shared pages many times; the proportional size counts them once.
MEMORY_BYTES = """coalesce(CASE WHEN max_rss_bytes IS NOT NULL AND contains(extra::VARCHAR, 'max_pss_bytes')
    THEN try_cast(extra ->> 'max_pss_bytes' AS BIGINT) END, nullif(max_rss_bytes, 0))"""

HOST_WIDE_TRAFFIC = "CASE WHEN net_rx_bytes IS NOT NULL THEN (extra ->> 'net_scope') = 'host' END"
HOST_WIDE_NOTE = "For some jobs the probe saw only the whole host's network use, so their traffic is left out."
