"""What each workload needs."""

import pandas as pd

from gridharvest.analysis.presenting.readable import data_size, duration, listed, percent, short
from gridharvest.analysis.profiles.profile import profile
from gridharvest.analysis.profiles.tables import ADVICE, TABLES
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Finding, Section, Table, Text
from gridharvest.analysis.report.subject import Subject

_LISTED, _DRAWN = 100, 10
_SPREADS = {"wall_s": ("Wall time", "Wall time (h)", 3600), "max_rss_bytes": ("Peak RAM", "GiB", 2**30)}
_FEWEST_JOBS = 30
_REQUESTS = (
    ("time_limit_s_p50", "recommended_time_s", duration),
    ("requested_memory_bytes_p50", "recommended_memory_bytes", data_size),
)


def section(subject: Subject) -> Section:
    speeds = subject.model_speeds if subject.knows("cpu_model") else subject.site_speeds
    profiles = profile(subject.connection, subject.selection, top=_LISTED, speeds=speeds)
    table = subject.disguised(profiles.table).astype({"workload": "str"})
    findings = _findings(table[table["workload"].notna() & (table["jobs"] >= _FEWEST_JOBS)].head(_DRAWN))
    if table["workload"].isna().all():  # No one request suits a whole site's jobs.
        table = table.assign(**dict.fromkeys(list(TABLES[ADVICE])[1:], None))
    table = table.fillna({"workload": "All jobs"})
    notes = list(profiles.notes)
    if profiles.workloads > len(table):
        notes.insert(0, f"These are the {len(table)} largest of {profiles.workloads:,} workloads, by core time.")
    blocks: list[Block] = [Text(" ".join(notes), quiet=True)] if notes else []
    for measure, (title, unit, size) in _SPREADS.items():
        rows = table[(table[f"{measure}_p50"] > 0) & (table["jobs"] > 1)].head(_DRAWN)
        if len(rows) > 1:
            low, centre, high = (rows[f"{measure}_{point}"] / size for point in ("p05", "p50", "p95"))
            log = high.max() > 100 * centre.min()
            axis = charts.axis(unit, log=log)
            caption = "The median, with whiskers from the 5th to the 95th percentile."
            low = low.clip(lower=centre / 1000) if log else low
            blocks.append(
                charts.intervals(title, pd.concat([rows["workload"], centre, low, high], axis=1), axis, caption=caption)
            )
    references = [short(name) for name in table["reference"].dropna().unique()]
    captions = [
        f"On reference: the median wall time, scaled to the speed of {listed(references)}." if references else "",
        "",
        "Advised requests aim to lose at most 1% of jobs; each is followed by the share it is expected to kill. "
        "Memory counts shared pages once where the records allow, so it can be far below peak RAM.",
    ]
    for (title, columns), caption in zip(TABLES.items(), captions, strict=True):
        if table[list(columns)[1:]].notna().any(axis=None):
            # The first download has every figure of the profile.
            blocks.append(Table(title, table if "jobs" in columns else table[list(columns)], columns, caption))
    return Section("workloads", "Workloads", blocks, findings)


def _findings(largest: pd.DataFrame) -> list[Finding]:
    """At most one sentence of each kind, on the largest workload that it holds for."""
    found: dict[str, Finding] = {}
    for row in largest.to_dict("records"):
        name = f"Workload {short(row['workload'])}"
        if row["failure_rate"] > 0.2:
            sentence = f"{name} failed in {percent(row['failure_rate'])} of its {row['jobs']:,} jobs."
            found.setdefault("failures", Finding(sentence, urgent=True))
        if row["cpu_efficiency_p50"] < 0.5:
            sentence = f"{name} keeps its cores busy only {percent(row['cpu_efficiency_p50'])} of the time."
            found.setdefault("efficiency", Finding(sentence))
        excess = [
            (spell(row[asked]), spell(row[enough]))
            for asked, enough, spell in _REQUESTS
            if row[asked] > 2 * row[enough]
        ]
        if excess:
            asks, needs = (" and ".join(amounts) for amounts in zip(*excess, strict=True))
            found.setdefault("requests", Finding(f"{name} asks for {asks}, where {needs} would do."))
    return list(found.values())
