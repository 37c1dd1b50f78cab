"""What a production will cost, how long it will take, and where to run it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.errors import AnalysisError
from gridharvest.analysis.jobs.capacity import PEAK_BASIS
from gridharvest.analysis.jobs.outcomes import HOST_WIDE_NOTE
from gridharvest.analysis.jobs.selection import Names, Selectable, Selection, selected
from gridharvest.analysis.jobs.synthetic import SYNTHETIC_NOTE, has_synthetic_jobs
from gridharvest.analysis.planning.room import Shape, site_room
from gridharvest.analysis.planning.sample import CONFIDENCE, Estimate, read_sample, total_cost
from gridharvest.analysis.planning.schedule import RunTimes, Sites, elapsed_s, fastest_split
from gridharvest.analysis.planning.speeds import site_speeds

_BOUNDS = np.array([(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
_DRAWS = 4000
_MEMORY_MARGIN = 1.1
_SMALL_SAMPLE = 20


@dataclass(frozen=True)
class Plan:
    """Each `_low` and `_high` bounds a 90% interval."""

    workload: str | None
    jobs: int
    sample_jobs: int
    sample_failure_rate: float | None
    core_hours: float
    """On hardware like the sample's, with the attempts that will fail."""
    core_hours_low: float
    core_hours_high: float
    memory_bytes: float | None
    network_bytes: float | None
    elapsed_s: float | None
    """Of the split; None if no site is known to have room."""
    elapsed_s_low: float | None
    elapsed_s_high: float | None
    sites: pd.DataFrame
    """The whole production at each site alone."""
    split: pd.DataFrame
    """The jobs per site with which the production ends first."""
    notes: list[str]


def plan(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    jobs: int,
    workload: Names = None,
    work_units: float | None = None,
    cores: Mapping[str, float] | None = None,
    share: float = 1.0,
    **filters: Any,
) -> Plan:
    """Plan `jobs` successful jobs like the selected ones of `workload`, which are the sample; `*` is a wildcard.

    `work_units` is the production's total of events or the like; it sharpens the estimate where jobs differ in size.
    `cores` names the sites to use and the cores at each; by default every site gives `share` of its size.
    Raises `AnalysisError` if the sample is too small or is of several workloads.
    """
    selection = selected(selection, filters | {"workload": workload})
    cores = cores or {}
    if not (0 < share <= 1 and all(0 < value < 1e15 for value in (jobs, work_units or 1, *cores.values()))):
        raise AnalysisError("jobs, work units and cores must be positive, and the share between 0 and 1")
    sample = read_sample(connection, selection)
    no_cores = sample["cores"].isna().any()
    sample = sample.fillna({"cores": 1, "site": ""})
    sample["core_s"] = sample["wall_s"] * sample["cores"]
    good = sample[sample["succeeded"]]
    amounts = sample["succeeded"].to_numpy(float)
    if work_units is not None:
        if not (good["work_units"] > 0).all():
            raise AnalysisError("not every job of the sample counts its work units: plan without --work-units")
        amounts = amounts * sample["work_units"].fillna(0).to_numpy()
    cost = total_cost(sample["core_s"].to_numpy() / 3600, amounts, work_units or jobs)

    memory, memory_column = _first_known(good, "memory_bytes", "requested_memory_bytes")
    network, network_column = _first_known(good, "network_bytes", "file_bytes")
    memory_bytes = memory.max() * (_MEMORY_MARGIN if memory_column == "memory_bytes" else 1) if len(memory) else None
    shape = Shape(
        sample["core_s"].sum() / sample["wall_s"].sum(), good["cores"].max(), memory_bytes, good["nodes"].max() > 1
    )
    per_job_s = cost.value * 3600 / jobs / shape.cores
    # With work units, the production's jobs may be larger or smaller than the sample's.
    size = per_job_s * len(good) / sample["wall_s"].sum()
    times = RunTimes(good["wall_s"].to_numpy() * size, per_job_s)
    network_bytes = network.mean() * size * jobs if len(network) else None

    room = site_room(connection, shape, cores, share)
    room = room.join(site_speeds(connection, sample, list(room.index)))
    sites, split, ends = _schedules(room, jobs, times, cost, (network_bytes or np.nan) / jobs)
    notes = {
        SYNTHETIC_NOTE: has_synthetic_jobs(connection, Selection()),
        "Where a site states no size, it is the most cores seen in use at once (assumed); --cores gives sizes.": (
            room["cores_basis"] == PEAK_BASIS
        ).any(),
        f"The sample has only {len(good)} successful jobs; 30 or more give a steadier plan.": len(good) < _SMALL_SAMPLE,
        "Jobs with no core count are taken to use one core (assumed).": no_cores,
        "The sample has no measured memory, so its request stands in (assumed).": memory_column
        == "requested_memory_bytes",
        HOST_WIDE_NOTE: good["host_wide"].any(),
        "Network use is the size of input and output files (assumed).": network_column == "file_bytes",
        "The production has each whole site to itself (assumed); --share or --cores give it less.": (
            not cores and share == 1 and len(split)
        ),
        "A site of unknown size has no elapsed time and no part in the split; --cores SITE=N gives sizes.": (
            room["cores"].isna().any()
        ),
        "A site with no record of its speed is taken to match the sample's (assumed).": (
            room["speed_basis"] == "assumed"
        ).any(),
    }
    low, high = cost.at(_BOUNDS).tolist()
    return Plan(
        workload=", ".join(selection.names("workload")) or next(iter(sample["workload"].dropna()), None),
        jobs=jobs,
        sample_jobs=len(sample),
        sample_failure_rate=1 - len(good) / len(sample) if sample["judged"].any() else None,
        core_hours=cost.value,
        core_hours_low=low,
        core_hours_high=high,
        memory_bytes=memory_bytes,
        network_bytes=network_bytes,
        elapsed_s=ends[0],
        elapsed_s_low=ends[1],
        elapsed_s_high=ends[2],
        sites=sites,
        split=split,
        notes=[note for note, applies in notes.items() if applies],
    )


def _first_known(jobs: pd.DataFrame, *columns: str) -> tuple["pd.Series[float]", str | None]:
    column = next((name for name in columns if jobs[name].notna().any()), None)
    return jobs[column or columns[0]].dropna(), column


def _schedules(
    room: pd.DataFrame, jobs: int, times: RunTimes, cost: Estimate, job_bytes: float
) -> tuple[pd.DataFrame, pd.DataFrame, list[Any]]:
    """The tables `sites` and `split`, and the split's elapsed time with its bounds."""
    random = np.random.default_rng(0)
    # The sample's error is common to all sites; each site's speed has its own.
    stretch = (cost.at((np.arange(_DRAWS) + 0.5) / _DRAWS) / cost.value)[:, None]
    stretch = stretch * np.exp(random.normal(size=(_DRAWS, len(room))) * room["log_error"].to_numpy(float))
    usable = (room["slots"] >= 1).to_numpy()
    sites = Sites(*(room.loc[usable, name].fillna(0).to_numpy(float) for name in ("slots", "wait_s", "speed")))

    def figures(counts: Any) -> tuple[pd.DataFrame, Any]:
        hours = cost.value * counts / jobs / room["speed"].to_numpy(float)
        table = pd.DataFrame({"core_hours": hours}, room.index)
        table["core_hours_low"], table["core_hours_high"] = np.quantile(hours * stretch, _BOUNDS, axis=0)
        ends = elapsed_s(counts[usable], sites, times, stretch[:, usable])
        for name, values in zip(
            ("elapsed_s", "elapsed_s_low", "elapsed_s_high"),
            (elapsed_s(counts[usable], sites, times), *np.quantile(ends, _BOUNDS, axis=0)),
            strict=True,
        ):
            table[name] = pd.Series(values, room.index[usable])
        running = np.minimum(counts, room["slots"].where(usable))
        table["network_bytes_per_s"] = job_bytes * running * room["speed"] / times.per_job_s
        return table, ends

    alone, _ = figures(np.full(len(room), float(jobs)))
    alone = room.drop(columns="log_error").join(alone).sort_values(["elapsed_s", "core_hours"])
    counts = np.zeros(len(room))
    if usable.any():
        counts[usable] = fastest_split(jobs, sites, times)
    parts, ends = figures(counts)
    parts = pd.DataFrame({"jobs": counts.astype(int), "share": counts / jobs}, room.index).join(parts)
    parts = parts[counts > 0].sort_values("jobs", ascending=False, kind="stable")
    end: list[Any] = [None] * 3
    if (busy := counts[usable] > 0).any():
        # Waiting jobs go to whichever site is ahead, so the sites' errors average out.
        together = 1 / (counts[usable][busy] / jobs / ends[:, busy]).sum(axis=1)
        last = float(parts["elapsed_s"].max())
        end = [last, *(last * np.quantile(together, _BOUNDS) / np.median(together)).tolist()]
    alone, parts = (table.set_axis(table.index.where(table.index != "")).reset_index() for table in (alone, parts))
    return alone, parts, end
