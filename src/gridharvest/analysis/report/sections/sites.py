"""The sites side by side."""

import pandas as pd

from gridharvest.analysis.characterization.breakdowns import quotient, rates, shares
from gridharvest.analysis.presenting.readable import Columns, duration, number, percent, ratio, text
from gridharvest.analysis.report.html.blocks import Block, Section, Table, Text
from gridharvest.analysis.report.sections.speeds import (
    comparable_groups,
    explanation,
    not_compared,
    range_findings,
    rankings,
)
from gridharvest.analysis.report.subject import UNNAMED_SITE, Subject

_COLUMNS: Columns = {
    "site": ("Site", text),
    "jobs": ("Jobs", number),
    "core_hours": ("Core-hours", number),
    "cores": ("Cores", number),
    "utilization": ("Utilization", percent),
    "failure_rate": ("Failed", percent),
    "mean_wait_s": ("Mean wait", duration),
    "speed": ("Speed", ratio),
    "reference": ("Against", text),
}


def section(subject: Subject) -> Section:
    if len(subject.sites) < 2:
        why = "The selection holds one site, so there is none to compare it with."
        if subject.sites == [""]:
            why = "The records name no site. Give each log's with `gridharvest import --site`."
        return Section.without_data("sites", "Sites", why)
    tallies, speeds = subject.tallies, subject.site_speeds
    groups = comparable_groups(speeds)
    outcomes = tallies.mix.groupby("site")[["failed", "judged"]].sum()
    table = shares(tallies.mix, "site").set_index("site").loc[subject.sites]
    table["failure_rate"] = quotient(outcomes["failed"], outcomes["judged"])
    table = table.join(tallies.sites.set_index("site")[["cores", "capacity_basis"]])
    table["utilization"] = rates(tallies.week.assign(place=tallies.week["site"]), ["place"]).set_index("place")[
        "utilization"
    ]
    measured = pd.concat(groups) if groups else speeds.table.iloc[:0]
    table = table.join(measured.set_index("site")[["speed", "low", "high", "reference"]])
    table = table.rename(index={"": UNNAMED_SITE}).reset_index()
    assumed = table["capacity_basis"].astype("str").str.startswith("assumed").any()
    caption = "Where a site states no size, its cores are the most seen in use at once (assumed)." if assumed else ""
    columns = {name: column for name, column in _COLUMNS.items() if name != "reference" or len(groups) > 1}
    blocks: list[Block] = [Table("Site comparison", table, columns, caption)]
    blocks += [explanation(speeds), *rankings(speeds)] if groups else [Text(not_compared(speeds), quiet=True)]
    return Section("sites", "Sites", blocks, range_findings(subject, speeds))
