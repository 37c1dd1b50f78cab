"""The jobs under study, as arrays, with an account of those left out."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gridharvest.analysis.performance.grouped import Array, codes


@dataclass
class Sample:
    """A *unit* is one host with one CPU model, or all of a site's unnamed hosts of that model.

    A *work class* is the jobs expected to take equally long on equal hardware: one workload, core
    count and node count, and one user where users differ.
    """

    jobs: dict[str, Array]
    """`unit` and `work` are rows of the two frames; `cost` is log core-seconds per unit of work."""
    units: pd.DataFrame
    """site, cpu_model, host."""
    works: pd.DataFrame
    """workload, cores, nodes, `log`, `unlabelled`, `per_unit`, and `user`: a number, 0 unless users were split."""
    omissions: dict[str, tuple[int, set[str]]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.jobs["work"])

    def take(self, rows: Array) -> None:
        for name, values in self.jobs.items():
            self.jobs[name] = values[rows]

    def leave_out(self, unwanted: Array, reason: str, *, name_workloads: bool = True) -> None:
        if count := int(np.count_nonzero(unwanted)):
            names = set(self.works["workload"].iloc[pd.unique(self.jobs["work"][unwanted])].dropna())
            before, named = self.omissions.get(reason, (0, set()))
            self.omissions[reason] = (before + count, named | names if name_workloads else named)
            self.take(~unwanted)

    def leave_out_works(self, unwanted: Array, reason: str) -> None:
        if unwanted.any():
            self.leave_out(unwanted[self.jobs["work"]], reason)

    def split_works(self, column: str, part: Array) -> None:
        """Make a class of each distinct (class, `part`); `part` is a small non-negative integer per job."""
        width = int(part.max(initial=0)) + 1
        work, keys = pd.factorize(self.jobs["work"].astype(np.int64) * width + part, sort=True)
        self.jobs["work"] = work.astype(np.int32)
        self.works = self.works.iloc[keys // width].reset_index(drop=True)
        self.works[column] = keys % width

    @property
    def fleets(self) -> Array:
        """For each unit, its fleet: the hosts of one CPU model at one site."""
        return codes(self.units, ["site", "cpu_model"])

    @property
    def left_out(self) -> pd.DataFrame:
        rows = [(reason, count, sorted(names)) for reason, (count, names) in self.omissions.items()]
        frame = pd.DataFrame(rows, columns=["reason", "jobs", "workloads"])
        return frame.sort_values(["jobs", "reason"], ascending=[False, True], ignore_index=True)
