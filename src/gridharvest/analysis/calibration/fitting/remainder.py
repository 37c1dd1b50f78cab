"""Fit what a site's own rules leave open: its scheduler's delay, and holds where the log does not record them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gridharvest.analysis.calibration.history import FEWEST_WAITERS, LONG_WAIT_S, History
from gridharvest.analysis.calibration.rerun import Rerun, Run
from gridharvest.analysis.presenting.readable import significant
from gridharvest.simulator import portable
from gridharvest.simulator.jobs import Floats, Integers
from gridharvest.simulator.model.scheduler import Hold, Scheduler
from gridharvest.simulator.model.site import Site

_HELD_OUT_PERIODS = 3
_LEAST_GAIN = 0.1
_SHORTEST_DELAY_S = 0.05
_BASIS = {
    "dispatch_delay_s": "fitted: what jobs waited for which the rules had room at once",
    "holds": "fitted: waiting that no rule explains",
}


class Remainder(NamedTuple):
    scheduler: Scheduler
    """The site's own, with whatever was fitted."""
    run: Run
    fitted_jobs: int
    """How many of the first jobs the values come from, or 0 if none was kept."""


def fit_remainder(rerun: Rerun, jobs: int) -> Remainder:
    """Add to the site's scheduler each setting that it lacks and that wins on held-out periods.

    Values come from the first half of the first `jobs`, and the other half is held out. It takes up to three runs.
    """
    site = rerun.site
    real = rerun.real
    best = Remainder(site.scheduler, rerun.on(site), 0)
    known = np.flatnonzero(~np.isnan(real.wait_s[:jobs] + best.run.wait_s[:jobs]))
    earlier, later = np.array_split(known, 2)
    if len(later) < _HELD_OUT_PERIODS * FEWEST_WAITERS:
        return best
    periods = np.array_split(later, _HELD_OUT_PERIODS)
    for key, value in _candidates(real.take(earlier), best.run.wait_s[earlier], site.scheduler):
        if key not in site.scheduler.model_fields_set:
            scheduler = best.scheduler.model_copy(
                update={key: value, "basis": best.scheduler.basis | {key: _BASIS[key]}}
            )
            run = rerun.on(site.model_copy(update={"scheduler": scheduler}))
            if _wins(real, run.wait_s, best.run.wait_s, periods):
                best = Remainder(scheduler, run, int(later[0]))
    return best


def fitted_settings(site: Site) -> list[str]:
    """Return the keys of the scheduler that `fit_remainder` added."""
    return [key for key, basis in _BASIS.items() if site.scheduler.basis.get(key) == basis]


def _candidates(real: History, simulated_s: Floats, stated: Scheduler) -> Iterator[tuple[str, Any]]:
    """Yield settings that would give the real waits of the jobs which the rules start at their first chance."""
    turnaround_s = stated.dispatch_delay_s + stated.main_pass_delay_s + stated.main_pass_gap_s
    left_s = (real.wait_s - simulated_s)[simulated_s <= turnaround_s]
    if len(left_s) < FEWEST_WAITERS:
        return
    # Logs count whole seconds, so only a mean shows a shorter delay.
    is_prompt = left_s <= min(2 * max(np.median(left_s), 0) + 1 + turnaround_s, LONG_WAIT_S)
    # Where the rules give the scheduler's turnaround, less than that again is only the phase of its passes.
    shortest_s = turnaround_s + 1 if turnaround_s else _SHORTEST_DELAY_S
    if is_prompt.mean() >= 0.5 and (delay_s := significant(left_s[is_prompt].mean(), 2)) >= shortest_s:
        yield "dispatch_delay_s", delay_s
    held_s = left_s[~is_prompt]
    # Holds may add no more waiting than the rules leave over.
    lacking_s = real.wait_s.mean() - simulated_s.mean()
    if not real.knows_eligibility and len(held_s) >= FEWEST_WAITERS and lacking_s > 0:
        share = len(held_s) / len(left_s)
        mean_s = min(held_s.mean(), lacking_s / share)
        yield "holds", [Hold(share=significant(share, 2), mean_s=significant(mean_s, 2))]


def _wins(real: History, wait_s: Floats, before_s: Floats, periods: list[Integers]) -> bool:
    """Tell whether waits are clearly closer than before in every period, and the queues' mean waits no further off."""
    for period in periods:
        after, before = (_misfit(real.wait_s[period], each[period]) for each in (wait_s, before_s))
        if not after < (1 - _LEAST_GAIN) * before:
            return False
    held_out = np.concatenate(periods)
    queue = real.jobs.queue.codes[held_out].astype(np.int64) + 1
    after, before = (np.abs(np.bincount(queue, (each - real.wait_s)[held_out])).sum() for each in (wait_s, before_s))
    return bool(after <= before)


def _misfit(real_s: Floats, simulated_s: Floats) -> float:
    """Return the mean distance between the two distributions of waits, on a logarithmic scale."""
    return float(np.abs(portable.log(1 + np.sort(real_s)) - portable.log(1 + np.sort(simulated_s))).mean())
