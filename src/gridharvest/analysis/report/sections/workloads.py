"""What each workload needs."""

from dataclasses import replace
from typing import Any

import pandas as pd

from gridharvest.analysis.characterization.breakdowns import by_name
from gridharvest.analysis.jobs.outcomes import OUTCOME_KNOWN
from gridharvest.analysis.presenting.readable import counted, data_size, duration, listed, percent, short
from gridharvest.analysis.profiles.profile import profile
from gridharvest.analysis.profiles.requests import KILL_RATE, MEMORY, TIME
from gridharvest.analysis.profiles.tables import ADVICE, TABLES
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Chart, Choice, Finding, Section, Table, Text
from gridharvest.analysis.report.subject import UNNAMED_SITE, Subject

_LISTED = 100
_DRAWN = 10
_MOST_SITES = 8
_SPREADS = {
    "wall_s": ("Wall time", "Wall time (h)", 3600, duration),
    "memory_bytes": ("Peak RAM", "GiB", 2**30, data_size),
}
_FEWEST_JOBS = 30
_REQUESTS = (("time_limit_s_p50", TIME, duration), ("requested_memory_bytes_p50", MEMORY, data_size))
_ADVICE_CAPTION = (
    f"An advised request is expected to kill at most {percent(KILL_RATE)} of jobs; the share follows it. It covers "
    "the rare long jobs and those that timed out, so it can be far above the 95% run, which is of jobs that succeeded."
)


def section(subject: Subject) -> Section:
    apart = _sites_whose_numbers_clash(subject)
    parts = {site or UNNAMED_SITE: replace(subject.selection, site=site) for site in apart[:_MOST_SITES]}
    if len(apart) < len(subject.sites):
        left_out = [*subject.selection.names("not_site"), *apart]
        parts["Other sites" if apart else ""] = replace(subject.selection, not_site=left_out)
    options: dict[str, list[Block]] = {}
    findings: dict[str, Finding] = {}
    for name, selection in parts.items():
        options[name], found = _profiles(replace(subject, selection=selection))
        findings = found | findings
    blocks: list[Block] = [Choice("Site", options)]
    if apart:
        words = "Each of these sites numbers its own workloads, so they are profiled apart; `--site` gives any other."
        blocks.insert(0, Text(words, quiet=True))
    return Section("workloads", "Workloads", blocks, list(findings.values()))


def _sites_whose_numbers_clash(subject: Subject) -> list[str]:
    """Return the sites that use the same numbers for their applications: 3 in one log is not 3 in another."""
    named = by_name(subject.tallies.applications, "workload", [])
    clashing = set(named.loc[named.duplicated("workload", keep=False), "site"])
    return [site for site in subject.sites if site in clashing]


def _profiles(subject: Subject) -> tuple[list[Block], dict[str, Finding]]:
    profiles = profile(subject.connection, subject.selection, top=_LISTED)
    table = subject.disguised(profiles.table).astype({"workload": "str"})
    largest = table.assign(label=profiles.table["workload"])
    findings = _findings(subject, largest[table["workload"].notna() & (table["jobs"] >= _FEWEST_JOBS)].head(_DRAWN))
    if table["workload"].isna().all():  # No one request suits a whole site's jobs.
        table = table.assign(**dict.fromkeys(list(TABLES[ADVICE])[1:], None))
    table = table.fillna({"workload": "All jobs"})
    notes = list(profiles.notes)
    if profiles.workloads > len(table):
        notes.insert(0, f"These are the {len(table)} largest of {profiles.workloads:,} workloads, by core time.")
    blocks: list[Block] = [Text(" ".join(notes), quiet=True)] if notes else []
    blocks += [chart for measure in _SPREADS if (chart := _spread(table, measure))]
    references = [short(name) for name in table["reference"].dropna().unique()]
    scaled = f" On reference: the median run, scaled to the speed of {listed(references)}." if references else ""
    captions = [f"Failed is of the jobs whose outcome is known; runs and RAM are of those that succeeded.{scaled}", ""]
    for (title, columns), caption in zip(TABLES.items(), [*captions, _ADVICE_CAPTION], strict=True):
        # A count of timeouts alone is no advice.
        if table[[name for name in columns if name not in ("workload", "timed_out")]].notna().any(axis=None):
            # The first download has every figure of the profile.
            blocks.append(Table(title, table if "jobs" in columns else table[list(columns)], columns, caption))
    return blocks, findings


def _spread(table: pd.DataFrame, measure: str) -> Chart | None:
    title, unit, size, spell = _SPREADS[measure]
    rows = table[(table[f"{measure}_p50"] > 0) & (table["jobs"] > 1)].head(_DRAWN)
    if len(rows) < 2:
        return None
    low, centre, high = (rows[f"{measure}_{point}"] / size for point in ("p05", "p50", "p95"))
    return charts.intervals(
        title,
        pd.concat([rows["workload"], centre, low, high], axis=1),
        charts.axis(unit, log=high.max() > 100 * centre.min()),
        spell=lambda amount: spell(amount * size),
        caption="Of the jobs that succeeded: the median, with whiskers from the 5th to the 95th percentile.",
    )


def _findings(subject: Subject, largest: pd.DataFrame) -> dict[str, Finding]:
    """Return at most one finding of each kind, on the largest workload that it holds for.

    `label` is a workload's name in the store.
    """
    found: dict[str, Finding] = {}
    for row in largest.to_dict("records"):
        for kind, describe in (("failures", _failures), ("efficiency", _efficiency), ("requests", _requests)):
            if kind not in found and (said := describe(subject, row)):
                sentence = f"Workload {short(row['workload'])} {said}."
                found[kind] = Finding(sentence, kind == "failures", subject.basis(workload=[row["label"]]))
    return found


def _failures(subject: Subject, row: dict[Any, Any]) -> str | None:
    if not row["failure_rate"] > 0.2:
        return None
    query = f"SELECT count(*) FROM {subject.selection.jobs} WHERE workload = ? AND {OUTCOME_KNOWN}"
    ((judged,),) = subject.connection.execute(query, [row["label"]]).fetchall()
    if judged < _FEWEST_JOBS:
        return None
    return f"failed in {percent(row['failure_rate'])} of the {counted(judged, 'job')} whose outcome is known"


def _efficiency(subject: Subject, row: dict[Any, Any]) -> str | None:
    if not row["cpu_efficiency"] < 0.5:
        return None
    return (
        f"keeps its cores busy only {percent(row['cpu_efficiency'])} of the time; nine jobs in ten are between "
        f"{percent(row['cpu_efficiency_p05'])} and {percent(row['cpu_efficiency_p95'])}"
    )


def _requests(subject: Subject, row: dict[Any, Any]) -> str | None:
    excess = [
        f"{spell(row[asked])}, where {spell(row[resource.request])} would do and kill an expected "
        f"{percent(row[resource.kill_rate])} of its jobs"
        for asked, resource, spell in _REQUESTS
        if row[asked] > 2 * row[resource.request]
    ]
    return f"asks for {'; and for '.join(excess)}" if excess else None
