"""Each probed workload's RAM, CPU and network use from the start of a job to its end."""

import pandas as pd

from gridharvest.analysis.presenting.readable import counted, duration, short
from gridharvest.analysis.profiles.life import profile_over_life
from gridharvest.analysis.report.html import charts
from gridharvest.analysis.report.html.blocks import Block, Choice, Section, Text
from gridharvest.analysis.report.subject import Subject

_MEASURES = {
    "rss_bytes": ("RAM", "MiB", 2**20),
    "busy_cores": ("CPU", "Busy cores", 1),
    "net_rx_bytes_per_s": ("Network: received", "KiB/s", 2**10),
    "net_tx_bytes_per_s": ("Network: sent", "KiB/s", 2**10),
}
_POINTS = {"p50": "Median job", "p10": "10th percentile", "p90": "90th percentile"}


def section(subject: Subject) -> Section | None:
    """Return the section, or None if no job ran under the probe."""
    table = subject.disguised(profile_over_life(subject.connection, subject.selection))
    if table.empty:
        return None
    groups = table.groupby(table["workload"].fillna("No workload label"), sort=False)
    options = {short(name, 120): _blocks(rows) for name, rows in groups}
    return Section("life", "Over a job's life", [Choice("Workload", options)])


def _blocks(rows: pd.DataFrame) -> list[Block]:
    jobs = int(rows["jobs"].iloc[0])
    last = rows.iloc[-1]
    words = (
        f"From the probe's samples of {counted(jobs, 'completed job')}, each stretched to the same length. "
        f"The median one ran for {duration(last['elapsed_s'] / last['life'])}."
    )
    points = _POINTS if jobs > 1 else {"p50": "The job"}
    across = charts.axis("Share of the job's run time", share=True)
    drawn = []
    unknown = []
    for measure, (title, unit, size) in _MEASURES.items():
        if rows[f"{measure}_p50"].isna().all():
            unknown.append(title)
            continue
        series = {name: (rows["life"], rows[f"{measure}_{point}"] / size) for point, name in points.items()}
        chart = charts.lines(title, series, across, charts.axis(unit, hoverformat=",.3~r"), height=220)
        for trace in chart.traces[1:]:
            trace["line"] = {"width": 1, "dash": "dot", "color": charts.PALETTE[0]}
        drawn.append(chart)
    if unknown:
        words += f" The probe could not measure these for the jobs alone: {'; '.join(unknown)}."
    return [Text(words, quiet=True), *drawn]
