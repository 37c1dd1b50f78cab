"""The sections on how the jobs fared: what they wasted, and how long they waited."""

from dataclasses import replace

import pandas as pd

from gridharvest.analysis.presenting.readable import Columns, duration, number, percent, short, text
from gridharvest.analysis.report.html.blocks import Block, Finding, Section, Table, Text, Tiles
from gridharvest.analysis.report.statement.holder import Holder
from gridharvest.analysis.waste.tables import EFFICIENCIES, shown, summary, unit_name
from gridharvest.analysis.waste.waste import Waste, chosen_jobs, waste

_WORKLOADS_LISTED = 20
_JOBS_LISTED = 10
_ADVISED_ON_TOP = 3
_EXPLANATION = (
    "Each percentage is what was used of what was held. Waste is the charge for the cores, memory and GPUs that lay "
    "idle; cores that the job's memory or GPUs needed anyway are not counted. Unused time costs nothing, but a "
    "shorter limit lets a job start sooner."
)


def waste_section(holder: Holder) -> Section:
    jobs = chosen_jobs(holder.connection, holder.selection)
    ((ran, users),) = holder.connection.execute(
        f"SELECT count(*), count(DISTINCT user_name) FROM {jobs} WHERE wall_s > 0"
    ).fetchall()
    if not ran:
        return Section.without_data("waste", "Waste", "No job that was submitted in this period has a run time.")
    by = "user,workload" if users > 1 else "workload"
    workloads = _disguised(holder, waste(holder.connection, holder.selection, by=by, top=_WORKLOADS_LISTED))
    total = workloads.total
    used = {
        f"{heading} used": percent(total[name])
        for name, (heading, _) in EFFICIENCIES.items()
        if total[name] is not None
    }
    if not used:
        return Section.without_data("waste", "Waste", "The records do not show what these jobs used.")
    advice = "Advised memory and time are each expected to be too little for at most 1 in 100 like jobs."
    blocks: list[Block] = [Tiles(used), Text(_EXPLANATION), _table("Workloads", workloads, users, advice)]
    if total["waste"] and ran > 1:
        worst = waste(holder.connection, holder.selection, by="job", top=_JOBS_LISTED, unit=workloads.unit)
        worst = replace(worst, table=worst.table[worst.table["waste"] > 0])
        blocks.append(_table("Jobs", _disguised(holder, worst), users))
    notes = ["These are the jobs that were submitted in the period and ran."] * any(holder.selection.period)
    if notes := notes + workloads.notes:
        blocks.append(Text(" ".join(notes), quiet=True))
    return Section("waste", "Waste", blocks, [Finding(summary(workloads)), *_advice(workloads)])


def _disguised(holder: Holder, found: Waste) -> Waste:
    """Return the result with pseudonyms. A row's own user and workload are also those of its worst jobs."""
    table = found.table.drop(columns=["worst_user", "worst_workload"], errors="ignore")
    return replace(found, table=holder.disguised(table))


def _table(what: str, found: Waste, users: int, caption: str = "") -> Table:
    frame, columns = shown(found)
    if users <= 1:
        columns.pop("user", None)
    of_all = f" These are the worst {len(frame):,} of {found.rows:,}." if found.rows > len(frame) else ""
    caption = f"Charge and waste are in {unit_name(found).removeprefix('in ')}.{of_all} {caption}".strip()
    return Table(f"{what} that wasted most", frame[list(columns)], columns, caption)


def _advice(found: Waste) -> list[Finding]:
    frame, _ = shown(found)
    findings = []
    for row in frame[frame["advice"].notna() & (frame["waste"] > 0)].head(_ADVISED_ON_TOP).to_dict("records"):
        owner = "" if pd.isna(row.get("user")) else f" of {short(row['user'])}"
        wasted = f"{number(row['waste'])} {unit_name(found)}"
        findings.append(
            Finding(f"Workload {short(row['workload'])}{owner} wasted {wasted}. Ask instead for {row['instead']}.")
        )
    return findings


def waits_section(holder: Holder) -> Section:
    figures = ", ".join(
        f"median({name}) AS median_{name}, quantile_cont({name}, 0.95) AS p95_{name}" for name in ("queued_s", "wait_s")
    )
    table = holder.connection.execute(f"""
        SELECT site, queue, count(*) AS jobs, {figures} FROM {chosen_jobs(holder.connection, holder.selection)}
        WHERE coalesce(wait_s, queued_s) IS NOT NULL GROUP BY ALL ORDER BY jobs DESC, site, queue""").df()
    if table.empty:
        return Section.without_data("waits", "Waits", "The records do not show how long these jobs waited.")
    columns: Columns = {"site": ("Site", text)} if table["site"].nunique() > 1 else {}
    columns |= {
        "queue": ("Queue", text),
        "jobs": ("Jobs", number),
        "median_queued_s": ("Median, once eligible", duration),
        "p95_queued_s": ("95% within", duration),
        "median_wait_s": ("Median, from submission", duration),
        "p95_wait_s": ("95% within", duration),
    }
    caption = "A job is eligible once no dependency, hold or begin time of its own keeps it."
    return Section("waits", "Waits", [Table("Waits by queue", holder.disguised(table), columns, caption)])
