"""What a production will cost, how long it will take, and where to run it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.capacity import PEAK_BASIS
from gridharvest.analysis.jobs.outcomes import HOST_WIDE_NOTE
from gridharvest.analysis.jobs.selection import Names, Selectable, Selection, selected
from gridharvest.analysis.jobs.synthetic import SYNTHETIC_NOTE, has_synthetic_jobs
from gridharvest.analysis.planning.bandwidth import Bandwidth, BandwidthLimits
from gridharvest.analysis.planning.deadline import Deadline, seconds_left
from gridharvest.analysis.planning.projection import Production, Projection
from gridharvest.analysis.planning.queues import queue_waits
from gridharvest.analysis.planning.run_times import RunTimes
from gridharvest.analysis.planning.sample import BOUNDS, FEWEST_JOBS, Estimate, read_sample, slot_times_s, total_cost
from gridharvest.analysis.planning.slots import JobShape, daily_waits, site_slots
from gridharvest.analysis.planning.speeds import ASSUMED, site_speeds
from gridharvest.analysis.profiles.requests import recommend_memory
from gridharvest.common.errors import AnalysisError

_SMALL_SAMPLE = 20


@dataclass(frozen=True)
class Plan:
    """The result of `plan`. Each `_low` and `_high` bounds a 90% interval. None is unknown, or was not asked for."""

    workload: str | None
    jobs: int
    sample_jobs: int
    sample_failure_rate: float | None
    core_hours: float
    """On hardware like the sample's, with the attempts that will fail."""
    core_hours_low: float
    core_hours_high: float
    memory_bytes: float | None
    """The request that `profile` advises."""
    network_bytes: float | None
    elapsed_s: float | None
    """Of the split, like the next four; None if no site is known to have room."""
    elapsed_s_low: float | None
    elapsed_s_high: float | None
    chance: float | None
    """Of ending by the deadline."""
    network_bytes_per_s: float | None
    """With every slot busy and no limit."""
    deadline_s: float | None
    wanted_chance: float | None
    """The chance that each site's `cores_needed` gives."""
    bandwidth_needed_bytes_per_s: float | None
    """The least mean rate that moves all data by the deadline."""
    bandwidth_limit_bytes_per_s: float | None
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
    deadline: Deadline | None = None,
    chance: float = 0.9,
    bandwidth: Bandwidth | None = None,
    **filters: Any,
) -> Plan:
    """Plan `jobs` successful jobs like the selected ones of `workload`, which are the sample; `*` is a wildcard.

    `work_units` is the production's total of events or the like; it sharpens the estimate where jobs differ in size.
    `cores` names the sites to use and the cores at each; by default every site gives `share` of its size.
    `deadline` is a duration ("14d", a timedelta, seconds) or a time; the cores needed meet it with `chance`.
    A site's wait is then forecast from its live queue, if that is known.
    `bandwidth` limits the traffic of all sites together ("10Gbit/s", or bytes a second), or maps sites to limits.
    Raises `AnalysisError` if the sample is too small or is of several workloads.
    """
    selection = selected(selection, filters | {"workload": workload})
    cores = cores or {}
    amounts = (jobs, 1 if work_units is None else work_units, share, chance, *cores.values())
    if not all(isinstance(value, Real) and 0 < value < 1e15 for value in amounts) or share > 1 or chance >= 1:
        raise AnalysisError("jobs, work units and cores must be positive, and the share and chance between 0 and 1")
    jobs = int(np.ceil(jobs))
    deadline_s = None if deadline is None else seconds_left(deadline)
    limits = BandwidthLimits.of(bandwidth)

    recorded = read_sample(connection, selection)
    sample = recorded.fillna({"cores": 1, "site": ""})
    sample["core_s"] = sample["wall_s"] * sample["cores"]
    good = sample[sample["succeeded"]]
    if work_units is not None and not (good["work_units"] > 0).all():
        raise AnalysisError("not every job of the sample counts its work units: plan without --work-units")
    sample["yield"] = np.where(sample["succeeded"], sample["work_units"] if work_units else 1.0, 0)
    cost = total_cost(sample["core_s"].to_numpy() / 3600, sample["yield"].to_numpy(), work_units or jobs)
    network_column = "network_bytes" if good["network_bytes"].count() > good["host_wide"].sum() else "file_bytes"
    network = _traffic(sample, network_column, work_units or jobs)

    memory_bytes, memory_withheld = recommend_memory(connection, selection)
    asked_bytes = good["requested_memory_bytes"].max() if good["requested_memory_bytes"].count() else None
    mean_cores = sample["core_s"].sum() / sample["wall_s"].sum()
    shape = JobShape(mean_cores, good["cores"].max(), memory_bytes or asked_bytes, good["nodes"].max() > 1)
    # With work units, the production's jobs may be larger or smaller than the sample's.
    seen_s = slot_times_s(sample)
    times = RunTimes(seen_s * (cost.value * 3600 / jobs / mean_cores) / seen_s.mean())

    site_table = site_slots(connection, shape, cores, share)
    if strangers := sorted(set(limits.by_site) - set(site_table.index)):
        raise AnalysisError(
            f"the plan has no site {strangers[0]!r} to limit; its sites are {', '.join(site_table.index)}"
        )
    site_table = site_table.join(site_speeds(connection, sample, list(site_table.index)))
    production = Production(jobs, shape, times, cost, network, limits, deadline_s, chance)
    first_jobs = site_table["slots"].clip(upper=jobs)
    queued = queue_waits(connection, selection, first_jobs, shape, times.mean_s) if deadline_s else {}
    site_table["wait_basis"] = site_table["wait_s"].notna().map({True: "history", False: None})
    for site, waits in queued.items():
        site_table.loc[site, ["wait_s", "wait_basis"]] = (np.median(waits), "queue")
    projection = Projection(production, site_table, daily_waits(connection) | queued)
    split, whole = projection.split()
    notes = {
        SYNTHETIC_NOTE: has_synthetic_jobs(connection, Selection()),
        f"The sample has only {len(good)} successful jobs; 30 or more give a steadier plan.": len(good) < _SMALL_SAMPLE,
        "Jobs with no core count are taken to use one core (assumed).": recorded["cores"].isna().any(),
        f"No memory is advised: {memory_withheld}.": memory_withheld,
        "The sample's memory request decides how many jobs fit (assumed).": (
            not memory_bytes and site_table["memory_fit"].notna().any()
        ),
        HOST_WIDE_NOTE: good["host_wide"].any(),
        "Network use is the size of input and output files (assumed).": network and network_column == "file_bytes",
        "Bandwidth is not judged, and times and chances leave the limit out: the sample has no network figures. "
        "`gridharvest probe` measures them.": bandwidth and not network,
        "The production has each whole site to itself (assumed); --share or --cores give it less.": (
            not cores and share == 1 and len(split)
        ),
        f"At {', '.join(sorted(queued)) or 'the site'} the wait is forecast from the queue as it is now.": queued,
        "A site with no recorded waits is taken to start the jobs at once (assumed).": (
            deadline_s and site_table["wait_s"].isna().any()
        ),
    } | _site_notes(site_table)
    low, high = cost.at(BOUNDS).tolist()
    return Plan(
        workload=", ".join(selection.names("workload")) or next(iter(sample["workload"].dropna()), None),
        jobs=jobs,
        sample_jobs=len(sample),
        sample_failure_rate=1 - len(good) / len(sample) if sample["judged"].any() else None,
        core_hours=cost.value,
        core_hours_low=low,
        core_hours_high=high,
        memory_bytes=memory_bytes,
        network_bytes=network.value if network else None,
        **whole,
        deadline_s=deadline_s,
        wanted_chance=chance if deadline_s else None,
        bandwidth_needed_bytes_per_s=network.value / deadline_s if network and deadline_s else None,
        bandwidth_limit_bytes_per_s=limits.total if limits.total < np.inf else None,
        sites=projection.alone(),
        split=split,
        notes=[note for note, applies in notes.items() if applies],
    )


def _traffic(sample: pd.DataFrame, column: str, wanted: float) -> Estimate | None:
    """Estimate the production's bytes from the attempts that have them in `column`; None if too few succeeded."""
    known = sample.dropna(subset=column)
    if known["succeeded"].sum() < FEWEST_JOBS:
        return None
    if not known[column].any():
        return Estimate(0, 0, len(known), 0)
    return total_cost(known[column].to_numpy(), known["yield"].to_numpy(), wanted)


def _site_notes(site_table: pd.DataFrame) -> dict[str, Any]:
    """Return each note on the sites, and whether it applies."""
    return {
        "Where a site states no size, it is the most cores seen in use at once (assumed); --cores gives sizes.": (
            site_table["cores_basis"] == PEAK_BASIS
        ).any(),
        "A site of unknown size has no elapsed time and no part in the split; --cores SITE=N gives sizes.": (
            site_table["cores"].isna().any()
        ),
        "A site whose speed the records do not show is taken to match the sample's (assumed).": (
            site_table["speed_basis"] == ASSUMED
        ).any(),
    }
