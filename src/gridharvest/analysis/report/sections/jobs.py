"""The scatter plot of single jobs."""

import pandas as pd

from gridharvest.analysis.report.html.blocks import Explorer, Section, Text
from gridharvest.analysis.report.subject import Subject

_POINTS = 4000
_MOST_MARKED = 8
_POINTS_OF_MARKED = 50
_LONGEST_TEXT = 120
_X = {
    "db12": "DB12 score",
    "hs23": "HS23 per core",
    "started_at": "Start (UTC)",
    "cores": "Cores",
    "work_units": "Work units",
    "limit_h": "Time limit (h)",
}
_Y = {"wall_h": "Wall time (h)", "cpu_h": "CPU time (h)", "rss_gib": "Peak RAM (GiB)", "wait_h": "Wait (h)"}
_COLOURS = {
    "cpu_model": "CPU model",
    "site": "Site",
    "workload": "Workload",
    "host": "Host",
    "user_name": "User",
    "state": "State",
}
_DETAILS = {"job_id": "Job", "job_name": "Name"}


def section(subject: Subject) -> Section:
    marked = _hosts_that_stand_out(subject)
    points, total = _sample(subject, marked)
    if points.empty:
        return Section.without_data("jobs", "Jobs", "No selected job has a wall time, so there is nothing to plot.")

    def known(columns: dict[str, str]) -> dict[str, str]:
        return {name: title for name, title in columns.items() if points[name].notna().any()}

    x = known(_X) or {"wall_h": _Y["wall_h"]}
    first = points[points[next(iter(x))].notna()]
    varied = {name: title for name, title in known(_COLOURS).items() if points[name].nunique() > 1}
    # The first colour is one that tells the first plot's points apart.
    colours = dict(sorted((varied or known(_COLOURS)).items(), key=lambda item: first[item[0]].nunique() < 2))
    words = "Each dot is a job; hover over it for details."
    if "db12" in x:
        words += " Within one workload, wall time should fall as the DB12 score rises, unless jobs run for a set time."
    else:
        words += (
            " No record has a DB12 score, which DIRAC pilots measure, so wall time is plotted against other fields."
        )
    if total > len(points):
        words += f" The plot and its filters work on a random sample of {len(points):,} of the {total:,} jobs that ran."
        if "db12" in x and points["db12"].isna().any():
            words += " Jobs with and without a score are sampled apart."
        if len(marked):
            words += " So are those of the nodes that stand out."
    if len(marked):
        words += " Colour by host to see the nodes that are slow or fail jobs."
    hosts = {"host": list(subject.disguised(marked)["host"].str[:_LONGEST_TEXT])}
    explorer = Explorer(points, x, known(_Y), colours, known(_DETAILS | _COLOURS), "jobs", hosts)
    return Section("jobs", "Jobs", [Text(words, quiet=True), explorer])


def _hosts_that_stand_out(subject: Subject) -> pd.DataFrame:
    found = [subject.node_findings.slow_nodes, subject.node_findings.black_holes] if subject.knows("host") else []
    hosts = dict.fromkeys(host for table in found for host in table["host"].head(_MOST_MARKED))
    return pd.DataFrame({"host": list(hosts)[:_MOST_MARKED]}, dtype="str")


def _sample(subject: Subject, marked: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Return a sample of the jobs that ran, and how many there are in all.

    Jobs with a DB12 score, and those of the `marked` hosts, are sampled apart, so that a few of them are not lost.
    """
    ran = f"FROM {subject.selection.jobs} WHERE wall_s IS NOT NULL"
    hosts = list(marked["host"])
    is_marked = f"host IN ({', '.join('?' * len(hosts))})" if hosts else "false"
    counts = f"SELECT count(*), count(db12), count(*) FILTER ({is_marked}) {ran}"
    ((total, scored, on_marked),) = subject.connection.execute(counts, hosts).fetchall()
    share = f"""greatest({_POINTS} / if(db12 IS NULL, {max(total - scored, 1)}, {max(scored, 1)}),
        if({is_marked}, {_POINTS_OF_MARKED * len(hosts) / max(on_marked, 1)}, 0))"""
    words = ", ".join(
        f"{name}[:{4 * _LONGEST_TEXT}] AS {name}" for name in (*_COLOURS, *_DETAILS) if name != "user_name"
    )
    points = subject.connection.execute(
        f"""
        SELECT {words}, user_name, db12, hs23, started_at, cores, work_units, time_limit_s / 3600 AS limit_h,
            wall_s / 3600 AS wall_h, cpu_s / 3600 AS cpu_h, max_rss_bytes / 2 ** 30 AS rss_gib, wait_s / 3600 AS wait_h
        {ran} AND hash(job_id, wall_s) / 2 ** 64 < {share}
        ORDER BY hash(wall_s, job_id), started_at LIMIT {3 * _POINTS}""",
        hosts,
    ).df()
    points = subject.disguised(points)
    shortened = {name: points[name].astype("str").str[:_LONGEST_TEXT] for name in _COLOURS | _DETAILS}
    return points.assign(**shortened), total
