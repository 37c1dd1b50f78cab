"""Which source lacks which field, and how to get it."""

from typing import NamedTuple

import pandas as pd

from gridharvest.analysis.characterization.tallies import CORES_ASSUMED
from gridharvest.analysis.presenting.readable import (
    Columns,
    counted,
    listed,
    minute,
    number,
    percent,
    prose,
    short,
    text,
)
from gridharvest.analysis.report.html.blocks import Block, Finding, Section, Table, Text
from gridharvest.analysis.report.subject import Subject

_PROBE = "Wrap payloads in `gridharvest probe`."
_RICHER = "Harvest the batch system's own accounting, with every field."


class Field(NamedTuple):
    title: str
    needed_for: str
    remedy: str


FIELDS = {
    "started_at": Field("Start time", "Utilization, arrivals", "Export submit, start and end times with the records."),
    "wait_s": Field("Wait", "Waits, simulator check", "Export both submit and start times."),
    "cores": Field("Cores", "Core time, job sizes", _RICHER),
    "cpu_s": Field("CPU time", "CPU efficiency", "Export CPU time (TotalCPU in sacct), or use `gridharvest probe`."),
    "user_name": Field("User", "Concentration by user", _RICHER),
    "workload": Field("Workload", "Profiles, speeds", "Add rules under `workloads` in the configuration."),
    "host": Field("Host", "Slow nodes", "Export the node list (NodeList in sacct), or use `gridharvest probe`."),
    "cpu_model": Field("CPU model", "CPU ranking", "List each host's model with `gridharvest import-hosts`."),
    "db12": Field("DB12", "Benchmark check", "Harvest DIRAC, whose pilots measure it."),
    "time_limit_s": Field("Time limit", "Accuracy of limits", "Export the requested time (Timelimit in sacct)."),
    "max_rss_bytes": Field(
        "Peak RAM", "Memory advice", "Export job steps (MaxRSS in sacct), or use `gridharvest probe`."
    ),
    "net_rx_bytes": Field("Network", "Network load", _PROBE),
    "disk_read_bytes": Field("Disk", "Disk profile", _PROBE),
}
_MOST_SOURCES = 200


def section(subject: Subject) -> Section:
    known = {name: f"count({name})" for name in FIELDS} | {"cores": f"(count(cores) - count({CORES_ASSUMED}))"}
    shares = ", ".join(f"{count} / count(*) AS {name}" for name, count in known.items())
    sources = subject.connection.execute(f"""
        SELECT source, backend, count(*) AS jobs, {shares} FROM {subject.selection.jobs}
        GROUP BY ALL ORDER BY jobs DESC, source, backend LIMIT {_MOST_SOURCES}""").df()
    backend = sources.pop("backend")
    sources["source"] = (sources["source"] + " (" + backend + ")").mask(
        sources["source"] == "import", backend + " files"
    )
    columns: Columns = {"source": ("Source", text), "jobs": ("Jobs", number)}
    columns |= {
        name: (field.title, lambda share: percent(share) if share else "none") for name, field in FIELDS.items()
    }
    blocks: list[Block] = [Table("Share of jobs with each field", sources, columns)]
    lacking = [
        (field.title, field.remedy, field.needed_for, "All sources" if len(names) == len(sources) else listed(names))
        for name, field in FIELDS.items()
        if (names := [short(source) for source in sources.loc[sources[name] < 0.5, "source"]])
    ]
    if lacking:
        headings = {
            "field": "Field",
            "remedy": "How to get it",
            "needed_for": "Needed for",
            "sources": "Mostly missing from",
        }
        frame = pd.DataFrame(lacking, columns=list(headings))
        blocks.append(
            Table(
                "What is missing, and how to get it",
                frame,
                {key: (value, text if key == "field" else prose) for key, value in headings.items()},
            )
        )
    losses, findings = _losses(subject, int(sources["jobs"].sum()))
    return Section("coverage", "Data coverage", blocks + losses, findings)


def _losses(subject: Subject, jobs: int) -> tuple[list[Block], list[Finding]]:
    """Report the records that were rejected, impossible or lost. Reasons can quote a record, so only counts show."""
    connection = subject.connection
    ((rejected,),) = connection.execute(
        f"SELECT count(*) FROM rejects WHERE {subject.selection.whole_sites.condition}"
    ).fetchall()
    gaps = connection.execute(f"FROM gaps ORDER BY noticed_at DESC LIMIT {_MOST_SOURCES}").df()
    blocks: list[Block] = []
    findings = []
    if rejected:
        sentence = f"{counted(rejected, 'record')} could not be read"
        blocks.append(Text(f'{sentence}. `gridharvest sql "FROM rejects"` gives each one and its reason.'))
        if rejected > 0.01 * jobs:
            findings.append(
                Finding(f"{sentence}: {percent(rejected / (rejected + jobs))} of all.", True, subject.basis())
            )
    ((impossible,),) = connection.execute(
        f"SELECT count(*) FROM {subject.selection.records} WHERE suspect IS NOT NULL AND NOT counted"
    ).fetchall()
    if impossible:
        query = "FROM jobs WHERE suspect IS NOT NULL AND NOT counted"
        sentence = f"Every figure leaves out {counted(impossible, 'record')} whose size or times cannot be true."
        blocks.append(Text(f'{sentence} `gridharvest sql "{query}"` gives each one and its reason.'))
    if len(gaps):
        columns: Columns = {"source": ("Source", text), "noticed_at": ("Noticed (UTC)", minute)}
        caption = 'Records were gone before they could be harvested. `gridharvest sql "FROM gaps"` says which.'
        blocks.append(Table("Gaps in the harvest", gaps[list(columns)], columns, caption))
    return blocks, findings
