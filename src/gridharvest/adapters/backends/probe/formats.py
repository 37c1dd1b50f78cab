"""Normalize the probe's records: one JSON object a line."""

import json
from collections.abc import Iterator, Sequence

from gridharvest.adapters.contract import Batch, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.lines import read_lines

_USAGE = ("wall_s", "cpu_s", "max_rss_bytes", "disk_read_bytes", "disk_write_bytes", "net_rx_bytes", "net_tx_bytes")
# The innermost layer first: its id names the job most exactly.
_LAYERS = ("dirac", "panda", "htcondor", "slurm", "pbs", "sge", "lsf")
_SHAPE = {
    **dict.fromkeys(("gridharvest_probe", "pid", "exit_code"), "BIGINT"),
    **dict.fromkeys(("host", "cpu_model", "program", "net_scope"), "VARCHAR"),
    **dict.fromkeys(("started_at", *_USAGE), "DOUBLE"),
    "ids": dict.fromkeys(_LAYERS, "VARCHAR"),
}
_QUERY = rf"""
    SELECT position, text AS raw,
        CASE
            WHEN gridharvest_probe > 1 THEN 'written by a later probe; upgrade gridharvest'
            WHEN gridharvest_probe IS NULL OR started_at IS NULL THEN 'not a whole probe record'
        END AS problem,
        coalesce({", ".join(f"ids.{layer}" for layer in _LAYERS)}, host || ':' || pid) AS job_id,
        if(exit_code = 0, 'completed', 'failed') AS state,
        CASE WHEN exit_code < 0 THEN replace(exit_code::VARCHAR, '-', 'signal ')
            WHEN exit_code > 0 THEN 'exit code ' || exit_code END AS failure_reason,
        CASE WHEN exit_code >= 0 THEN exit_code END AS exit_code,
        program AS job_name, host, cpu_model, started_at, started_at + wall_s AS ended_at,
        {", ".join(_USAGE)},
        without_nulls(json_object('net_scope', net_scope, 'ids', ids)) AS extra
    FROM (
        SELECT position, text, unnest(from_json(CASE WHEN json_valid(text) THEN text END, '{json.dumps(_SHAPE)}'))
        FROM lines WHERE regexp_matches(text, '\S')
    )"""


def recognises(source: Input) -> bool:
    return '{"gridharvest_probe":' in source.head


def read(inputs: Sequence[Input], options: ReadOptions) -> Iterator[Batch]:
    for lines in read_lines(inputs):
        yield Batch("probe", _QUERY, {"lines": lines.table}, lines.origins)


FORMATS = [Format("probe", recognises, read)]
