"""The jobs that a simulation is given: the store's, or generated ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridharvest.analysis.demand_response.declarations import harvested_condition
from gridharvest.analysis.errors import AnalysisError
from gridharvest.analysis.selection import Selection
from gridharvest.analysis.simulation.replay import Replay, read_replay
from gridharvest.simulator.fallback.scenario import DemandResponse
from gridharvest.simulator.parts import epoch_seconds, instant_at
from gridharvest.simulator.site import Site
from gridharvest.simulator.workloads import DEFAULT_START, generate_jobs


@dataclass(frozen=True)
class Generate:
    """Synthetic jobs drawn from the site file's `work`. `load` multiplies the rate of submissions."""

    days: float
    load: float = 1
    seed: int = 1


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
    """They begin at the midnight before the scenario's first dated window, if it has one."""
    site, *others = sites
    if others or not site.work:
        raise AnalysisError("generating jobs needs one site file with a work section, which calibrate writes")
    dated = [epoch_seconds(each.start, site.timezone) for each in (scenario.windows if scenario else ()) if each.start]
    start = instant_at(min(dated) // 86_400 * 86_400) if dated else DEFAULT_START
    jobs = generate_jobs(
        site.work, generate.days, load=generate.load, seed=generate.seed, timezone=site.timezone, start=start
    )
    ids = pa.chunked_array([pa.array(np.arange(1, len(jobs) + 1))]).cast(pa.string())
    unknown = pd.Categorical.from_codes(np.full(len(jobs), -1), pd.Index([], dtype=str))
    replay = Replay(
        jobs,
        pc.binary_join_element_wise("synthetic", ids, "-"),
        unknown,
        np.full(len(jobs), np.nan),
        np.ones(len(jobs), bool),
        0,
    )
    return replay, [f"The jobs are synthetic: drawn from the site file's work, from {start:%Y-%m-%d} on."]
