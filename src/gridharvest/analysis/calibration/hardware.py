"""Node types, their counts and their speeds, from whatever the store knows of the hardware."""

import math
import re

import duckdb
import numpy as np
import pandas as pd
from ClusterShell.RangeSet import RangeSet

from gridharvest.analysis.jobs.outcomes import REPLAYABLE
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs, peak_use
from gridharvest.analysis.presenting.readable import significant
from gridharvest.analysis.simulation.speeds import comparable_speeds
from gridharvest.simulator.model.site import NodeType

_PEAK = "fitted: the most seen in use at once"
_PLAIN_HOST = re.compile(r"(?!.*\d{10})\w[\w.-]{0,200}", re.ASCII)
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)")
_MOST_NAME_PATTERNS = 300
_SPANS = f"""
    SELECT {{place}} AS place, cores, start_s AS start, start_s + wall_s AS finish FROM {{jobs}}
    WHERE {REPLAYABLE} AND start_s IS NOT NULL"""


def node_types(connection: duckdb.DuckDBPyConnection, selection: Selection, site: str | None) -> list[NodeType]:
    """Return the site's node types, fastest first."""
    nodes = _from_hosts(connection, selection, site) or _from_capacity(connection, selection, site)
    add_speeds(nodes, connection, selection)
    nodes.sort(key=lambda node: (-node.speed, node.name))
    return nodes


def unknown_cpu_speed(nodes: list[NodeType]) -> float:
    """Return the likely speed of a job with no CPU model: the mean of the cores that have none, or else of all."""
    likely = [node for node in nodes if node.cpu_model is None] or nodes
    cores = [node.count * node.cores for node in likely]
    return significant(float(np.average([node.speed for node in likely], weights=cores)), 4)


def _from_hosts(connection: duckdb.DuckDBPyConnection, selection: Selection, site: str | None) -> list[NodeType]:
    """Group the hosts of the inventory and of the jobs into node types. Return none if too few jobs name a host."""
    # Numbers group and sort much faster than names.
    peaks = peak_use(_SPANS.format(place="hash(place)", jobs="placed"))
    hosts = connection.execute(
        f"""
        WITH placed AS NOT MATERIALIZED (
            SELECT unnest(list_distinct(names)) AS place, greatest(cores // list_unique(names), 1) AS cores,
                start_s, wall_s, CASE WHEN list_unique(names) = 1 THEN cpu_model END AS own_model, cpu_model
            FROM (SELECT *, coalesce(hosts, [host]) AS names FROM {dated_jobs(selection)} WHERE host IS NOT NULL)
        ), seen AS (
            SELECT place, coalesce(max(own_model), max(cpu_model)) AS cpu_model, max(cores) AS widest
            FROM placed GROUP BY place
        ), listed AS (
            SELECT host AS place, cpu_model, cores, memory_bytes FROM hosts
            WHERE site IS NOT DISTINCT FROM $site OR site IS NULL AND host IN (SELECT place FROM seen)
            QUALIFY row_number() OVER (PARTITION BY host ORDER BY valid_from DESC NULLS LAST, site, cores) = 1
                AND (valid_to IS NULL OR host IN (SELECT place FROM seen))
        )
        SELECT place AS host, coalesce(listed.cpu_model, seen.cpu_model) AS cpu_model, listed.cores AS listed_cores,
            round(memory_bytes / 2 ** 30, 1) AS memory_gib, peak, coalesce(greatest(peak, widest), 1) AS seen_cores,
            seen.place IS NOT NULL AS seen
        FROM seen FULL JOIN listed USING (place)
            LEFT JOIN (SELECT place AS hashed, peak FROM ({peaks})) ON hashed = hash(seen.place)""",
        {"site": site},
    ).df()
    ((located, total),) = connection.execute(
        f"SELECT count(host), count(*) FROM {selection.jobs} WHERE wall_s > 0"
    ).fetchall()
    # A few named hosts among many unnamed ones would give far too small a site.
    if hosts["listed_cores"].isna().all() and 2 * located < total:
        return []
    # A host that was never seen full is taken to be like the fullest of its CPU model.
    fullest = hosts.groupby("cpu_model")["seen_cores"].transform("max")
    hosts["cores"] = hosts["listed_cores"].astype(float).fillna(fullest).fillna(hosts["seen_cores"])
    kinds = hosts.groupby(["cpu_model", "cores", "memory_gib"], dropna=False)
    return _named([_node_type(alike) for _, alike in kinds])


def _node_type(hosts: pd.DataFrame) -> NodeType:
    first = hosts.iloc[0]
    if hosts["listed_cores"].notna().all():
        basis = dict.fromkeys(("count", "cores", "memory_gib"), "measured: the inventory")
    else:
        cores = _PEAK if hosts["peak"].notna().any() else "assumed: the widest job, as the records have no times"
        basis = {"count": "measured: hosts that ran jobs", "cores": cores, "memory_gib": "measured: the inventory"}
    return NodeType(
        name="",
        count=len(hosts),
        cores=max(int(first["cores"]), 1),
        memory_gib=first["memory_gib"] if first["memory_gib"] > 0 else None,
        cpu_model=first["cpu_model"] if pd.notna(first["cpu_model"]) else None,
        names=node_list(hosts["host"].dropna().tolist()),
        basis=basis | {"names": basis["count"]},
    )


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


def _from_capacity(connection: duckdb.DuckDBPyConnection, selection: Selection, site: str | None) -> list[NodeType]:
    """Return a pool of cores, split between CPU models by the core time that each gave."""
    stated = connection.execute(
        """SELECT cores, nodes FROM sites WHERE site IS NOT DISTINCT FROM ? AND cores > 0
        ORDER BY coalesce(valid_from >= ?::TIMESTAMPTZ, false), valid_from DESC NULLS LAST LIMIT 1""",
        [site, selection.until],
    ).fetchone()
    peak = connection.execute(peak_use(_SPANS.format(place=1, jobs=dated_jobs(selection)))).fetchone()
    models = connection.execute(f"""
        SELECT cpu_model, sum(coalesce(cores * wall_s, 0)) + 1, coalesce(max(cores), 1) FROM {selection.jobs}
        GROUP BY ALL ORDER BY ALL""").fetchall()
    node_cores = 1
    cores_basis = "assumed: a pool of single cores, as the records name no hosts"
    if stated:
        cores, node_count = stated
        count_basis = "measured: the site's stated size"
        if node_count and cores % node_count == 0:
            node_cores = cores // node_count
            cores_basis = count_basis
    elif peak:
        cores = int(peak[1])
        count_basis = _PEAK
    else:
        node_cores = max(1, *(widest for _, _, widest in models))
        cores_basis = "assumed: the widest job"
        cores = node_cores * len(models)
        count_basis = "assumed: the records have no hosts or times to count by"
    if len(models) > 1 and (stated or peak):
        count_basis = "fitted: the site's size times this model's share of core time"
    total_core_s = sum(core_s for _, core_s, _ in models)
    nodes = [
        NodeType(
            name="",
            count=math.ceil(cores // node_cores * (core_s / total_core_s)),
            cores=node_cores,
            cpu_model=cpu_model,
            basis={"count": count_basis, "cores": cores_basis},
        )
        for cpu_model, core_s, _ in models
    ]
    return _named(nodes)


def _named(nodes: list[NodeType]) -> list[NodeType]:
    """Give each node type a name of its own, made from its CPU model, and return them."""
    stems = [re.sub(r"\W+", "-", node.cpu_model or "standard").strip("-").lower() for node in nodes]
    taken: set[str] = set()
    for node, stem in zip(nodes, stems, strict=True):
        node.name = stem if stems.count(stem) == 1 else f"{stem}-{node.cores}c"
        if node.name in taken:
            node.name += f"-{len(taken)}"
        taken.add(node.name)
    return nodes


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
