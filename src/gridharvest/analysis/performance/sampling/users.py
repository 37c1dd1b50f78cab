"""Tell apart the users who gave one name to unlike work."""

import numpy as np
import pandas as pd
from scipy import special

from gridharvest.analysis.performance.grouped import Array, means, pairs, ratio
from gridharvest.analysis.performance.sampling.sample import Sample

_MOST_JOBS_TESTED = 500_000
# Two users whose times differ fivefold: more than hardware explains.
_IMPLAUSIBLE_SD = 0.8
_LEAST_SHARE_EXPLAINED = 0.2
_SIGNIFICANCE = 1e-3


def split_by_user(sample: Sample) -> None:
    """Split a work class by user where its users' times differ, or its name says nothing.

    Users stay together where the data allow it, since a shared production is what links sites.
    """
    user = sample.jobs.pop("user")
    sample.works["user"] = 0
    if not len(user) or (user == user[0]).all():
        return
    rows = slice(None, None, 1 + len(user) // _MOST_JOBS_TESTED)
    work = sample.jobs["work"][rows]
    cost = sample.jobs["cost"][rows]
    size = len(sample.works)
    on_fleet, _, _ = pairs(work, sample.fleets[sample.jobs["unit"][rows]])
    between, _, chance = _user_effect(work, user[rows], cost, size)
    apart = (between > _IMPLAUSIBLE_SD**2) & (chance < _SIGNIFICANCE)
    between, within, chance = _user_effect(work, user[rows], cost - means(on_fleet, cost)[on_fleet], size)
    apart |= (between > _LEAST_SHARE_EXPLAINED * (between + within)) & (chance < _SIGNIFICANCE)
    apart |= sample.works["unlabelled"].to_numpy()
    if apart.any():
        sample.split_works("user", (1 + pd.factorize(user)[0]) * apart[sample.jobs["work"]])


def _user_effect(work: Array, user: Array, values: Array, size: int) -> tuple[Array, Array, Array]:
    """Return, for each class, the variance between users and within them, and the p-value of a one-way ANOVA."""
    cell, cell_works, _ = pairs(work, user)
    counts = np.bincount(cell)
    centres = means(cell, values)
    jobs = np.bincount(work, minlength=size)
    users = np.bincount(cell_works, minlength=size)
    within = ratio(np.bincount(work, (values - centres[cell]) ** 2, size), jobs - users) + 1e-4
    gaps = centres - means(work, values, size)[cell_works]
    among = ratio(np.bincount(cell_works, counts * gaps**2, size), users - 1)
    jobs_per_user = ratio(jobs - ratio(np.bincount(cell_works, counts**2, size), jobs), users - 1)
    between = ratio(np.maximum(among - within, 0), jobs_per_user)
    return between, within, special.fdtrc(users - 1, jobs - users, among / within)
