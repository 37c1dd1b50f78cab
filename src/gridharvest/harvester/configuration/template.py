"""The configuration that `init` writes."""

import os
from collections.abc import Callable
from pathlib import Path
from textwrap import dedent, indent

import yaml
from tzlocal import get_localzone_name

from gridharvest.common.errors import HarvesterError
from gridharvest.harvester.configuration.detection import Found, batch_systems
from gridharvest.harvester.configuration.location import DEFAULT_CONFIGURATION
from gridharvest.harvester.configuration.model import source_types

_TEMPLATE = """\
## To use an example, take the first "# " off its lines and its heading. Then run `gridharvest check`.
## Paths are relative to this file. A secret is {{file: PATH}} or {{env: NAME}}, never the secret itself.

store: jobs.duckdb

## Every source also takes site, timezone, since, timeout, and every or cron.
sources:
{sources}
## What the records do not say about a site.
sites:
{sites}#   north:
#     timezone: Europe/Berlin
#     cores: 4096
#     staff_groups: [admins]
#     interactive_queues: [debug]

## CPU models, for back ends that report none. Or: `gridharvest import-hosts`.
# hosts:
#   - {{hosts: "wn[001-064]", cpu_model: AMD EPYC 7452, cores: 64, memory_gb: 256, valid_from: 2024-05-01}}

## Workloads are found from job groups, tasks and name stems; these rules override that.
# workloads:
#   - {{name: protein-folding, job_name: "fold.*|af2_.*"}}

## Prices, for the cost in `gridharvest usage`. For each price, the entry that says most about a job wins.
# currency: EUR
# rates:
#   - {{per_core_hour: 0.02, per_gpu_hour: 0.6}}
#   - {{gpu_model: h100, per_gpu_hour: 1.5, valid_from: 2026-01-01}}

## What accounts may use: cost, core_hours, gpu_hours or billing_hours.
# budgets:
#   - {{account: physics, core_hours: 2000000, valid_from: 2026-01-01, valid_to: 2027-01-01}}

## The facility's overhead, and grams of CO2 for a kWh: a figure, or a CSV file with time and co2_g_per_kwh.
# energy:
#   - {{pue: 1.3, carbon: 380}}

## What a node draws, to estimate the energy of jobs that record none.
# power:
#   - {{cpu_model: AMD EPYC 7452, cores: 64, idle_w: 110, busy_w: 430}}

## `gridharvest daemon`: the default schedule, where /metrics and /health answer, and files to keep fresh.
# daemon:
#   every: 5m
#   listen: 127.0.0.1:9477
#   site_figures: {{most_names: 20, users: false}}
#   forecasts: {{every: 15m}}
#   reports: [{{out: report.html, cron: "0 6 * * *"}}]
#   site_files: [{{out: sites/north.yaml, site: north, every: 7d}}]
"""


def init(
    path: str | os.PathLike[str] = DEFAULT_CONFIGURATION, report: Callable[[Found], None] = lambda found: None
) -> Path:
    """Write a configuration for the batch systems of this machine, with an example of each type of source.

    `report` is told of each one that was found. One that does not answer is written as a comment. Returns the path, and
    never replaces a file.
    """
    exists = HarvesterError(f"{path} exists already; it was left as it is")
    if Path(path).exists():
        raise exists
    found = batch_systems()
    zone = get_localzone_name() or "UTC"
    sites = {each.settings["name"]: {"timezone": zone} for each in found if each.works}
    examples = [indent(dedent(source.example).strip("\n"), "#   ") + "\n" for source in source_types().values()]
    text = _TEMPLATE.format(
        sources="\n".join([*map(_entry, found), *examples]), sites=_as_yaml(sites, "  ") if sites else ""
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    try:
        with Path(path).open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise exists from None
    for each in found:
        report(each)
    return Path(path)


def _entry(found: Found) -> str:
    if found.works:
        return _as_yaml([found.settings], "  ")
    return "##  This was found here, but did not answer.\n" + _as_yaml([found.settings], "#   ")


def _as_yaml(value: object, margin: str) -> str:
    return indent(yaml.safe_dump(value, sort_keys=False), margin)
