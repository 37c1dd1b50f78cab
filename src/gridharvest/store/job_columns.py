"""The columns of the `jobs` view, as SQL over `job_records`: what was reported, with what was derived laid over it."""

from gridharvest.adapters.record import COLUMNS, Column

PROBE_TOTALS = ("cpu_s", "net_rx_bytes", "net_tx_bytes", "disk_read_bytes", "disk_write_bytes", "work_units")
JOULES_IN_KWH = 3.6e6

# No node draws this much. Such a reading comes from a counter that wrapped.
_MOST_NODE_W = 100_000
# Counters are sampled, so the reading of a very short job may span more than its run.
_SHORTEST_READING_S = 60
READING_J = f"""if(
    energy_j > {_MOST_NODE_W}::DOUBLE * nullif(nodes, 0) * (wall_s + {_SHORTEST_READING_S}), NULL, energy_j
)"""

# What the store works out for each job. No back end reports these.
BOOK_COLUMNS = {
    "energy_kwh": Column("DOUBLE", "The job's own share of its nodes' energy, without the PUE"),
    "energy_basis": Column("VARCHAR", "One of: measured, apportioned, estimated"),
    "pue": Column("DOUBLE", "Mean PUE of the site during the run"),
    "co2_kg": Column("DOUBLE", "CO2 emitted for energy_kwh, with the PUE"),
    "cost": Column("DOUBLE", "Charge for the whole run at the configured rates"),
    "cost_steps": Column("JSON", "If a rate changed during the run: each part's start, end (Unix time) and cost"),
    "core_price": Column("DOUBLE", "What the job paid for a core-hour"),
    "gpu_price": Column("DOUBLE", "What the job paid for a GPU-hour"),
    "gb_price": Column("DOUBLE", "What the job paid for a GiB of requested memory for an hour"),
}
JOB_COLUMNS = COLUMNS | BOOK_COLUMNS

_WITH_DERIVED = {
    "kind": "CASE WHEN layer_role = 'pilot' THEN 'pilot' ELSE kind END",
    "parent_job_id": "coalesce(parent_job_id, layer_parent)",
    "counted": "counted AND layer_role IS NULL",
    "workload": "coalesce(rule_workload, probe ->> 'workload', workload)",
    "cpu_model": "coalesce(cpu_model, probe ->> 'cpu_model', inventory_cpu_model)",
    "cpu_model_raw": "coalesce(cpu_model_raw, probe ->> 'cpu_model_raw', inventory_cpu_model_raw)",
    "hs23": "coalesce(hs23, inventory_hs23)",
    "gpu_model": "coalesce(gpu_model, inventory_gpu_model)",
    "max_rss_bytes": "greatest(max_rss_bytes, (probe ->> 'max_rss_bytes')::BIGINT)",
    "energy_kwh": f"coalesce(apportioned_energy_j, {READING_J}, estimated_energy_j) / {JOULES_IN_KWH}",
    "energy_basis": f"""CASE WHEN apportioned_energy_j IS NOT NULL THEN 'apportioned'
        WHEN {READING_J} IS NOT NULL THEN 'measured' WHEN estimated_energy_j IS NOT NULL THEN 'estimated' END""",
    "extra": """CASE WHEN backend = 'probe' THEN json_merge_patch(extra, '{"samples": null}')
        WHEN probe IS NULL THEN extra
        ELSE json_merge_patch(coalesce(extra, '{}'), json_object('net_scope', probe -> 'net_scope')) END""",
} | {name: f"coalesce({name}, (probe ->> '{name}')::{COLUMNS[name].type})" for name in PROBE_TOTALS}


def as_in_view(*names: str) -> str:
    """Return a select list over `job_records` that gives the named columns of the `jobs` view."""
    return ", ".join(f"{_WITH_DERIVED.get(name, name)} AS {name}" for name in names)
