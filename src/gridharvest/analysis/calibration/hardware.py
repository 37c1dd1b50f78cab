"""What node types have in common however they are found: their speeds, and the lists of their hosts."""

import re

import duckdb
import numpy as np
import pandas as pd
from ClusterShell.RangeSet import RangeSet

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.presenting.readable import significant
from gridharvest.analysis.simulation.speeds import comparable_speeds
from gridharvest.simulator.model.site import NodeType

PEAK = "fitted: the most seen in use at once"
_PLAIN_HOST = re.compile(r"(?!.*\d{10})\w[\w.-]{0,200}", re.ASCII)
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)")
_MOST_NAME_PATTERNS = 300


def unknown_cpu_speed(nodes: list[NodeType]) -> float:
    """Return the likely speed of a job with no CPU model: the mean of the cores that have none, or else of all."""
    likely = [node for node in nodes if node.cpu_model is None] or nodes
    cores = [node.count * node.cores for node in likely]
    return significant(float(np.average([node.speed for node in likely], weights=cores)), 4)


def node_list(hosts: list[str]) -> str | None:
    """Return the names in short, as in c[01-16],f1. Return None if they cannot be so written, or would fill pages."""
    if not hosts or not all(_PLAIN_HOST.fullmatch(host) for host in hosts):
        return None
    # Only each name's last number is folded: folding several takes minutes on a large site.
    patterns = []
    numbers_by_pattern: dict[tuple[str, str], list[str]] = {}
    for host in sorted(hosts):
        if found := _LAST_NUMBER.fullmatch(host):
            numbers_by_pattern.setdefault((found[1], found[3]), []).append(found[2])
        else:
            patterns.append(host)
    for (before, after), numbers in numbers_by_pattern.items():
        patterns.append(f"{before}[{RangeSet(numbers)}]{after}" if len(numbers) > 1 else before + numbers[0] + after)
    return ",".join(patterns) if len(patterns) <= _MOST_NAME_PATTERNS else None


def add_speeds(nodes: list[NodeType], connection: duckdb.DuckDBPyConnection, selection: Selection) -> None:
    """Set each node type's speed: fitted where its CPU model can be compared with another, else assumed."""
    speeds = _fitted_speeds(connection, selection) if any(node.cpu_model for node in nodes) else {}
    typical = float(pd.Series([speed for speed, _ in speeds.values()] or [1.0]).median())
    unknown = "assumed: the median of the other types" if speeds else "assumed: no other CPU to compare with"
    for node in nodes:
        speed, node.basis["speed"] = speeds.get(node.cpu_model or "", (typical, unknown))
        node.speed = significant(speed, 4)
        node.basis["cpu_model"] = "measured"


def _fitted_speeds(connection: duckdb.DuckDBPyConnection, selection: Selection) -> dict[str, tuple[float, str]]:
    """Return each comparable CPU model's speed, and its basis in words."""
    speeds = {}
    for row in comparable_speeds(connection, selection).to_dict("records"):
        interval = f", 95% interval {row['low']:.3g} to {row['high']:.3g}" if pd.notna(row["low"]) else ""
        speeds[row["cpu_model"]] = (row["speed"], f"fitted: {row['jobs']:,} jobs{interval}")
    return speeds
