"""How much of each site's cores, memory and GPUs was allocated, down, reserved and idle, and which nodes were down."""

import pandas as pd

from gridharvest.analysis.accounting.notes import notes_on_utilization
from gridharvest.analysis.accounting.site_clocks import SiteClocks
from gridharvest.analysis.accounting.utilization import utilization
from gridharvest.analysis.presenting.readable import (
    Columns,
    counted,
    day,
    duration,
    minute,
    number,
    percent,
    period,
    short,
    text,
)
from gridharvest.analysis.report.html.blocks import Block, Finding, Section, Table, Text
from gridharvest.analysis.report.subject import LONGEST_SITE, UNNAMED_SITE, Subject

_TITLE = "Capacity and outages"
_MOST_IN_FINDINGS = 4
_RESOURCES = {"cores": "Cores", "memory": "Memory (GiB)", "gpus": "GPUs"}
_STATES = ("allocated", "down", "reserved", "idle")
_USE: Columns = {
    "site": ("Site", text),
    "resource": ("Resource", _RESOURCES.__getitem__),
    "first_day": ("From", day),
    "last_day": ("To", day),
    "capacity_hours": ("Hours on offer", number),
    **{f"{state}_share": (state.capitalize(), percent) for state in _STATES},
}
_OUTAGES: Columns = {
    "site": ("Site", text),
    "host": ("Node", text),
    "outages": ("Outages", number),
    "down_s": ("Down or drained", duration),
    "first": ("First began (UTC)", minute),
    "last": ("Last ended", minute),
}


def section(subject: Subject) -> Section | None:
    if subject.selection.partial_by:
        return None
    rows = utilization(subject.connection, subject.selection)
    use = pd.DataFrame(rows)
    outages = _outages(subject)
    if use.empty and outages.empty:
        why = "This needs whole days of records, and the site's nodes and their events from `gridharvest import-rules`."
        return Section.without_data("capacity", _TITLE, why)
    blocks: list[Block] = []
    if len(use):
        shares = {f"{state}_share": use[f"{state}_hours"].astype(float) / use["capacity_hours"] for state in _STATES}
        use = use.assign(**shares).fillna({"site": UNNAMED_SITE})
        notes = notes_on_utilization(subject.connection, rows, subject.selection)
        caption = " ".join(["Down and reserved time that the rules do not list is within the idle time.", *notes])
        blocks.append(Table("Use of cores, memory and GPUs", use, _USE, caption))
    if len(outages):
        caption = "Only the time within the period of the site's jobs is counted."
        blocks.append(Table("Node outages", subject.disguised(outages), _OUTAGES, caption))
    else:
        blocks.append(Text("The store has no node outage in this period. `import-rules` reads them.", quiet=True))
    return Section("capacity", _TITLE, blocks, _on_outages(outages))


def _outages(subject: Subject) -> pd.DataFrame:
    """Return a row for each node that was down or drained within the period, the longest first."""
    selection = subject.selection
    since_s, until_s = map(SiteClocks(subject.connection).seconds, selection.period)
    return subject.connection.execute(f"""
        WITH recorded AS (
            SELECT site, greatest(min(start_s), {since_s}) AS from_s, least(max(end_s), {until_s}) AS to_s
            FROM job_spans WHERE {selection.whole_sites.condition} AND site IN (SELECT site FROM rule_outages)
            GROUP BY site
        ), clipped AS (
            SELECT site, host, greatest(start_s, from_s) AS began_s, least(end_s, to_s) AS ended_s,
                start_s = lag(end_s) OVER (PARTITION BY site, host ORDER BY start_s) AS continues
            FROM withheld_spans JOIN recorded USING (site) WHERE state = 'down' AND began_s < ended_s
        )
        SELECT site, host, count(*) FILTER (continues IS NOT TRUE) AS outages, sum(ended_s - began_s) AS down_s,
            to_timestamp(min(began_s)) AS first, to_timestamp(max(ended_s)) AS last
        FROM clipped GROUP BY ALL ORDER BY down_s DESC, site, host""").df()


def _on_outages(outages: pd.DataFrame) -> list[Finding]:
    return [
        Finding(
            f"Outages took {number(nodes['down_s'].sum() / 3600)} node-hours, on {counted(len(nodes), 'node')}.",
            basis=f"{short(site, LONGEST_SITE)}, {period(nodes['first'].min(), nodes['last'].max())}.",
        )
        for site, nodes in list(outages.groupby("site", sort=False))[:_MOST_IN_FINDINGS]
    ]
