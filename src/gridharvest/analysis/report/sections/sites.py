"""The sites side by side."""


from gridharvest.analysis.characterization.tables import SITE_COLUMNS
from gridharvest.analysis.performance.speeds import perf
from gridharvest.analysis.report.html.blocks import Block, Section, Table, Text
from gridharvest.analysis.report.sections.speeds import comparable_groups, not_compared, range_findings, speed_blocks
from gridharvest.analysis.report.subject import UNNAMED_SITE, Subject


def section(subject: Subject) -> Section:
    if len(subject.sites) < 2:
        why = "The selection holds one site, so there is none to compare it with."
        if subject.sites == [""]:
            why = "The records name no site. Give each log's with `gridharvest import --site`."
        return Section.without_data("sites", "Sites", why)
    speeds = perf(subject.connection, subject.selection, "site", fit=subject.fit)
    table = subject.usage.by_site.fillna({"site": UNNAMED_SITE})
    caption = "Failed is of the jobs whose outcome is known. A dash is unknown."
    if table["capacity_basis"].astype("str").str.startswith("assumed").any():
        caption += " Assumed cores are the most seen in use at once, which overstates utilization."
    blocks: list[Block] = [Table("Site comparison", table, SITE_COLUMNS, caption)]
    blocks += speed_blocks(subject, speeds) if comparable_groups(speeds) else [Text(not_compared(speeds), quiet=True)]
    return Section("sites", "Sites", blocks, range_findings(subject, speeds))
