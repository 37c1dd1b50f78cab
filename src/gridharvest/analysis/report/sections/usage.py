"""The characterization of each of the largest sites, and of all as one if they ran together."""

import pandas as pd

from gridharvest.analysis.characterization.breakdowns import WEEKDAYS, rates
from gridharvest.analysis.characterization.characterize import Characterization, summarize
from gridharvest.analysis.characterization.figures import Figures, as_figures
from gridharvest.analysis.characterization.sentences import sentences
from gridharvest.analysis.characterization.tables import shown_tables
from gridharvest.analysis.characterization.tallies import Tallies
from gridharvest.analysis.presenting.readable import Columns, counted, duration, minute, period, short, text
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Bullets, Chart, Choice, Finding, Section, Table, Text
from gridharvest.analysis.report.subject import LONGEST_SITE, UNNAMED_SITE, Subject

_MOST_SITES = 12
_MOST_IN_FINDINGS = 4
# Among this many sites, a menu holds mere examples, and each one costs time.
_VERY_MANY_SITES = 100
_EXAMPLES = 4
_HEADLINES = ("utilization", "failures", "waits")
_OF_A_LONE_SITE = ("size", "arrivals", "limits", "users")
_RESOURCES = {"utilization": "Utilization", "utilization_of_gpus": "Of GPUs", "utilization_of_memory": "Of memory"}
_FEWEST_DAYS = 5
_MOST_DAYS = 200
_DOWNTIME: Columns = {
    "site": ("Site", text),
    "start": ("From (UTC)", minute),
    "end": ("To", minute),
    "duration_s": ("Length", duration),
}


def section(subject: Subject) -> Section:
    found = subject.usage
    sites = subject.sites
    options: dict[str, list[Block]] = {}
    if subject.adds_up:
        name = f"All {len(sites):,} sites" if len(sites) > 1 else sites[0] or UNNAMED_SITE
        options[name] = _blocks(subject, subject.tallies, found)
        topics = _HEADLINES + (_OF_A_LONE_SITE if len(sites) == 1 else ())
        said = [sentence for topic, sentence in sentences(found).items() if topic in topics]
        findings = [Finding(sentence, basis=_basis(name, found)) for sentence in said]
    else:
        largest = as_figures(found.by_site.head(_MOST_IN_FINDINGS))
        findings = [_in_brief(site or UNNAMED_SITE, figures) for site, figures in zip(sites, largest, strict=False)]
    most = _MOST_SITES if len(sites) < _VERY_MANY_SITES else _EXAMPLES
    for site in sites[:most] if len(sites) > 1 else []:
        tallies = subject.tallies.of_sites([site])
        options[site or UNNAMED_SITE] = _blocks(subject, tallies, summarize(tallies, found.by_site))
    label = "Site" if len(sites) <= most else f"Site (the {most} largest; --site gives any other)"
    blocks: list[Block] = [Choice(label, options)]
    if not subject.adds_up:
        why = "The records do not show that the sites ran at the same time, so each stands apart."
        blocks.insert(0, Text(why, quiet=True))
    return Section("usage", "Usage", blocks, findings)


def _basis(site: str, found: Figures) -> str:
    return (
        f"{short(site, LONGEST_SITE)}, {period(found.start, found.end)}, counted over all {counted(found.jobs, 'job')}."
    )


def _in_brief(site: str, found: Figures) -> Finding:
    said = [sentence for topic, sentence in sentences(found).items() if topic in _HEADLINES]
    return Finding(f"{short(site, LONGEST_SITE)}: {' '.join(said)}", basis=_basis(site, found))


def _blocks(subject: Subject, tallies: Tallies, found: Characterization) -> list[Block]:
    scope = f"{counted(found.jobs, 'job')}, {period(found.start, found.end)}."
    blocks: list[Block] = [Text(" ".join([scope, *found.notes]), quiet=True), Bullets(list(sentences(found).values()))]
    blocks += [*_over_time(found), *_over_the_week(tallies, found), *_distributions(found)]
    for name, (title, columns) in shown_tables(found).items():
        if len(table := getattr(found, name)) > 1:
            blocks.append(Table(title, subject.disguised(table), columns, wide=False))
    if len(found.downtime):
        longest = found.downtime.nlargest(500, "duration_s")
        caption = "Spans of two hours or more in which nothing ran, whether the site was down or idle."
        shown = {name: column for name, column in _DOWNTIME.items() if name != "site" or len(found.sites) > 1}
        blocks.append(Table("Longest downtime", longest, shown, caption, wide=False, most_rows=50))
    return blocks


def _over_time(found: Characterization) -> list[Chart]:
    if found.utilization is None or found.start is None or len(found.by_day) < _FEWEST_DAYS:
        return []
    days = found.by_day.set_index(pd.to_datetime(found.by_day["day"]))[list(_RESOURCES)].astype(float)
    weekly = len(days) > _MOST_DAYS
    days = days.resample("W").mean() if weekly else days
    title = f"Utilization by {'week' if weekly else 'day'}"
    series = {name: (days.index, days[column]) for column, name in _RESOURCES.items() if days[column].notna().any()}
    return [charts.lines(title, series, {"type": "date"}, charts.axis(share=True), wide=True, height=220)]


def _over_the_week(tallies: Tallies, found: Characterization) -> list[Chart]:
    if not found.has_weekly_pattern:
        return []
    clock = f"Hour ({found.timezone or 'local time'}{', assumed' if found.timezone_assumed else ''})"
    hourly = rates(tallies.week.assign(weekend=tallies.week["weekday"] >= 5), ["weekend", "hour"])
    parts = {"Weekdays": hourly[~hourly["weekend"]], "Weekend": hourly[hourly["weekend"]], "All days": found.by_hour}
    drawn = [
        charts.lines(
            "Arrivals by hour",
            {name: (part["hour"], part["jobs_per_hour"]) for name, part in parts.items()},
            charts.axis(clock, dtick=3),
            charts.axis("Jobs an hour", hoverformat=",.3~r"),
        )
    ]
    if found.utilization is not None:
        week = found.by_weekday_and_hour
        grid = week.pivot_table("utilization", "weekday", "hour").reindex(index=WEEKDAYS, columns=range(24))
        drawn.append(charts.heatmap("Utilization by weekday and hour", WEEKDAYS, range(24), grid.to_numpy(), clock))
    return drawn


def _distributions(found: Characterization) -> list[Chart]:
    sizes = found.by_size
    drawn = []
    of_jobs = charts.axis("Share of jobs", share=True)
    if len(sizes) > 1:
        series = {"Jobs": sizes["job_share"], "Core time": sizes["core_time_share"]}
        drawn.append(charts.bars("Jobs and core time by size", sizes["size"], series, "Cores", charts.axis(share=True)))
        means = {"Run time": sizes["mean_wall_s"] / 3600, "Wait": sizes["mean_wait_s"] / 3600}
        if means := {name: hours for name, hours in means.items() if hours.notna().any()}:
            title = f"Mean {' and '.join(means).lower()} by size"
            drawn.append(charts.bars(title, sizes["size"], means, "Cores", charts.axis("Hours", hoverformat=".3~r")))
    if len(runs := found.by_run_time):
        series = {"Jobs": runs["job_share"], "Core time": runs["core_time_share"]}
        drawn.append(charts.bars("How long jobs ran", runs["run_time"], series, "Run time", charts.axis(share=True)))
    if len(waits := found.by_wait):
        drawn.append(charts.bars("How long jobs waited", waits["wait"], {"Jobs": waits["job_share"]}, "Wait", of_jobs))
    if len(limits := found.by_limit_use):
        title = "Accuracy of time limits"
        across = "Share of the limit used"
        drawn.append(charts.bars(title, limits["limit_use"], {"Jobs": limits["job_share"]}, across, of_jobs))
    return drawn
