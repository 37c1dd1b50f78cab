"""Caps that a site may have had, suggested by what was running when jobs that had waited could start."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.fitting.knobs import Knob, rounded
from gridharvest.analysis.calibration.history import FEWEST_WAITERS, History, Mask
from gridharvest.simulator.model.caps import Limit

_MOST_QUEUES = 5
# A cap that the log breaks more often than this was no rule.
_CAP_QUANTILES = (0.85, 0.95, 0.995)
# There are many caps to guess from, so some will help by chance.
_GUESS_NEEDS_GAIN = 0.05


def site_cap_knobs(real: History) -> Iterator[Knob]:
    """Yield a knob for each kind of cap on each class of jobs in which enough jobs waited."""
    jobs = real.jobs
    waited = real.wait_s > real.long_wait_s
    for conditions, chosen in _job_classes(real, waited):
        if (chosen & waited).sum() < FEWEST_WAITERS:
            continue
        kinds = [("site", "cores"), ("user", "jobs")] if conditions else [("user", "jobs"), ("user", "cores")]
        if not conditions and 1 < len(jobs.group.categories) != len(jobs.user.categories):
            kinds.append(("group", "cores"))
        # A cap that is wrong, or gone, must not be able to pile up longer waits than the site ever had.
        rule = {**conditions, "at_most_s": rounded(np.quantile(real.wait_s[chosen & waited], 0.98))}
        class_name = " ".join(f"{key} {value}" for key, value in conditions.items())
        for per, unit in kinds:
            if per != "site" and not len(getattr(jobs, per).categories):
                continue
            caps, is_evident = _likely_caps(real.take(chosen), waited[chosen], per, unit)
            options = [{"limits": [Limit.model_validate({**rule, "per": per, unit: cap})]} for cap in caps]
            name = f"{unit} per {per} {class_name}"
            yield Knob(name, options, early=True) if is_evident else Knob(name, options, needs_gain=_GUESS_NEEDS_GAIN)


def _job_classes(real: History, waited: Mask) -> Iterator[tuple[dict[str, Any], Mask]]:
    """Yield the classes that a cap may apply to, each as the keys of a `Limit` and a mask of its jobs."""
    jobs = real.jobs
    yield {}, np.ones(len(jobs), bool)
    if len(jobs.queue.categories) > 1:
        for queue in pd.Series(jobs.queue[waited]).value_counts().index[:_MOST_QUEUES]:
            yield {"queue": queue}, jobs.queue == queue
    narrow = int(np.median(jobs.cores))
    if narrow < jobs.cores.max():
        yield {"max_cores": narrow}, jobs.cores <= narrow
        yield {"min_cores": narrow + 1}, jobs.cores > narrow
    time_limit_s = real.time_limit_s
    usual_s = float(np.quantile(time_limit_s, 0.6, method="lower"))
    if usual_s < time_limit_s.max() and (jobs.limit_s > 0).any():
        yield {"longer_than_s": usual_s}, time_limit_s > usual_s


def _likely_caps(real: History, waited: Mask, per: str, unit: str) -> tuple[list[int], bool]:
    """Return the caps worth trying, loosest first, and whether one is evident: use stops at it again and again."""
    owner = np.zeros(len(waited)) if per == "site" else getattr(real.jobs, per).codes
    amount = real.jobs.cores if unit == "cores" else np.ones(len(waited))
    used = np.maximum(real.in_use(amount, real.start_s[waited], owner, owner[waited]).astype(np.int64), 1)
    recent = used[-max(len(used) // 3, FEWEST_WAITERS) :]
    commonest = int(pd.Series(recent).mode().iloc[-1])
    if np.mean(recent > commonest) < 0.05 and np.mean(recent == commonest) > 0.3:
        return [commonest], True
    return sorted(set(np.quantile(recent, _CAP_QUANTILES, method="higher").tolist()), reverse=True), False
