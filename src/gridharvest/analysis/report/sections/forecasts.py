"""How the daemon's forecasts of starts turned out."""

from datetime import UTC, datetime

import pandas as pd

from gridharvest.analysis.forecasting.scores import FEWEST_SUBMISSIONS, SCORE_WINDOWS, forecast_scores
from gridharvest.analysis.presenting.readable import (
    Columns,
    counted,
    duration,
    minute,
    number,
    percent,
    period,
    ratio,
    short,
    text,
)
from gridharvest.analysis.report.html.blocks import Finding, Section, Table
from gridharvest.analysis.report.subject import LONGEST_SITE, UNNAMED_SITE, Subject

_TITLE = "Forecasts"
_WINDOW_OF_FINDINGS = "7d"
_MOST_IN_FINDINGS = 4
_POOR_COVERAGE = 0.5
_SCORES: Columns = {
    "site": ("Site", text),
    "window": ("Last", lambda window: counted(SCORE_WINDOWS[window].days, "day")),
    "submissions": ("Submissions", number),
    "still_waiting": ("Jobs still waiting", number),
    "coverage": ("Within the interval", percent),
    "early": ("Early", percent),
    "late": ("Late", percent),
    "median_error_s": ("Median error", duration),
    "log_error": ("Error in log wait", ratio),
    "widening": ("Now widened by", ratio),
}


def section(subject: Subject) -> Section | None:
    if subject.selection.partial_by:
        return None
    now = datetime.now(UTC)
    at = min(subject.selection.period[1] or now, now)
    scores = forecast_scores(subject.connection, subject.selection, at.timestamp()).fillna({"site": UNNAMED_SITE})
    if scores.empty:
        return None
    not_judged = f"fewer than {FEWEST_SUBMISSIONS} submissions"
    if scores["coverage"].isna().all():
        why = f"The daemon's forecasts are not judged: at each site, the intervals of {not_judged} have ended lately."
        return Section.without_data("forecasts", _TITLE, why)
    caption = (
        f"The daemon's forecasts whose 80% intervals ended in the days up to {minute(at)} UTC. A submission is what "
        "one user submitted in one minute, and counts once. A job that still waits is late, and its error is at "
        f"least that counted. A dash is not judged, for {not_judged}."
    )
    recent = scores[scores["window"] == _WINDOW_OF_FINDINGS].dropna(subset="coverage")
    findings = [_finding(score, at) for _, score in recent.nsmallest(_MOST_IN_FINDINGS, "coverage").iterrows()]
    return Section(
        "forecasts", _TITLE, [Table("Forecast starts against real ones", scores, _SCORES, caption)], findings
    )


def _finding(score: pd.Series, at: datetime) -> Finding:
    days = period(at - SCORE_WINDOWS[score["window"]], at)
    return Finding(
        f"Forecasts of starts had a median error of {duration(score['median_error_s'])}, and "
        f"{percent(score['coverage'])} of their 80% intervals held.",
        urgent=score["coverage"] < _POOR_COVERAGE,
        basis=f"{short(score['site'], LONGEST_SITE)}, {days}, {counted(score['jobs'], 'job')} of "
        f"{counted(score['submissions'], 'submission')}.",
    )
