"""Say in words how far a validated model can be trusted."""

from dataclasses import dataclass

from gridharvest.analysis.calibration.history import LONG_WAIT_S
from gridharvest.analysis.calibration.scoring import Score
from gridharvest.analysis.calibration.validate import Validation
from gridharvest.analysis.presenting.readable import counted, duration, listed, percent

_FEWEST_DAYS = {"daily_accuracy": 5, "weekly_accuracy": 28}
_FEWEST_JOBS_THAT_QUEUED = 30
# A good model meets the first of each pair, and a rough one the second.
_GOOD_GAP, _ROUGH_GAP = 0.05, 0.15
_GOOD_MEAN_ERROR, _ROUGH_MEAN_FACTOR = 0.25, 2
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


def verdict(result: Validation) -> Verdict:
    model, days = result.model, _scored_days(result)
    withheld = [name for name, fewest in _FEWEST_DAYS.items() if days < fewest]
    if "daily_accuracy" in withheld:
        why = f"The scored jobs span {counted(days, 'day')}, and a verdict needs {_FEWEST_DAYS['daily_accuracy']} days."
        return Verdict("not judged", why, [], withheld)
    if model.wait_ks is None or model.mean_wait_ratio is None or _queued(result) < _FEWEST_JOBS_THAT_QUEUED:
        why = f"Under {_FEWEST_JOBS_THAT_QUEUED} scored jobs waited over {duration(LONG_WAIT_S)}: too little queueing."
        return Verdict("not judged", why, [], withheld)
    gap, ratio = model.wait_ks, model.mean_wait_ratio
    own, baselines = _errors(model), {"plain EASY": _errors(result.easy), "no queue": _errors(result.no_queue)}
    closer = [[name for name, errors in baselines.items() if errors[place] < own[place]] for place in range(len(own))]
    goals_met = [abs(ratio - 1) <= _GOOD_MEAN_ERROR, gap <= _GOOD_GAP, model.daily_accuracy > _GOOD_DAILY]
    scores = [
        f"The mean wait is {duration(model.mean_wait_s)} against a real {duration(result.real_mean_wait_s)}",
        f"The curves of waits are up to {percent(gap)} apart",
        f"Daily completions are {percent(model.daily_accuracy)} right",
    ]
    goals = [f"within {percent(_GOOD_MEAN_ERROR)}", f"at most {percent(_GOOD_GAP)}", f"over {percent(_GOOD_DAILY)}"]
    reasons = [
        f"{score} (goal {'met' if met else 'missed'}: {goal}{f'; closer: {listed(names)}' if names else ''})."
        for score, met, goal, names in zip(scores, goals_met, goals, closer, strict=True)
    ]
    if model.unfit_jobs:
        reasons.append(f"The model cannot run {counted(model.unfit_jobs, 'job')} of those scored.")
    if all(goals_met) and not any(closer):
        return Verdict("good", "It meets every goal on jobs that it had not seen.", reasons, withheld)
    if gap <= _ROUGH_GAP and 1 / _ROUGH_MEAN_FACTOR <= ratio <= _ROUGH_MEAN_FACTOR:
        return Verdict(
            "rough", "It comes near the real waits, but misses a goal or loses to a baseline.", reasons, withheld
        )
    return Verdict("poor", "Do not rely on its waits.", reasons, withheld)


def _scored_days(result: Validation) -> int:
    """From the first to the last day on which a scored job really ended."""
    days = result.daily_completions
    active = days.loc[days["real"] > 0, "day"]
    return int((active.max() - active.min()).days) + 1


def _queued(result: Validation) -> float:
    waits = result.wait_distribution
    started_soon = waits.loc[waits["wait_s"] >= LONG_WAIT_S, "real"]
    return float(result.scored_jobs * (1 - started_soon.min())) if len(started_soon) else 0


def _errors(score: Score) -> tuple[float, float, float]:
    """In the mean wait, the curve of waits and the daily completions."""
    return abs((score.mean_wait_ratio or 0) - 1), score.wait_ks or 0, 1 - score.daily_accuracy
