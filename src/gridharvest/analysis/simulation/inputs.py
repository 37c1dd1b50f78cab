"""The jobs that a simulation is given: the store's, or generated ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.analysis.demand_response.declarations import harvested_condition
from gridharvest.analysis.errors import AnalysisError
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.simulation.replay import Replay, read_replay
from gridharvest.simulator.generating import DEFAULT_START, generate_jobs
from gridharvest.simulator.model.parts import epoch_seconds, instant_at
from gridharvest.simulator.model.scenario import DemandResponse, Window
from gridharvest.simulator.model.site import Site


@dataclass(frozen=True)
class Generate:
    """Synthetic jobs drawn from the site file's `work`. `load` multiplies the rate of submissions."""

    days: float
    load: float = 1
    seed: int = 1
    start: datetime | None = None
    """With a time zone. By default, the UTC midnight before the scenario's first dated window, or its first month."""


def recorded(
    connection: duckdb.DuckDBPyConnection | None,
    selection: Selection,
    sites: Sequence[Site],
    scenario: DemandResponse | None,
) -> tuple[Replay, list[str]]:
    """With no site selected, the jobs of the store's sites that have these sites' names, or else all; and notes."""
    if connection is None:
        raise AnalysisError("without a store, jobs must be generated")
    stored = {name for (name,) in connection.execute(f"SELECT DISTINCT site FROM {selection.jobs}").fetchall()}
    own = sorted(stored & {each.name for each in sites}) if len(stored) > 1 else []
    notes = [f"The jobs are those of {', '.join(own) or 'all sites'}; --site chooses."] if len(stored) > 1 else []
    return read_replay(connection, selection, own, harvested_condition((scenario or DemandResponse()).accept)), notes


def generated(generate: Generate, sites: Sequence[Site], scenario: DemandResponse | None) -> tuple[Replay, list[str]]:
    """Synthetic jobs, and a note that says so."""
    site, *others = sites
    if others or not site.work:
        raise AnalysisError("generating jobs needs one site file with a work section, which calibrate writes")
    start = generate.start or _start_for(scenario.windows if scenario else [], site.timezone)
    jobs = generate_jobs(
        site.work, generate.days, load=generate.load, seed=generate.seed, timezone=site.timezone, start=start
    )
    ids = pa.chunked_array([pa.array(np.arange(1, len(jobs) + 1))]).cast(pa.string())
    unknown = pd.Categorical.from_codes(np.full(len(jobs), -1), pd.Index([], dtype=str))
    replay = Replay(
        jobs,
        pc.binary_join_element_wise("synthetic", ids, "-"),
        unknown,
        np.broadcast_to(np.nan, len(jobs)),
        np.ones(len(jobs), bool),
        0,
    )
    return replay, [f"The jobs are synthetic: drawn from the site file's work, from {start:%Y-%m-%d} on."]


def _start_for(windows: Sequence[Window], timezone: str) -> datetime:
    if dated := [epoch_seconds(window.start, timezone) for window in windows if window.start]:
        return instant_at(min(dated) // 86_400 * 86_400)
    return DEFAULT_START.replace(month=min((min(window.months or [1]) for window in windows), default=1))
