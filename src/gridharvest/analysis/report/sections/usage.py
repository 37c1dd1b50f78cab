"""The characterization, for all sites and for each of the largest."""

import pandas as pd

from gridharvest.analysis.characterization.breakdowns import WEEKDAYS
from gridharvest.analysis.characterization.characterize import Characterization, summarize
from gridharvest.analysis.characterization.sentences import scope, sentences
from gridharvest.analysis.characterization.tables import shown_tables
from gridharvest.analysis.presenting.readable import Columns, duration, minute, text
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Bullets, Chart, Choice, Finding, Section, Table, Text
from gridharvest.analysis.report.subject import UNNAMED_SITE, Subject

_MOST_SITES = 12
_HEADLINES = ("utilization", "failures", "waits", "users")
_MOST_DAYS = 200
_DOWNTIME: Columns = {
    "site": ("Site", text),
    "start": ("From (UTC)", minute),
    "end": ("To", minute),
    "duration_s": ("Length", duration),
}


def section(subject: Subject) -> Section:
    several = len(subject.sites) > 1
    apart = subject.usage.together is False
    options = {} if apart else {"All sites together" if several else "": _blocks(subject, subject.usage)}
    for site in subject.sites[:_MOST_SITES] if several else []:
        options[site or UNNAMED_SITE] = _blocks(subject, summarize(subject.tallies.of_sites([site])))
    label = "Site" if len(subject.sites) <= _MOST_SITES else f"Site (the {_MOST_SITES} largest; --site gives any other)"
    name, largest = next(iter(subject.usage.each_site().items()))
    said = sentences(largest if apart else subject.usage)
    where = f"{name or UNNAMED_SITE} ({scope(largest)}): " if apart else ""
    findings = [Finding(where + sentence) for topic, sentence in said.items() if topic in _HEADLINES or not several]
    return Section("usage", "Usage", [Choice(label, dict(options))], findings)


def _blocks(subject: Subject, found: Characterization) -> list[Block]:
    # A lone site's sentences are all among the findings.
    blocks: list[Block] = [Bullets(list(sentences(found).values()))] if len(subject.sites) > 1 else []
    if found.notes:
        blocks.append(Text(" ".join(found.notes), quiet=True))
    blocks += [*_over_time(found), *_distributions(found)]
    for name, (title, columns) in shown_tables(found).items():
        if len(table := getattr(found, name)) > 1:
            blocks.append(Table(title, subject.disguised(table), columns, wide=False))
    if len(found.downtime):
        longest = found.downtime.nlargest(500, "duration_s")
        caption = "Spans of two hours or more in which nothing ran, whether the site was down or idle."
        shown = {name: column for name, column in _DOWNTIME.items() if name != "site" or len(found.sites) > 1}
        blocks.append(Table("Longest downtime", longest, shown, caption, wide=False, most_rows=50))
    return blocks or [Text("The records say nothing more of how the site is used.", quiet=True)]


def _over_time(found: Characterization) -> list[Chart]:
    if not found.has_weekly_pattern:
        return []
    clock = f"Hour ({found.timezone or 'local time'})"
    week = found.by_weekday_and_hour
    weekend = week["weekday"].isin(WEEKDAYS[5:])
    hourly = {
        name: part.groupby("hour")["jobs_per_hour"].mean()
        for name, part in (("Weekdays", week[~weekend]), ("Weekend", week[weekend]))
        if len(part)
    }
    drawn = [
        charts.lines(
            "Arrivals by hour",
            {name: (rate.index, rate) for name, rate in hourly.items()},
            charts.axis(clock, dtick=3),
            charts.axis("Jobs an hour", hoverformat=",.3~r"),
        )
    ]
    if found.utilization is not None:
        grid = week.pivot_table("utilization", "weekday", "hour").reindex(index=WEEKDAYS, columns=range(24))
        drawn.append(charts.heatmap("Utilization by weekday and hour", WEEKDAYS, range(24), grid.to_numpy(), clock))
        days = found.by_day.set_index(pd.to_datetime(found.by_day["day"]))["utilization"]
        weekly = len(days) > _MOST_DAYS
        days = days.resample("W").mean() if weekly else days
        if len(days) > 4:
            title, series = f"Utilization by {'week' if weekly else 'day'}", {"Utilization": (days.index, days)}
            drawn.insert(
                0, charts.lines(title, series, {"type": "date"}, charts.axis(share=True), wide=True, height=220)
            )
    return drawn


def _distributions(found: Characterization) -> list[Chart]:
    sizes, drawn = found.by_size, []
    of_jobs = charts.axis("Share of jobs", share=True)
    if len(sizes) > 1:
        series = {"Jobs": sizes["job_share"], "Core time": sizes["core_time_share"]}
        drawn.append(charts.bars("Jobs and core time by size", sizes["size"], series, "Cores", charts.axis(share=True)))
        means = {"Run time": sizes["mean_wall_s"] / 3600, "Wait": sizes["mean_wait_s"] / 3600}
        if means := {name: hours for name, hours in means.items() if hours.notna().any()}:
            title = f"Mean {' and '.join(means).lower()} by size"
            drawn.append(charts.bars(title, sizes["size"], means, "Cores", charts.axis("Hours", hoverformat=".3~r")))
    if len(waits := found.by_wait):
        drawn.append(charts.bars("How long jobs waited", waits["wait"], {"Jobs": waits["job_share"]}, "Wait", of_jobs))
    if len(limits := found.by_limit_use):
        title, across = "Accuracy of time limits", "Share of the limit used"
        drawn.append(charts.bars(title, limits["limit_use"], {"Jobs": limits["job_share"]}, across, of_jobs))
    return drawn
