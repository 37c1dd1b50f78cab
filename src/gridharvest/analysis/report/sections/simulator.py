"""How well the calibrated simulator reproduces each site's real waits."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import pandas as pd

from gridharvest.analysis.presenting.readable import (
    Columns,
    counted,
    duration,
    number,
    percent,
    period,
    ratio,
    short,
    text,
    wrapped,
)
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Bullets, Choice, Finding, Section, Table, Text
from gridharvest.analysis.report.subject import LONGEST_SITE, UNNAMED_SITE, Subject
from gridharvest.common.errors import AnalysisError, SimulationError

if TYPE_CHECKING:
    from gridharvest.analysis.calibration.causes.shares import Causes
    from gridharvest.analysis.calibration.validate import Validation

_FEWEST_WAITS = 300
# Fitting a site takes many simulations, so by default only this much is checked.
_USUAL_SITES = 3
_USUAL_JOBS = 50_000
_MOST_SITES = 12
_RUNS = {"real": "Real", "model": "Calibrated", "easy": "Plain EASY", "no_queue": "No queue"}
_SCORES: Columns = {
    "model": ("Model", text),
    "wait_ks": ("Largest gap in waits", percent),
    "mean_wait_s": ("Mean wait", duration),
    "mean_wait_ratio": ("Simulated / real", ratio),
    "daily_accuracy": ("Daily completions right", percent),
    "weekly_accuracy": ("Weekly completions right", percent),
}
_QUEUES: Columns = {
    "queue": ("Queue", text),
    "grade": ("Grade", text),
    "jobs": ("Jobs", number),
    "real_mean_wait_s": ("Real mean wait", duration),
    "mean_wait_s": ("Simulated", duration),
    "reason": ("Why no better", wrapped),
}
_CAUSES: Columns = {"cause": ("Cause", wrapped), "share": ("Share of the waiting", percent)}


def section(subject: Subject) -> Section:
    title = "Simulator check"
    sums = subject.tallies.mix.groupby("site")[["jobs", "waited", "wait_s"]].sum().loc[subject.sites]
    dated = sums.index.isin(subject.tallies.sites["site"])
    sizes = sums["jobs"][(sums["waited"] >= _FEWEST_WAITS) & (sums["wait_s"] > 0) & dated]
    if sizes.empty:
        why = f"The simulator is checked against real waits, and no site has {_FEWEST_WAITS} dated jobs with a wait."
        return Section.without_data("simulator", title, why)
    chosen = _chosen(sizes, subject.validate)
    left = len(sizes) - len(chosen)
    skipped = "`gridharvest validate --site SITE` checks one, and `report --validate` the largest twelve."
    if len(sizes) > 1:
        skipped = (
            f"To keep the report quick, {left:,} of the {len(sizes):,} sites with waits are not checked. {skipped}"
        )
    if not chosen:
        opening = "Checking a site this large takes a while. " if len(sizes) == 1 and subject.validate is None else ""
        return Section.without_data("simulator", title, opening + skipped)

    # Numba is slow to import.
    from gridharvest.analysis.calibration.validate import validate

    options: dict[str, list[Block]] = {}
    findings = []
    for site in chosen:
        name = site or UNNAMED_SITE
        try:
            result = validate(subject.connection, replace(subject.selection, site=site))
        except (AnalysisError, SimulationError) as error:
            # The reason may quote a job's id or a queue, which can name a user.
            why = "`gridharvest validate` says why" if subject.pseudonymize else str(error)
            options[name] = [Text(f"This site cannot be checked: {why}.", quiet=True)]
            continue
        result = _disguised(result, subject)
        options[name] = _blocks(result, nameless=subject.pseudonymize)
        if result.verdict.is_judged:
            findings.append(_finding(short(name, LONGEST_SITE), result, site not in subject.undated_sites))
    words = (
        "The simulator takes a site's own rules where they are known, and is otherwise fitted to the first two thirds "
        "of its jobs. It is scored on the jobs that it was not fitted to, beside two baselines: plain EASY is first "
        "come, first served with backfilling on the same nodes, and with no queue every job starts as soon as it is "
        "eligible."
    )
    blocks: list[Block] = [Text(f"{words} {skipped}" if left else words, quiet=True), Choice("Site", options)]
    return Section("simulator", title, blocks, findings)


def _disguised(result: "Validation", subject: Subject) -> "Validation":
    """Return the result with its queues' names disguised as workloads are, since a queue may be named after a user."""
    names = subject.disguised(result.queues[["queue"]].set_axis(["workload"], axis=1))["workload"]
    return replace(result, verdict=replace(result.verdict, queues=result.queues.assign(queue=names)))


def _finding(site: str, result: "Validation", has_dates: bool) -> Finding:
    completions = result.daily_completions
    days = completions.loc[(completions["real"] > 0) & has_dates, "day"]
    grade = result.verdict.grade
    sentences = [f"The calibrated simulator of {site} is {grade}.", str(result.verdict)]
    basis = f"{site}, {period(days.min(), days.max())}, {counted(result.scored_jobs, 'job')} it had not seen."
    return Finding(" ".join(sentences), basis=basis)


def _chosen(sizes: "pd.Series[int]", validate: bool | None) -> list[str]:
    """Return the sites to check, given the number of jobs at each and the `validate` of `report`."""
    if validate is not None:
        return list(sizes.index[:_MOST_SITES]) if validate else []
    small = sizes[sizes <= _USUAL_JOBS]
    return list(small.index[small.cumsum() <= _USUAL_JOBS][:_USUAL_SITES])


def _blocks(result: "Validation", *, nameless: bool) -> list[Block]:
    from gridharvest.analysis.calibration.goals import goals_in_words, withheld

    waits = result.wait_distribution
    days = result.daily_completions
    verdict = result.verdict
    blocks: list[Block] = [Text(f"Verdict: {verdict.grade}. {verdict}"), Bullets(goals_in_words(result))]
    if len(result.queues):
        queues = result.queues.drop(columns=["waiting", *withheld(result)])
        blocks.append(Table("Queues", queues, _QUEUES, "A queue is graded on its waits beyond the jobs' own delays."))
    if result.causes:
        blocks += _causes(result.causes, nameless=nameless)
    if len(waits):
        blocks.append(
            charts.lines(
                "Jobs that started within a given wait",
                {name: (waits["wait_s"] / 3600, waits[run]) for run, name in _RUNS.items()},
                charts.axis("Wait (h)", log=True, hoverformat=".2~r"),
                charts.axis(share=True),
            )
        )
    if len(days) > 1:
        series = {_RUNS[run]: (days["day"], days[run]) for run in ("real", "model")}
        blocks.append(charts.lines("Jobs completed each day", series, {"type": "date"}, charts.axis("Jobs")))
    scores = pd.DataFrame([{"model": _RUNS[run], **asdict(getattr(result, run))} for run in list(_RUNS)[1:]])
    scores = scores.drop(columns=withheld(result))
    caption = f"Scored on {result.scored_jobs:,} jobs, whose real mean wait was {duration(result.real_mean_wait_s)}."
    caption += " The gap is between the simulated and real curves of waits, from 5 minutes up."
    if withheld(result):
        caption += " Daily completions are scored from five days on, and weekly ones from four weeks."
    return [*blocks, Table("Scores", scores, {name: _SCORES[name] for name in _SCORES if name in scores}, caption)]


def _causes(causes: "Causes", *, nameless: bool) -> list[Block]:
    from gridharvest.analysis.calibration.causes.shares import causes_by_name, waiting_in_words

    shares = causes.document(nameless=nameless)
    rows = pd.DataFrame(causes_by_name(shares).items(), columns=["cause", "share"])
    caption = "Of all selected jobs, going by what really ran at the moments that were looked at."
    return [Text(waiting_in_words(shares)), Table("Why jobs waited", rows, _CAUSES, caption)]
