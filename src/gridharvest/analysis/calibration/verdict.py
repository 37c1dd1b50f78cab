"""Say in words how far a validated model can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass

from gridharvest.analysis.calibration.history import LONG_WAIT_S
from gridharvest.analysis.calibration.scoring import Score
from gridharvest.analysis.calibration.validate import Validation
from gridharvest.analysis.presenting.readable import counted, duration, listed, percent

_FEWEST_DAYS = {"daily_accuracy": 5, "weekly_accuracy": 28}
_FEWEST_JOBS_THAT_QUEUED = 30
_GOOD_GAP = 0.05
_ROUGH_GAP = 0.15
_GOOD_MEAN_ERROR = 0.25
_ROUGH_MEAN_FACTOR = 2
_GOOD_DAILY = 0.95


@dataclass(frozen=True)
class Verdict:
    grade: str
    """One of good, rough, poor and not judged."""
    advice: str
    reasons: list[str]
    """A sentence for each score, whether it won or lost."""
    withheld: list[str]
    """The fields of `Score` for which the scored period is too short."""


@dataclass(frozen=True)
class _Goal:
    outcome: str
    target: str
    is_met: bool
    closer: list[str]
    """The baselines that came closer than the model."""

    @property
    def sentence(self) -> str:
        beaten_by = f"; closer: {listed(self.closer)}" if self.closer else ""
        return f"{self.outcome} (goal {'met' if self.is_met else 'missed'}: {self.target}{beaten_by})."


def verdict(result: Validation) -> Verdict:
    """Grade a validation against fixed goals and against its baselines."""
    model = result.model
    days = _scored_days(result)
    withheld = [name for name, fewest in _FEWEST_DAYS.items() if days < fewest]
    if "daily_accuracy" in withheld:
        why = f"The scored jobs span {counted(days, 'day')}, and a verdict needs {_FEWEST_DAYS['daily_accuracy']} days."
        return Verdict("not judged", why, [], withheld)
    if model.wait_ks is None or model.mean_wait_ratio is None or _queued(result) < _FEWEST_JOBS_THAT_QUEUED:
        why = f"Under {_FEWEST_JOBS_THAT_QUEUED} scored jobs waited over {duration(LONG_WAIT_S)}: too little queueing."
        return Verdict("not judged", why, [], withheld)
    gap = model.wait_ks
    ratio = model.mean_wait_ratio
    goals = [
        _Goal(
            f"The mean wait is {duration(model.mean_wait_s)} against a real {duration(result.real_mean_wait_s)}",
            f"within {percent(_GOOD_MEAN_ERROR)}",
            is_met=abs(ratio - 1) <= _GOOD_MEAN_ERROR,
            closer=_closer_baselines(result, lambda score: abs((score.mean_wait_ratio or 0) - 1)),
        ),
        _Goal(
            f"The curves of waits are up to {percent(gap)} apart",
            f"at most {percent(_GOOD_GAP)}",
            is_met=gap <= _GOOD_GAP,
            closer=_closer_baselines(result, lambda score: score.wait_ks or 0),
        ),
        _Goal(
            f"Daily completions are {percent(model.daily_accuracy)} right",
            f"over {percent(_GOOD_DAILY)}",
            is_met=model.daily_accuracy > _GOOD_DAILY,
            closer=_closer_baselines(result, lambda score: 1 - score.daily_accuracy),
        ),
    ]
    reasons = [goal.sentence for goal in goals]
    if model.unfit_jobs:
        reasons.append(f"The model cannot run {counted(model.unfit_jobs, 'job')} of those scored.")
    if all(goal.is_met and not goal.closer for goal in goals):
        return Verdict("good", "It meets every goal on jobs that it had not seen.", reasons, withheld)
    if gap <= _ROUGH_GAP and 1 / _ROUGH_MEAN_FACTOR <= ratio <= _ROUGH_MEAN_FACTOR:
        return Verdict(
            "rough", "It comes near the real waits, but misses a goal or loses to a baseline.", reasons, withheld
        )
    return Verdict("poor", "Do not rely on its waits.", reasons, withheld)


def _scored_days(result: Validation) -> int:
    """Count the days from the first to the last on which a scored job really ended."""
    days = result.daily_completions
    active = days.loc[days["real"] > 0, "day"]
    return int((active.max() - active.min()).days) + 1


def _queued(result: Validation) -> float:
    """Return about how many scored jobs really had a long wait."""
    waits = result.wait_distribution
    started_soon = waits.loc[waits["wait_s"] >= LONG_WAIT_S, "real"]
    return float(result.scored_jobs * (1 - started_soon.min())) if len(started_soon) else 0


def _closer_baselines(result: Validation, error_of: Callable[[Score], float]) -> list[str]:
    baselines = {"plain EASY": result.easy, "no queue": result.no_queue}
    return [name for name, score in baselines.items() if error_of(score) < error_of(result.model)]
