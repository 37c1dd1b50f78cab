"""Score a model on jobs that it was not fitted to, beside two baselines."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.calibrate import measured_site
from gridharvest.analysis.calibration.causes.shares import Causes, causes_of_waiting
from gridharvest.analysis.calibration.declared.rules import read_rules
from gridharvest.analysis.calibration.declared.site import has_declared_scheduler, without_rules
from gridharvest.analysis.calibration.fitting.remainder import fit_remainder
from gridharvest.analysis.calibration.fitting.search import fit_model
from gridharvest.analysis.calibration.grades import Evidence
from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.calibration.rerun import Rerun, Run, as_simulated, waits_with_no_queue
from gridharvest.analysis.calibration.scoring import DAY_S, Score, mean_wait_s, score, share_within
from gridharvest.analysis.calibration.verdict import Verdict, judge
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.simulation.inputs import SiteOrFile, as_site
from gridharvest.analysis.simulation.replay import Replay, read_replay, submission_times
from gridharvest.analysis.simulation.speeds import on_one_scale
from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import instant_at
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.site import Site

_CURVE_POINTS = 60


@dataclass(frozen=True)
class Validation:
    """The scores of a model and of two baselines on the same jobs, and what follows from them."""

    site: Site
    """The model that was scored, with the downtime calendar."""
    fitted_jobs: int
    """The jobs before the scored ones, which anything that was fitted comes from."""
    scored_jobs: int
    real_mean_wait_s: float | None
    model: Score
    no_queue: Score
    easy: Score
    verdict: Verdict
    causes: Causes | None
    """Of the recorded waiting of all selected jobs, scored or not; None if none waited."""
    wait_distribution: pd.DataFrame
    """`wait_s`, and the share of scored jobs that waited no longer: `real`, `model`, `no_queue` and `easy`.
    Empty where the log knows no waits."""
    daily_completions: pd.DataFrame
    """`day`, and in the same four columns the scored jobs that ended on it."""
    scored_by: str | None = None
    """What chose the scored jobs among those that could be, as in "queue"; None if all are scored."""

    @property
    def is_declared(self) -> bool:
        """Whether `calibrate` took the model from the site's own rules."""
        return has_declared_scheduler(self.site)

    @property
    def queues(self) -> pd.DataFrame:
        """The grade and the scores of each of the busiest queues."""
        return self.verdict.queues

    def document(self) -> dict[str, Any]:
        """Return what `validate --json` prints."""
        return {
            "site": self.site.name,
            "synthetic": self.site.synthetic,
            "verdict": str(self.verdict),
            "grade": self.verdict.grade,
            "fitted_jobs": self.fitted_jobs,
            "scored_jobs": self.scored_jobs,
            "scored_by": self.scored_by,
            "real_mean_wait_s": self.real_mean_wait_s,
            **asdict(self.model),
            "baselines": {"no_queue": asdict(self.no_queue), "easy": asdict(self.easy)},
            "waiting": self.causes and self.causes.document(),
            "queues": as_records(self.queues),
        }


def validate(
    connection: duckdb.DuckDBPyConnection,
    selection: Selectable = Selection(),
    *,
    site_file: SiteOrFile | None = None,
    progress: Callable[[str], None] | None = None,
    **filters: Any,
) -> Validation:
    """Fit on the first two thirds of one site's jobs, simulate them all, and score the last third.

    With `site_file`, a `Site` or its path, that model is scored and nothing is fitted. Where the store has the site's
    rules and nothing is fitted, all jobs are scored. Filters on users and the like choose among the scored jobs only.
    Raises `AnalysisError` if the jobs have no times to split them by.
    """
    given = None if site_file is None else as_site(site_file)
    chosen = _at_one_site(connection, selected(selection, filters), given)
    selection = chosen.whole_load
    name = selection.single_site(connection)
    earlier = _first_two_thirds(connection, selection)
    has_rules = read_rules(connection, selection, name) is not None
    # The replay marks the chosen jobs in `declared`, which only demand response looks at.
    recorded = read_replay(connection, selection, marked=chosen.condition, carry_over=True)
    if given:
        site = _at_recorded_speeds(connection, selection, given, recorded)
    else:
        site = measured_site(connection, selection if has_rules else earlier)
    replay = as_simulated(connection, selection, recorded, site, marked=chosen.condition)
    rerun = Rerun(replay, site, progress).with_calendar()
    real = rerun.real

    site, model, split = _model(rerun, is_given=bool(given), has_rules=has_rules)
    later = split + np.flatnonzero(real.jobs.declared[split:])
    if not len(later):
        part = "in the last third of the site's, which is what is scored" if split else "dated, and can be replayed"
        raise AnalysisError(f"none of the selected jobs is {part}")
    no_queue = Run(waits_with_no_queue(real.jobs, site), real.jobs.run_s)
    runs = {"no_queue": no_queue, "model": model, "easy": rerun.on(without_rules(rerun.site))}
    runs = {label: Run(run.wait_s[later], run.wall_s[later]) for label, run in runs.items()}

    evidence = Evidence.of(site, real, model, is_declared=has_rules).take(later)
    scored = evidence.real
    waiting = causes_of_waiting(connection, selection, recorded, site, recorded.jobs.declared)
    ((origin_s,),) = connection.execute(
        "SELECT coalesce(epoch(min(valid_from)), 0) FROM sites WHERE site IS NOT DISTINCT FROM ?", [name]
    ).fetchall()
    ends = {label: scored.jobs.submit_s + run.wait_s + run.wall_s for label, run in runs.items()}
    return Validation(
        site=site,
        fitted_jobs=split,
        scored_jobs=len(scored.jobs),
        real_mean_wait_s=mean_wait_s(scored),
        verdict=judge(evidence, waiting, origin_s),
        causes=waiting.overall if waiting else None,
        wait_distribution=_wait_distribution(scored, {label: run.wait_s for label, run in runs.items()}),
        daily_completions=_daily_completions({"real": scored.end_s, **ends}, origin_s),
        scored_by=chosen.partial_by,
        **{label: score(scored, *run, origin_s) for label, run in runs.items()},
    )


def _at_one_site(connection: duckdb.DuckDBPyConnection, chosen: Selection, given: Site | None) -> Selection:
    """Return the selection at its site, which is the one that a given file names unless another is chosen."""
    if given and chosen.site is None and given.name in chosen.whole_load.found(connection, "site"):
        chosen = replace(chosen, site=given.name)
    return chosen.at_its_site(connection)


def _at_recorded_speeds(
    connection: duckdb.DuckDBPyConnection, selection: Selection, site: Site, replay: Replay
) -> Site:
    """Return a user's site with the speeds that `simulate` takes these jobs to have run at."""
    _, speeds = on_one_scale(connection, selection, [site], replay.cpu_model.categories)
    return site.model_copy(update={"recorded_speeds": speeds, "reference_speed": site.unknown_cpu_speed})


def _model(rerun: Rerun, *, is_given: bool, has_rules: bool) -> tuple[Site, Run, int]:
    """Return the model, its run, and how many of the first jobs cannot be scored since it may know their waits."""
    site = rerun.site
    split = 2 * len(rerun.real.jobs) // 3
    if is_given:
        return site, rerun.on(site), 0 if has_rules else split
    if has_rules:
        scheduler, run, fitted_jobs = fit_remainder(rerun, split)
        return site.model_copy(update={"scheduler": scheduler}), run, split if fitted_jobs else 0
    site = fit_model(rerun.real.take(slice(split)), site, rerun.progress).site
    return site, rerun.on(site), split


def _first_two_thirds(connection: duckdb.DuckDBPyConnection, selection: Selection) -> Selection:
    submit_s = submission_times(connection, selection)
    split = 2 * len(submit_s) // 3
    if not split:
        raise AnalysisError("validation needs jobs with submission or start times, and this site has too few")
    # Jobs submitted at the very instant of the split are left out, unless there are no others.
    return replace(selection, until=instant_at(max(submit_s[split], submit_s[0] + 1)))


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
