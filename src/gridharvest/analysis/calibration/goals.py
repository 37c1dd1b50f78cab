"""Say in words how a validated model did against fixed goals and against its baselines."""

from collections.abc import Callable
from dataclasses import dataclass

from gridharvest.analysis.calibration.scoring import Score
from gridharvest.analysis.calibration.validate import Validation
from gridharvest.analysis.presenting.readable import counted, duration, listed, percent

_FEWEST_DAYS = {"daily_accuracy": 5, "weekly_accuracy": 28}
_GOOD_GAP = 0.05
_GOOD_MEAN_ERROR = 0.25
_GOOD_DAILY = 0.95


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


def withheld(result: Validation) -> list[str]:
    """Return the fields of `Score` for which the scored period is too short."""
    days = _scored_days(result)
    return [name for name, fewest in _FEWEST_DAYS.items() if days < fewest]


def goals_in_words(result: Validation) -> list[str]:
    """Return a sentence for each goal, whether it was met or missed; none where the jobs cannot tell."""
    model = result.model
    if model.wait_ks is None or model.mean_wait_ratio is None or result.verdict.grade == "not judged":
        return []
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
    if "daily_accuracy" in withheld(result):
        # So short a log has no days to compare, and hardly a wait as long as those at which the curves are.
        del goals[1:]
    sentences = [goal.sentence for goal in goals]
    if model.unfit_jobs:
        sentences.append(f"The model cannot run {counted(model.unfit_jobs, 'job')} of those scored.")
    return sentences


def _scored_days(result: Validation) -> int:
    """Count the days from the first to the last on which a scored job really ended."""
    days = result.daily_completions
    active = days.loc[days["real"] > 0, "day"]
    return int((active.max() - active.min()).days) + 1


def _closer_baselines(result: Validation, error_of: Callable[[Score], float]) -> list[str]:
    baselines = {"plain EASY": result.easy, "no queue": result.no_queue}
    return [name for name, score in baselines.items() if error_of(score) < error_of(result.model)]
