"""The sites side by side."""

from dataclasses import replace

from gridharvest.analysis.characterization.tables import SITE_COLUMNS
from gridharvest.analysis.performance.speeds import Speeds, perf
from gridharvest.analysis.report.html.blocks import Block, Section, Table, Text
from gridharvest.analysis.report.sections.speeds import comparable_groups, not_compared, range_findings, speed_blocks
from gridharvest.analysis.report.subject import UNNAMED_SITE, Subject

# The time to compare sites grows with the cube of their kinds of hardware: each CPU model at each site.
_MOST_KINDS = 1000


def section(subject: Subject) -> Section:
    if len(subject.sites) < 2:
        why = "The selection holds one site, so there is none to compare it with."
        if subject.sites == [""]:
            why = "The records name no site. Give each log's with `gridharvest import --site`."
        return Section.without_data("sites", "Sites", why)
    speeds = _speeds(subject)
    table = subject.usage.by_site.fillna({"site": UNNAMED_SITE})
    hours = subject.books.table.fillna({"site": UNNAMED_SITE}).groupby("site")["core_hours"].sum(min_count=1)
    table = table.assign(core_hours=table["site"].map(hours))
    caption = "Failed is of the jobs whose outcome is known. A dash is unknown."
    if table["capacity_basis"].astype("str").str.startswith("assumed").any():
        caption += " Assumed cores are the most seen in use at once, which overstates utilization."
    blocks: list[Block] = [Table("Site comparison", table, SITE_COLUMNS, caption)]
    blocks += speed_blocks(subject, speeds) if comparable_groups(speeds) else [Text(not_compared(speeds), quiet=True)]
    return Section("sites", "Sites", blocks, range_findings(subject, speeds))


def _speeds(subject: Subject) -> Speeds:
    """Return the speeds by site; of only the largest, if there are very many."""
    fit = subject.fit
    units = subject.fit.sample.units
    kinds = units.drop_duplicates(["site", "cpu_model"])["site"].value_counts().reindex(subject.sites).dropna()
    largest = kinds.index[: max((kinds.cumsum() <= _MOST_KINDS).sum(), 2)]
    if len(largest) == len(kinds):
        return perf(subject.connection, subject.selection, "site", fit=fit)
    sample = replace(fit.sample, units=units.assign(site=units["site"].where(units["site"].isin(largest))))
    speeds = perf(subject.connection, subject.selection, "site", fit=replace(fit, sample=sample))
    note = f"Only the {len(largest):,} largest of {len(kinds):,} sites are compared; `--site` chooses others."
    return replace(speeds, left_out=speeds.left_out.replace({"no site": "at other sites"}), notes=[note, *speeds.notes])
