"""How well the calibrated simulator reproduces each site's real waits."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import pandas as pd

from gridharvest.analysis.presenting.readable import Columns, counted, duration, percent, period, ratio, short, text
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Bullets, Choice, Finding, Section, Table, Text
from gridharvest.analysis.report.subject import LONGEST_SITE, UNNAMED_SITE, Subject
from gridharvest.common.errors import AnalysisError, SimulationError

if TYPE_CHECKING:
    from gridharvest.analysis.calibration.validate import Validation
    from gridharvest.analysis.calibration.verdict import Verdict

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
    from gridharvest.analysis.calibration.verdict import verdict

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
        judged = verdict(result)
        options[name] = _blocks(result, judged)
        if judged.reasons:
            findings.append(_finding(short(name, LONGEST_SITE), result, judged, site not in subject.undated_sites))
    words = (
        "The simulator takes a site's own rules where they are known, and is otherwise fitted to the first two thirds "
        "of its jobs. It is scored on the last third, and is worth its rules only if it beats two baselines: plain "
        "EASY is first come, first served with backfilling on the same nodes, and with no queue every job starts as "
        "soon as it is eligible."
    )
    blocks: list[Block] = [Text(f"{words} {skipped}" if left else words, quiet=True), Choice("Site", options)]
    return Section("simulator", title, blocks, findings)


def _finding(site: str, result: "Validation", judged: "Verdict", has_dates: bool) -> Finding:
    completions = result.daily_completions
    days = completions.loc[(completions["real"] > 0) & has_dates, "day"]
    sentence = f"The calibrated simulator of {site} is {judged.grade}. {judged.advice}"
    basis = f"{site}, {period(days.min(), days.max())}, {counted(result.scored_jobs, 'job')} it had not seen."
    return Finding(" ".join([sentence, *judged.reasons]), basis=basis)


def _chosen(sizes: "pd.Series[int]", validate: bool | None) -> list[str]:
    """Return the sites to check, given the number of jobs at each and the `validate` of `report`."""
    if validate is not None:
        return list(sizes.index[:_MOST_SITES]) if validate else []
    small = sizes[sizes <= _USUAL_JOBS]
    return list(small.index[small.cumsum() <= _USUAL_JOBS][:_USUAL_SITES])


def _blocks(result: "Validation", judged: "Verdict") -> list[Block]:
    waits = result.wait_distribution
    days = result.daily_completions
    blocks: list[Block] = [Text(f"Verdict: {judged.grade}. {judged.advice}"), Bullets(judged.reasons)]
    if len(waits):
        blocks.append(
            charts.lines(
                "Jobs that started within a given wait",
                {name: (waits["wait_s"] / 3600, waits[run]) for run, name in _RUNS.items()},
                charts.axis("Wait (h)", log=True, hoverformat=".2~r"),
                charts.axis(share=True),
            )
        )
    series = {_RUNS[run]: (days["day"], days[run]) for run in ("real", "model")}
    blocks.append(charts.lines("Jobs completed each day", series, {"type": "date"}, charts.axis("Jobs")))
    scores = pd.DataFrame([{"model": _RUNS[run], **asdict(getattr(result, run))} for run in list(_RUNS)[1:]])
    scores = scores.drop(columns=judged.withheld)
    caption = f"Scored on {result.scored_jobs:,} jobs, whose real mean wait was {duration(result.real_mean_wait_s)}."
    caption += " The gap is between the simulated and real curves of waits, from 5 minutes up."
    if judged.withheld:
        caption += " Daily completions are scored from five days on, and weekly ones from four weeks."
    return [*blocks, Table("Scores", scores, {name: _SCORES[name] for name in _SCORES if name in scores}, caption)]
