"""Fit power to the first two thirds of NREL Kestrel's jobs, and compare the site's hourly power on the rest.

The jobs are split by their starts. The fit sees no job that starts after the split, and no energy of one that ends
after it. The log has no readings of idle nodes, so the power compared is that of the nodes under jobs with a reading.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from tabulate import tabulate

import gridharvest
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.site import Site

LOG = Path(__file__).parents[2] / "shared/data/traces/nrel-kestrel-2024-09.parquet"
HOUR_S = 3600
_WATTS = "avg_power_per_node"


@dataclass(frozen=True)
class Error:
    """How far hourly power is from the measured, as shares of that."""

    mean: float
    worst: float
    total: float


class Kestrel:
    """The log, its split, and a site calibrated on the part before that. With `search`, the scheduler is fitted too."""

    def __init__(self, log: Path, folder: Path, *, search: bool) -> None:
        self._folder = folder
        jobs = pd.read_parquet(log).sort_values("start", kind="stable", ignore_index=True)
        self.jobs = jobs = jobs.assign(job_id=jobs.index)
        self.split = jobs["start"][2 * len(jobs) // 3]
        self.edges_s = _seconds(pd.Series(pd.date_range(self.split.ceil("h"), jobs["start"].max(), freq="h")))
        self.measured_w = self._on_real_starts(jobs[_WATTS].to_numpy())

        earlier = jobs[jobs["start"] < self.split]
        self.earlier = earlier.assign(**{_WATTS: earlier[_WATTS].where(earlier["end"] <= self.split, 0)})
        with gridharvest.connect(self._store("earlier", self.earlier)) as connection:
            self.site = gridharvest.calibrate(connection, search=search)

    def with_real_starts(self) -> Error:
        """Replay each job from its real start, on so many nodes that none waits."""
        store = self._store("started", self.jobs.drop(columns=[_WATTS, "wait_time"]).assign(submit=self.jobs["start"]))
        (nodes,) = self.site.nodes
        ample = self.site.model_copy(update={"nodes": [nodes.model_copy(update={"count": 2 * nodes.count})]})
        return self._simulated(store, Site(**ample.model_dump(include={"name", "nodes", "loads", "other_load"})))

    def with_simulated_starts(self) -> Error:
        """Replay the jobs under the site's scheduler, from the jobs that were running and waiting at the split."""
        return self._simulated(self._store("all", self.jobs.drop(columns=_WATTS)), self.site, since=self.split)

    def at_a_constant_draw(self, *, by_node_time: bool) -> tuple[float, Error]:
        """Return the earlier jobs' mean watts for a node, and the error of that on the real starts."""
        read = self.earlier[self.earlier[_WATTS] > 0]
        node_s = read["nodes"] * read["runtime"].dt.total_seconds()
        watts = float(np.average(read[_WATTS], weights=node_s if by_node_time else None))
        return watts, self._error(self._on_real_starts(np.full(len(self.jobs), watts)))

    def _store(self, name: str, jobs: pd.DataFrame) -> Path:
        jobs.to_parquet(file := self._folder / f"{name}.parquet")
        columns = {_WATTS: "power_per_node_w"} if _WATTS in jobs else {}
        gridharvest.import_files([file], store := self._folder / f"{name}.duckdb", site="kestrel", columns=columns)
        return store

    def _simulated(self, store: Path, site: Site, since: pd.Timestamp | None = None) -> Error:
        with gridharvest.connect(store) as connection:
            result = gridharvest.simulate(connection, site, since=since)
        outcome = result.outcome
        (nodes,) = site.nodes
        assert nodes.power
        watts = outcome.job_energy_j / outcome.wall_s + nodes.power.idle_w * outcome.jobs.cores
        counted = (self.jobs[_WATTS].to_numpy()[result.replay.job_id.to_numpy().astype(int)] > 0) & (outcome.pool >= 0)
        return self._error(self._hourly(outcome.start_s[counted], outcome.end_s[counted], watts[counted]))

    def _on_real_starts(self, watts_per_node: Floats) -> Floats:
        jobs = self.jobs
        watts = np.where(jobs[_WATTS] > 0, watts_per_node * jobs["nodes"], 0)
        return self._hourly(_seconds(jobs["start"]), _seconds(jobs["end"]), watts)

    def _hourly(self, start_s: Floats, end_s: Floats, watts: Floats) -> Floats:
        """Return the mean watts in each hour after the split."""
        energy_j = [(watts * (edge_s - start_s).clip(0, end_s - start_s)).sum() for edge_s in self.edges_s]
        return np.diff(energy_j) / HOUR_S

    def _error(self, hourly_w: Floats) -> Error:
        errors = np.abs(hourly_w / self.measured_w - 1)
        return Error(float(errors.mean()), float(errors.max()), float(hourly_w.sum() / self.measured_w.sum() - 1))


def _seconds(times: "pd.Series[pd.Timestamp]") -> Floats:
    return (times - pd.Timestamp(0)).dt.total_seconds().to_numpy(np.float64)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with TemporaryDirectory() as folder:
        kestrel = Kestrel(LOG, Path(folder), search=True)
        errors = {
            "Calibrated, real starts": kestrel.with_real_starts(),
            "Calibrated, simulated starts": kestrel.with_simulated_starts(),
        }
    for mean, by_node_time in (("the jobs' mean", False), ("their mean by node time", True)):
        watts, error = kestrel.at_a_constant_draw(by_node_time=by_node_time)
        errors[f"A constant {watts:.0f} W a node ({mean}), real starts"] = error
    print(f"{len(kestrel.measured_w)} hours from {kestrel.split}, at {kestrel.measured_w.mean() / 1e6:.2f} MW")
    table = [[name, f"{each.mean:.1%}", f"{each.worst:.1%}", f"{each.total:+.1%}"] for name, each in errors.items()]
    print(tabulate(table, ["Model", "Mean hourly error", "Worst hour", "Total energy"], "github"))


if __name__ == "__main__":
    main()
