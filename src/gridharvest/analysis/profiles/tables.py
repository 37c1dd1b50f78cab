"""How profiles are titled and spelled, in the terminal and in the report."""

from gridharvest.analysis.presenting.readable import Columns, data_size, duration, number, percent, text

_NAME: Columns = {"workload": ("Workload", text)}
ADVICE = "What it asks for, and should ask for"
TABLES: dict[str, Columns] = {
    "What each workload uses": {
        **_NAME,
        "jobs": ("Jobs", number),
        "core_hours": ("Core-hours", number),
        "failure_rate": ("Failed", percent),
        "cores_p50": ("Cores", number),
        "wall_s_p50": ("Median run", duration),
        "wall_s_p95": ("95% run", duration),
        "normalized_wall_s_p50": ("On reference", duration),
        "cpu_efficiency": ("CPU use", percent),
        "memory_bytes_p95": ("95% RAM", data_size),
    },
    "Data moved by the median job": {
        **_NAME,
        "net_rx_bytes_p50": ("Received", data_size),
        "net_tx_bytes_p50": ("Sent", data_size),
        "disk_read_bytes_p50": ("Read", data_size),
        "disk_write_bytes_p50": ("Written", data_size),
    },
    ADVICE: {
        **_NAME,
        "time_limit_s_p50": ("Time asked", duration),
        "time_limit_use_p50": ("Used", percent),
        "timed_out": ("Timed out", number),
        "recommended_time_s": ("Advised time", duration),
        "time_kill_rate": ("Kills", percent),
        "requested_memory_bytes_p50": ("RAM asked", data_size),
        "memory_request_use_p50": ("Used", percent),
        "recommended_memory_bytes": ("Advised RAM", data_size),
        "memory_kill_rate": ("Kills", percent),
    },
}
