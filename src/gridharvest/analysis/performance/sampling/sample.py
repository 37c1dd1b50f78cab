"""The jobs under study, as arrays, with an account of those left out."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gridharvest.analysis.performance.grouped import Array, codes, some_of_each

_MOST_JOBS_TESTED = 500_000


@dataclass
class Sample:
    """Jobs as arrays, with the hardware that they ran on and the work that they did.

    A *unit* is one host with one CPU model, or all of a site's unnamed hosts of that model.

    A *work class* is the jobs expected to take equally long on equal hardware: one workload, core
    count and node count, and one user where users differ.
    """

    jobs: dict[str, Array]
    """`unit` and `work` are rows of the two frames; `cost` is log core-seconds per unit of work."""
    units: pd.DataFrame
    """site, host and the `model` column."""
    works: pd.DataFrame
    """workload, cores, nodes, `log`, `unlabelled`, `per_unit`, and `user`: a number, 0 unless users were split."""
    omissions: dict[str, tuple[int, set[str]]] = field(default_factory=dict)
    """For each reason, how many jobs were left out and of which workloads."""
    model: str = "cpu_model"
    """In a sample of GPU jobs this is "gpu_model", and a class's `cores` are its GPUs."""
    curve_errors: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """Random draws of the error in each class's `curve` of cost against size."""

    def __len__(self) -> int:
        return len(self.jobs["work"])

    def take(self, rows: Array) -> None:
        """Keep only these jobs, in this order."""
        for name, values in self.jobs.items():
            self.jobs[name] = values[rows]

    def some_jobs(self) -> Array:
        """Return a mask for enough jobs of each class to show its shape."""
        counts = np.bincount(self.jobs["work"], minlength=len(self.works))
        most = np.clip(_MOST_JOBS_TESTED / max(int(np.count_nonzero(counts)), 1), 20, 10_000)
        return some_of_each(self.jobs["work"], counts, most)

    def leave_out(self, unwanted: Array, reason: str, *, name_workloads: bool = True) -> None:
        """Drop the jobs in the mask `unwanted`, and count them under `reason`."""
        if count := int(np.count_nonzero(unwanted)):
            names = set(self.works["workload"].iloc[pd.unique(self.jobs["work"][unwanted])].dropna())
            before, named = self.omissions.get(reason, (0, set()))
            self.omissions[reason] = (before + count, named | names if name_workloads else named)
            self.take(~unwanted)

    def leave_out_works(self, unwanted: Array, reason: str) -> None:
        """Drop the jobs of the work classes in the mask `unwanted`."""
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
        return codes(self.units, ["site", self.model])

    @property
    def hardware(self) -> Array:
        """For each unit, its fleet, or the host itself where its model is unknown."""
        hosts = self.units["host"].where(self.units[self.model].isna())
        return codes(self.units.assign(host=hosts), ["site", self.model, "host"])

    @property
    def left_out(self) -> pd.DataFrame:
        """`omissions` as a table, with the commonest reason first."""
        rows = [(reason, count, sorted(names)) for reason, (count, names) in self.omissions.items()]
        frame = pd.DataFrame(rows, columns=["reason", "jobs", "workloads"])
        return frame.sort_values(["jobs", "reason"], ascending=[False, True], ignore_index=True)
