"""What a simulation is given: its sites, and the store's jobs or generated ones."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.analysis.demand_response.declarations import harvested_condition
from gridharvest.analysis.jobs.outcomes import REPLAYABLE, REPLAYED_CORES
from gridharvest.analysis.jobs.plain_values import as_instant
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.presenting.readable import percent
from gridharvest.analysis.simulation.attempts import simulated_interruptions
from gridharvest.analysis.simulation.cases import Case
from gridharvest.analysis.simulation.growth import Growth
from gridharvest.analysis.simulation.replay import Replay, read_replay
from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import epoch_seconds, instant_at
from gridharvest.simulator.generating import DEFAULT_START, generate_jobs
from gridharvest.simulator.model.scenario import DemandResponse, Window
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.site_files import read_site_file

SiteOrFile = Site | str | os.PathLike[str]


@dataclass(frozen=True)
class Generate:
    """Synthetic jobs drawn from the site file's `work`. `load` multiplies the rate of submissions."""

    days: float
    load: float = 1
    seed: int = 1
    start: date | str | None = None
    """UTC if it has no zone. By default, the midnight before the scenario's first dated window, or its first month."""


def as_site(site: object) -> Site:
    """Return the site itself, or the one that its file describes."""
    if isinstance(site, Site):
        return site
    if not isinstance(site, str | os.PathLike) or not Path(site).exists():
        raise AnalysisError(f"{site!r} is no Site and no site file; calibrate makes one, and `selection` chooses jobs")
    return read_site_file(Path(site))


def as_sites(sites: SiteOrFile | Sequence[SiteOrFile]) -> list[Site]:
    """Return a list of sites for one site or file, or for several."""
    return [as_site(site) for site in (sites if isinstance(sites, list | tuple) else [sites])]


def as_work(generate: Generate | float | None, load: float, seed: int) -> tuple[Generate | None, Growth]:
    """Return the jobs to generate, if any, and what becomes of the recorded ones.

    A number for `generate` stands for that many days, drawn with `seed`. `load` applies to either kind of jobs.
    """
    if generate is None:
        return None, Growth(load, seed)
    if isinstance(generate, Generate):
        return replace(generate, load=generate.load * load), Growth(1, generate.seed)
    if not isinstance(generate, int | float) or isinstance(generate, bool):
        raise AnalysisError(f"generate takes a number of days or a Generate, not {generate!r}")
    return Generate(generate, load, seed), Growth(1, seed)


def jobs_for_cases(
    connection: duckdb.DuckDBPyConnection | None,
    selection: Selection,
    generate: Generate | None,
    cases: list[Case],
    scenario: DemandResponse | None,
) -> tuple[Replay, list[Case], list[str]]:
    """Return the jobs that all cases share, the cases on those jobs' scale of speed, and notes on the jobs.

    Generated jobs are drawn from the first case's site.
    """
    if generate:
        drawn, notes = generated_jobs(generate, cases[0].sites, scenario)
        return drawn, cases, notes
    recorded, notes = recorded_jobs(connection, selection, [case.sites for case in cases], scenario)
    assert connection
    return recorded, [case.with_speeds(connection, selection, recorded) for case in cases], notes


def recorded_jobs(
    connection: duckdb.DuckDBPyConnection | None,
    selection: Selection,
    runs: Sequence[Sequence[Site]],
    scenario: DemandResponse | None,
) -> tuple[Replay, list[str]]:
    """Return the selected jobs, and notes on how they were chosen. The same jobs serve the sites of all `runs`.

    With no site selected, they are those of the store's sites that have these sites' names, or else all.
    """
    if connection is None:
        raise AnalysisError("without a store, jobs must be generated")
    selection.require_jobs(connection)
    notes = []
    if selection.site is None and len(stored := selection.whole_load.found(connection, "site")) > 1:
        own = sorted({site.name for sites in runs for site in sites}.intersection(stored))
        selection = replace(selection, site=own or None)
        notes.append(f"The jobs are those of {', '.join(own) or 'all sites'}; --site chooses.")
    declared = harvested_condition((scenario or DemandResponse()).accept)
    lost_states = {state for sites in runs for state in simulated_interruptions(sites)}
    replay = read_replay(connection, selection, declared, lost_states=lost_states, carry_over=True)
    if selection.partial_by:
        notes.append(_partial_load_note(connection, selection))
    return replay, notes


def _partial_load_note(connection: duckdb.DuckDBPyConnection, selection: Selection) -> str:
    totals = f"SELECT count(*), sum({REPLAYED_CORES} * wall_s) FROM {{}} WHERE {REPLAYABLE}"
    ((jobs, core_s),) = connection.execute(totals.format(selection.jobs)).fetchall()
    ((all_jobs, all_core_s),) = connection.execute(totals.format(selection.whole_load.jobs)).fetchall()
    return (
        f"Only {jobs:,} of {all_jobs:,} jobs are replayed, with {percent(core_s / all_core_s)} of the core time, "
        f"chosen by {selection.partial_by}. Waits, utilization and energy are those of a site that runs nothing else."
    )


def generated_jobs(
    generate: Generate, sites: Sequence[Site], scenario: DemandResponse | None
) -> tuple[Replay, list[str]]:
    """Return synthetic jobs drawn from the one site's `work`, and a note that says so."""
    site, *others = sites
    if others or not site.work:
        raise AnalysisError("generating jobs needs one site file with a work section, which calibrate writes")
    start = as_instant(generate.start or _start_for(scenario.windows if scenario else [], site.timezone), "start")
    jobs = generate_jobs(
        site.work, generate.days, load=generate.load, seed=generate.seed, timezone=site.timezone, start=start
    )
    ids = pa.chunked_array([pa.array(np.arange(1, len(jobs) + 1))]).cast(pa.string())
    replay = Replay(
        jobs=jobs,
        job_id=pc.binary_join_element_wise("synthetic", ids, "-"),
        cpu_model=pd.Categorical.from_codes(np.full(len(jobs), -1), pd.Index([], dtype=str)),
        real_wait_s=np.broadcast_to(np.nan, len(jobs)),
        dated=np.ones(len(jobs), bool),
        first_submit_s=jobs.submit_s,
    )
    return replay, [f"The jobs are synthetic: drawn from the site file's work, from {start:%Y-%m-%d} on."]


def _start_for(windows: Sequence[Window], timezone: str) -> datetime:
    """Return a start for generated jobs from which they meet the scenario's first window."""
    if dated := [epoch_seconds(window.start, timezone) for window in windows if window.start]:
        return instant_at(min(dated) // 86_400 * 86_400)
    return DEFAULT_START.replace(month=min((min(window.months or [1]) for window in windows), default=1))
