"""Add a downtime calendar to sites, finding the nodes that it names."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import duckdb

from gridharvest.analysis.jobs.plain_values import as_instant, as_names
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs, peak_use
from gridharvest.analysis.presenting.readable import counted, listed
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.node_names import NodeNames, expanded
from gridharvest.simulator.model.rules import Downtime
from gridharvest.simulator.model.site import NodeType, Site

_MOST_NAMED = 5


class _Host(NamedTuple):
    """What the store knows of a node."""

    site: str | None = None
    cpu_model: str | None = None
    cores: int | None = None
    """From the inventory, or else the most that were seen in use at once."""


def as_downtime(span: object) -> Downtime:
    """Return the downtime for a start and an end, which the name of a node or a list of them may follow."""
    if isinstance(span, Downtime):
        return span
    if isinstance(span, list | tuple) and len(span) in (2, 3):
        start = as_instant(span[0], "downtime")
        end = as_instant(span[1], "downtime")
        nodes = list(as_names(span[2], "downtime")) if len(span) == 3 and span[2] is not None else None
        if start < end and nodes != []:
            return Downtime(start=start, end=end, nodes=nodes)
    raise AnalysisError(f"downtime takes pairs of a start and a later end, which nodes may follow, not {span!r}")


def with_downtime(
    connection: duckdb.DuckDBPyConnection | None, runs: Sequence[Sequence[Site]], spans: Sequence[Downtime]
) -> tuple[list[list[Site]], list[str]]:
    """Return the sites of each run with the spans added, and notes on what they close.

    A span that names no nodes applies to every site. Raises `AnalysisError` for a node that no run has.
    """
    names_by_span = [_node_names(span) for span in spans]
    names = list(dict.fromkeys(name for own in names_by_span for name in own))
    hosts = _hosts_in_store(connection, names) if connection and names else {}
    notes = []
    if whole := sum(not span.nodes for span in spans):
        notes.append(f"The whole site is closed in {counted(whole, 'span')} of downtime with no node named.")
    changed = []
    found: set[str] = set()
    for sites in runs:
        nodes_by_site = [_named_nodes(site, names) for site in sites]
        unnamed = [name for name in names if not any(name in nodes for nodes in nodes_by_site)]
        for site, nodes in zip(sites, nodes_by_site, strict=True):
            own = [name for name in unnamed if len(sites) == 1 or hosts.get(name, _Host()).site == site.name]
            stand_ins = _stand_ins(site, own, hosts, taken=set(nodes.values())) if own else {}
            if stand_ins:
                pairs = [f"{name} is taken to be {node}" for name, node in stand_ins.items()]
                notes.append(f"The site file has no `names` for some nodes, so {listed(pairs, _MOST_NAMED)}.")
            nodes |= stand_ins
            found |= nodes.keys()
        changed.append([_closed(*pair, spans, names_by_span) for pair in zip(sites, nodes_by_site, strict=True)])
    if missing := [name for name in names if name not in found]:
        raise AnalysisError(
            f"the downtime names {listed(missing, _MOST_NAMED)}, but the site file has no such node or node type; "
            "a node type's `names` lists its nodes"
        )
    return changed, list(dict.fromkeys(notes))


def _node_names(span: Downtime) -> list[str]:
    try:
        return [name for entry in span.nodes or () for name in (expanded(entry) if _is_list(entry) else [entry])]
    except ValueError as error:
        raise AnalysisError(f"downtime: {error}") from None


def _is_list(entry: str) -> bool:
    return any(mark in entry for mark in "[],")


def _closed(site: Site, nodes: dict[str, str], spans: Sequence[Downtime], names_by_span: list[list[str]]) -> Site:
    """Return the site with the spans that concern it. `nodes` has its own name for each of its nodes in them."""
    downtime = list(site.downtime)
    for span, names in zip(spans, names_by_span, strict=True):
        if not span.nodes:
            downtime.append(span)
        elif own := [nodes[name] for name in names if name in nodes]:
            downtime.append(span.model_copy(update={"nodes": own}))
    return site.model_copy(update={"downtime": downtime})


def _named_nodes(site: Site, names: Sequence[str]) -> dict[str, str]:
    """Return the site file's own name for each of these nodes and node types that it has, with or without a domain."""
    if not names:
        return {}
    known = NodeNames(site.nodes)
    types = {kind.name for kind in site.nodes}
    by_short_name: dict[str, list[str]] = {}
    for node in (node for kind in site.nodes if kind.names for node in expanded(kind.names)):
        by_short_name.setdefault(_short(node), []).append(node)
    nodes = {}
    for name in names:
        alike = by_short_name.get(_short(name), [])
        if name in types or name in known:
            nodes[name] = name
        elif len(alike) == 1 and _short(name) in (name, alike[0]):
            nodes[name] = alike[0]
    return nodes


def _short(name: str) -> str:
    return name.partition(".")[0]


def _stand_ins(site: Site, names: Iterable[str], hosts: dict[str, _Host], taken: set[str]) -> dict[str, str]:
    """Return a different unnamed node of the site for each name. A site that names all of its nodes has none."""
    spare = {}
    for kind in site.nodes:
        named = len(expanded(kind.names)) if kind.names else 0
        if kind.count > named:
            nodes = [f"{kind.name}-{number + 1}" for number in range(named, kind.count)]
            spare[kind.name] = (node for node in nodes if node not in taken)
    kinds = [kind for kind in site.nodes if kind.name in spare]
    has_names = any(kind.names for kind in site.nodes)
    stand_ins = {}
    for name in names:
        # Where other nodes have names, an unknown name is more likely a slip than one of the rest.
        if not kinds or (has_names and name not in hosts):
            continue
        kind = _type_of(name, hosts.get(name, _Host()), kinds)
        node = next(spare[kind.name], None)
        if node is None:
            raise AnalysisError(f"the downtime names more nodes than the {kind.count:,} of the type {kind.name}")
        stand_ins[name] = node
    return stand_ins


def _type_of(name: str, host: _Host, kinds: list[NodeType]) -> NodeType:
    """Return the one type that the host can be of, going by its CPU model and then its cores."""
    alike = [kind for kind in kinds if host.cpu_model and kind.cpu_model == host.cpu_model] or kinds
    if host.cores and (sizes := [kind.cores for kind in alike if kind.cores >= host.cores]):
        alike = [kind for kind in alike if kind.cores == min(sizes)]
    if len(alike) > 1:
        types = listed([kind.name for kind in alike], last="or")
        raise AnalysisError(
            f"the downtime names the node {name}, whose type may be {types}; "
            "list it under its type's `names` in the site file"
        )
    return alike[0]


def _hosts_in_store(connection: duckdb.DuckDBPyConnection, names: Sequence[str]) -> dict[str, _Host]:
    """Return what the inventory, or else the jobs that ran there, say of each of these hosts."""
    spans = "SELECT host AS place, cores, start_s AS start, start_s + wall_s AS finish FROM placed WHERE wall_s > 0"
    rows = connection.execute(
        f"""WITH listed AS (
            SELECT host, site, cpu_model, cores FROM hosts WHERE host IN $names
            QUALIFY row_number() OVER (PARTITION BY host ORDER BY valid_from DESC NULLS LAST, site, cores) = 1
        ), placed AS MATERIALIZED (
            FROM (
                SELECT unnest(list_distinct(names)) AS host, site, start_s, wall_s,
                    greatest(cores // list_unique(names), 1) AS cores,
                    CASE WHEN list_unique(names) = 1 THEN cpu_model END AS cpu_model
                FROM (SELECT *, coalesce(hosts, [host]) AS names FROM {dated_jobs(Selection())})
            ) WHERE host IN (SELECT unnest($names))
        ), seen AS (
            SELECT host, max(site) AS site, max(cpu_model) AS cpu_model, greatest(max(peak), max(cores)) AS cores
            FROM placed LEFT JOIN ({peak_use(spans)}) ON place = host GROUP BY host
        )
        SELECT host, coalesce(listed.site, seen.site), coalesce(listed.cpu_model, seen.cpu_model),
            coalesce(listed.cores, seen.cores)
        FROM listed FULL JOIN seen USING (host)""",
        {"names": list(names)},
    ).fetchall()
    return {name: _Host(*facts) for name, *facts in rows}
