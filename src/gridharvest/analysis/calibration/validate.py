"""Score a calibrated model on jobs that it was not fitted to, beside two baselines."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.calibrate import history_of, measured_site
from gridharvest.analysis.calibration.declared import has_declared_scheduler, without_rules
from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.calibration.scoring import DAY_S, Score, score, share_within
from gridharvest.analysis.calibration.search import fit_rules
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.simulation.replay import is_held, read_replay, submission_times
from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import instant_at
from gridharvest.simulator.jobs import Floats, Jobs
from gridharvest.simulator.model.site import NodeType, Site
from gridharvest.simulator.running import run_jobs

_CURVE_POINTS = 60
_AMPLE_NODES = 100


@dataclass(frozen=True)
class Validation:
    """The scores of a fitted model and of two baselines, on the same jobs."""

    site: Site
    """As fitted on the first two thirds of the jobs, with the downtime calendar."""
    fitted_jobs: int
    scored_jobs: int
    real_mean_wait_s: float | None
    model: Score
    no_queue: Score
    easy: Score
    wait_distribution: pd.DataFrame
    """`wait_s`, and the share of scored jobs that waited no longer: `real`, `model`, `no_queue` and `easy`.
    Empty where the log knows no waits."""
    daily_completions: pd.DataFrame
    """`day`, and in the same four columns the scored jobs that ended on it."""
    scored_by: str | None = None
    """What chose the scored jobs among those of the last third, as in "queue"; None if all are scored."""

    @property
    def is_declared(self) -> bool:
        """Whether the model states the site's own rules, with nothing fitted to the waits."""
        return has_declared_scheduler(self.site)

    def document(self) -> dict[str, Any]:
        """Return what `validate --json` prints."""
        return {
            "site": self.site.name,
            "synthetic": self.site.synthetic,
            "fitted_jobs": self.fitted_jobs,
            "scored_jobs": self.scored_jobs,
            "scored_by": self.scored_by,
            "real_mean_wait_s": self.real_mean_wait_s,
            **asdict(self.model),
            "baselines": {"no_queue": asdict(self.no_queue), "easy": asdict(self.easy)},
        }


def validate(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    progress: Callable[[str], None] | None = None,
    **filters: Any,
) -> Validation:
    """Fit on the first two thirds of one site's jobs, simulate them all, and score the last third.

    All of the site's jobs are fitted and simulated; filters on users and the like choose those that are scored.
    Raises `AnalysisError` if the jobs have no times to split them by.
    """
    chosen = selected(selection, filters).at_its_site(connection)
    selection = chosen.whole_load
    name = selection.single_site(connection)
    split, earlier = _split(connection, selection)
    hardware = measured_site(connection, earlier)
    # The replay marks the chosen jobs in `declared`, which is cleared again before anything is simulated.
    real = history_of(read_replay(connection, selection, marked=chosen.condition), hardware)
    later = split + np.flatnonzero(real.jobs.declared[split:]) if chosen.partial_by else slice(split, None)
    real = replace(real, jobs=replace(real.jobs, declared=np.zeros(len(real.jobs), bool)))
    scored = real.take(later)
    if not len(scored.jobs):
        raise AnalysisError("none of the selected jobs is in the last third of the site's, which is what is scored")
    plain = hardware.model_copy(update={"downtime": [*hardware.downtime, *real.downtime()]})
    if has_declared_scheduler(hardware):
        site = plain
        plain = without_rules(site)
    else:
        site = fit_rules(real.take(slice(split)), plain, progress)

    runs = {"no_queue": (_waits_with_no_queue(real.jobs)[later], scored.jobs.run_s)}
    for label, model in (("model", site), ("easy", plain)):
        outcome = run_jobs(real.jobs, model, progress=progress)
        runs[label] = outcome.wait_s[later], outcome.wall_s[later]
    ((origin_s,),) = connection.execute(
        "SELECT coalesce(epoch(min(valid_from)), 0) FROM sites WHERE site IS NOT DISTINCT FROM ?", [name]
    ).fetchall()
    scores = {label: score(scored, *run, origin_s) for label, run in runs.items()}
    known = scored.wait_s[~np.isnan(scored.wait_s)]
    ends = {label: scored.jobs.submit_s + wait_s + wall_s for label, (wait_s, wall_s) in runs.items()}
    return Validation(
        site=site,
        fitted_jobs=split,
        scored_jobs=len(scored.jobs),
        real_mean_wait_s=float(known.mean()) if len(known) else None,
        wait_distribution=_wait_distribution(scored, {label: wait_s for label, (wait_s, _) in runs.items()}),
        daily_completions=_daily_completions({"real": scored.end_s, **ends}, origin_s),
        scored_by=chosen.partial_by,
        **scores,
    )


def _split(connection: duckdb.DuckDBPyConnection, selection: Selection) -> tuple[int, Selection]:
    """Return how many jobs to fit on, and a selection of them."""
    submit_s = submission_times(connection, selection)
    split = 2 * len(submit_s) // 3
    if not split:
        raise AnalysisError("validation needs jobs with submission or start times, and this site has too few")
    # Jobs submitted at the very instant of the split are left out, unless there are no others.
    return split, replace(selection, until=instant_at(max(submit_s[split], submit_s[0] + 1)))


def _waits_with_no_queue(jobs: Jobs) -> Floats:
    """Return each job's wait if only its dependencies, begin time and array limit kept it."""
    if not is_held(jobs).any():
        return np.zeros(len(jobs))
    own = {name: getattr(jobs, name) for name in ("depends_on", "begin_s", "array", "array_limit")}
    per_node = math.ceil(len(jobs) / _AMPLE_NODES)
    ample = Site(name="ample", nodes=[NodeType(name="all", count=_AMPLE_NODES, cores=per_node, placement="pooled")])
    return run_jobs(Jobs.of(jobs.submit_s, jobs.run_s, 1, **own), ample).wait_s


def _wait_distribution(real: History, simulated: dict[str, Floats]) -> pd.DataFrame:
    known = ~np.isnan(real.wait_s)
    waits = {"real": real.wait_s, **simulated}
    if not known.any():
        return pd.DataFrame(columns=["wait_s", *waits])
    thresholds = np.geomspace(1, max(np.nanmax(wait_s, initial=10) for wait_s in waits.values()), _CURVE_POINTS)
    shares = {label: share_within(wait_s[known], thresholds) for label, wait_s in waits.items()}
    return pd.DataFrame({"wait_s": thresholds, **shares})


def _daily_completions(ends: dict[str, Floats], origin_s: float) -> pd.DataFrame:
    counts = pd.DataFrame(
        {label: pd.Series((end_s - origin_s) // DAY_S).value_counts() for label, end_s in ends.items()}
    )
    days = np.arange(counts.index.min(), counts.index.max() + 1)
    counts = counts.reindex(days).fillna(0).astype(int).reset_index(drop=True)
    counts.insert(0, "day", pd.to_datetime(origin_s + days * DAY_S, unit="s", utc=True))
    return counts
