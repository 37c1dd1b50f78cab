"""Hosts that are slower than their like on the same work."""

import numpy as np
import pandas as pd
from scipy import special

from gridharvest.analysis.performance.findings.discovery import FALSE_DISCOVERY_RATE, q_values
from gridharvest.analysis.performance.grouped import MAD_PER_SD, Array, codes, pairs, ratio
from gridharvest.analysis.performance.model.cells import Cells
from gridharvest.analysis.performance.model.fit import JobFit
from gridharvest.analysis.performance.model.hosts import HostFit
from gridharvest.analysis.performance.model.robust import FEWEST_JOBS

_COLUMNS = ["host", "site", "cpu_model", "speed", "low", "high", "jobs", "peers", "q_value"]
FEWEST_HOSTS = 3
_SLOW = 0.9
_BORROWED_DF = 10
# A host is judged if taking this much longer would have singled it out.
_TELLING_FACTOR = 1.5


def hosts_against_peers(fit: JobFit, like: Array) -> pd.DataFrame:
    """Return the hosts with enough jobs, each with its `offset` in log time from its peers' median, and its `noise`.

    A `peer_group` is the hosts with the same `like` code that share work. Work classes are fitted anew in each, so a
    model that suits one workload badly does not make the hosts that ran it look slow.
    """
    units = fit.sample.units
    cells = fit.cells
    row = cells.per_entry(np.arange(len(units), dtype=np.int32))
    kept = units["host"].notna().to_numpy()[row]
    kept &= fit.is_like_work(cells.weights.indices, cells.sums / cells.weights.data)
    if not kept.any():
        return units.iloc[:0].assign(jobs=0, peer_group=0, offset=0.0, noise=0.0, df=1)
    column, _, _ = pairs(like[row[kept]], cells.weights.indices[kept])
    cells = Cells.of(row[kept], column, (len(units), int(column.max()) + 1), cells.entries(kept))
    hosts = HostFit(cells)
    noise = hosts.dispersion * np.maximum(cells.noisiness(np.arange(len(units))), cells.noisiness(like))
    table = units.assign(
        jobs=cells.row_totals(cells.jobs),
        peer_group=hosts.network.groups[0],
        offset=hosts.effects,
        noise=ratio(noise, hosts.network.information),
        df=hosts.df,
    )
    table = table[(table["jobs"] >= FEWEST_JOBS) & (table["noise"] > 0)]
    return table.assign(offset=table["offset"] - table.groupby("peer_group")["offset"].transform("median"))


def slow_nodes(fit: JobFit, hosts: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the slow ones among the `hosts` of `judge_hosts`, slowest first."""
    hosts = judge_hosts(fit) if hosts is None else hosts
    slow = hosts[(hosts["q_value"] <= FALSE_DISCOVERY_RATE) & (hosts["speed"] <= _SLOW)]
    return slow.sort_values("speed", kind="stable", ignore_index=True)[_COLUMNS]


def judge_hosts(fit: JobFit) -> pd.DataFrame:
    """Return each host with enough jobs and peers: the columns of `slow_nodes`, and whether it `is_judged`."""
    hosts = hosts_against_peers(fit, _like(fit))
    hosts["peers"] = hosts.groupby("peer_group")["jobs"].transform("size") - 1
    hosts = hosts[hosts["peers"] >= FEWEST_HOSTS - 1]
    if hosts.empty:
        return pd.DataFrame(columns=[*_COLUMNS, "is_judged"])
    peer_group = pd.factorize(hosts["peer_group"])[0]
    offset = hosts["offset"].to_numpy()
    noise = hosts["noise"].to_numpy()
    peers = hosts["peers"].to_numpy()
    # Healthy hosts differ too, so the question is whether one differs by more than they do.
    of_median = np.pi / 2 / peers
    scatter, df = _healthy_scatter(peer_group, offset, noise, of_median)
    variance = (scatter + noise) * (1 + of_median)
    df = np.minimum(ratio(df * (scatter + noise) ** 2, scatter**2, np.inf), hosts["df"])
    margin = special.stdtrit(hosts["df"], 0.975) * np.sqrt(noise + (scatter + noise) * of_median)
    table = hosts.assign(
        speed=np.exp(-offset),
        low=np.exp(-offset - margin),
        high=np.exp(margin - offset),
        q_value=q_values(special.stdtr(df, -offset / np.sqrt(variance))),
    )
    would_show = special.stdtr(df, -np.log(_TELLING_FACTOR) / np.sqrt(variance)) <= FALSE_DISCOVERY_RATE / len(table)
    return table.assign(is_judged=would_show | (table["q_value"] <= FALSE_DISCOVERY_RATE))


def _like(fit: JobFit) -> Array:
    """Number the units that are alike: a fleet, or where fleets are too small, all such hosts of one model."""
    units = fit.sample.units
    fleets = fit.sample.fleets
    small = np.bincount(fleets, units["host"].notna())[fleets] < FEWEST_HOSTS
    return codes(units.assign(site=units["site"].mask(small & units["cpu_model"].notna())), ["site", "cpu_model"])


def _healthy_scatter(peer_group: Array, offset: Array, noise: Array, of_median: Array) -> tuple[Array, Array]:
    """Return, for each host, the variance between its healthy peers, and the degrees of freedom of that."""
    # The median host of a peer group has the offset 0 by construction.
    sizes = np.abs(offset[offset != 0]) if offset.any() else offset
    pooled = max((np.median(sizes) / MAD_PER_SD) ** 2 - np.median(noise), 0)
    scatter = np.full(len(offset), pooled)
    # A peer group whose hosts differ widely, as when their models are unknown, starts from its own spread.
    own = pd.Series(np.abs(offset)).groupby(peer_group).transform("median").to_numpy() / MAD_PER_SD
    scatter = np.maximum(scatter, own**2 - noise)
    for _ in range(10):
        total = scatter + noise
        healthy = offset**2 < 3**2 * total * (1 + of_median)
        # 0.973 is the variance of a standard normal cut off at 3.
        excess = np.bincount(peer_group, healthy * (offset**2 / 0.973 - noise) / total**2)
        evidence = np.bincount(peer_group, healthy / total**2)
        df = np.maximum(np.bincount(peer_group, healthy) - 1, 0)
        per_group = np.maximum(ratio(excess, evidence), 0)
        pooled = max(float(excess.sum() / evidence.sum()), 0)
        borrowed = np.minimum(df.sum() - df, _BORROWED_DF)
        scatter = np.maximum(ratio(df * per_group + borrowed * pooled, df + borrowed), pooled)[peer_group]
    return scatter, np.maximum(np.where(scatter > 1.5 * pooled, (df + borrowed)[peer_group], df.sum()), 3)
