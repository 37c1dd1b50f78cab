"""Read the probe's records: one JSON object a line."""

import json
from collections.abc import Iterator, Sequence

from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines

_MOST_SAMPLES = 60
_TREE_TOTALS = ("cpu_s", "disk_read_bytes", "disk_write_bytes")
_TRAFFIC = ("net_rx_bytes", "net_tx_bytes")
# The innermost layer first: its id names the job most exactly.
_LAYERS = ("dirac", "panda", "htcondor", "slurm", "pbs", "sge", "lsf")
_SHAPE = {
    **dict.fromkeys(("gridharvest_probe", "pid", "exit_code", "cores", "tasks"), "BIGINT"),
    **dict.fromkeys(("host", "cpu_model", "program", "workload", "net_scope", "cores_basis"), "VARCHAR"),
    **dict.fromkeys(("started_at", "wall_s", "max_rss_bytes", "work_units", *_TREE_TOTALS, *_TRAFFIC), "DOUBLE"),
    "ids": dict.fromkeys(_LAYERS, "VARCHAR"),
    "handed_off": "BOOLEAN",
    "samples": [["DOUBLE"]],
}
_RECORDS = rf"""
    SELECT *, handed_off IS NOT TRUE AS saw_the_work, coalesce(tasks > 1, false) AS is_one_task,
        -- Probes up to 0.2.0 counted loopback traffic. Only that makes a host receive exactly what it sends.
        coalesce(net_scope = 'host' AND net_rx_bytes = net_tx_bytes, false) AS all_loopback
    FROM (
        SELECT position, text, unnest(from_json(CASE WHEN json_valid(text) THEN text END, '{json.dumps(_SHAPE)}'))
        FROM lines WHERE regexp_matches(text, '\S')
    )"""
# A sample is seconds, memory, and five running totals. Each slice of the run keeps its peak and its last totals.
_THINNED = f"""
    SELECT position, list(kept ORDER BY slice) AS kept_samples FROM (
        SELECT position, least(floor({_MOST_SAMPLES} * sample[1] / wall_s), {_MOST_SAMPLES - 1}) AS slice,
            max(sample) AS last, if(bool_or(all_loopback), [0, 0], last[6:7]) AS traffic,
            [last[1], nullif(max(sample[2]), 0)] || last[3:5] || traffic AS kept
        FROM (SELECT position, wall_s, all_loopback, unnest(samples) AS sample FROM records WHERE saw_the_work)
        WHERE wall_s > 0 AND len(sample) >= 7 AND sample[1] >= 0
        GROUP BY position, slice
    ) GROUP BY position"""
_QUERY = f"""
    WITH records AS MATERIALIZED ({_RECORDS})
    SELECT position, text AS raw,
        CASE
            WHEN gridharvest_probe > 1 THEN 'written by a later probe; upgrade gridharvest'
            WHEN gridharvest_probe IS NULL OR started_at IS NULL THEN 'not a whole probe record'
        END AS problem,
        -- Tasks share their job's id and start, and would be taken for one record.
        coalesce(
            CASE WHEN NOT is_one_task THEN coalesce({", ".join(f"ids.{layer}" for layer in _LAYERS)}) END,
            host || ':' || pid
        ) AS job_id,
        if(exit_code = 0, 'completed', 'failed') AS state,
        CASE WHEN exit_code < 0 THEN replace(exit_code::VARCHAR, '-', 'signal ')
            WHEN exit_code > 0 THEN 'exit code ' || exit_code END AS failure_reason,
        CASE WHEN exit_code >= 0 THEN exit_code END AS exit_code,
        program AS job_name, workload, work_units, cores, host, cpu_model,
        started_at, started_at + wall_s AS ended_at, wall_s,
        CASE WHEN saw_the_work AND NOT is_one_task THEN max_rss_bytes END AS max_rss_bytes,
        {", ".join(f"CASE WHEN saw_the_work THEN {name} END AS {name}" for name in _TREE_TOTALS)},
        {", ".join(f"CASE WHEN saw_the_work THEN if(all_loopback, 0, {name}) END AS {name}" for name in _TRAFFIC)},
        without_nulls(json_object(
            'net_scope', if(all_loopback, 'job', net_scope), 'ids', ids, 'workload', nullif(workload, ''),
            'cores_basis', cores_basis, 'tasks', CASE WHEN is_one_task THEN tasks END,
            'max_task_rss_bytes', CASE WHEN is_one_task THEN try_cast(max_rss_bytes AS BIGINT) END,
            'samples', kept_samples
        )) AS extra
    FROM records LEFT JOIN ({_THINNED}) USING (position)"""


def recognises(source: Input) -> bool:
    return '{"gridharvest_probe":' in source.head


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for lines in read_lines(inputs):
        yield Batch("probe", _QUERY, {"lines": lines.table}, lines.origins)


FORMATS = [Format("probe", recognises, read)]
