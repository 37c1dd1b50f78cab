"""How fast each site would run the sample's jobs by the clock, from the best evidence there is."""

from collections.abc import Iterator
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
from scipy import special

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.planning.sample import total_cost
from gridharvest.analysis.profiles.wall_speeds import log_errors, wall_speeds

OWN_JOBS = "the sample ran here"
ASSUMED = "assumed"
_BY_SITE = "shared workloads"
_BY_MODEL = "CPU models"
# Assumed standard errors of log speed, for what other work or a benchmark cannot say of this workload.
_TRANSFER_ERRORS = {_BY_SITE: 0.05, _BY_MODEL: 0.1}
_BENCHMARK_ERROR = 0.2
_GUESS_ERROR = 0.35
_LEAST_KNOWN_SHARE = 0.8
_FEWEST_OWN_JOBS = 5
_UNLIKE_INPUTS = 1.25


class Speed(NamedTuple):
    """A site's speed against the hardware that the sample ran on."""

    speed: float
    log_error: float
    speed_basis: str


def site_speeds(connection: duckdb.DuckDBPyConnection, sample: pd.DataFrame, sites: list[str]) -> pd.DataFrame:
    """Return a row of `Speed` for each site. The sample has `core_s`. A site with no name is the empty string."""
    fleets = connection.execute(f"""
        SELECT coalesce(site, '') AS site, cpu_model, avg(nullif(db12, 0)) AS db12, avg(nullif(hs23, 0)) AS hs23,
            sum(wall_s * coalesce(cores, 1)) AS core_s
        FROM {Selection().jobs} WHERE wall_s > 0 GROUP BY ALL""").df()
    measured = wall_speeds(connection, Selection(), ["site", "cpu_model"])
    by_site, by_model = (_group_of_sample(each.table.set_index(each.by), sample[each.by]) for each in measured)
    found = dict(_own_speeds(sample))
    waiting = _waiting_share(sample)

    # At its only site, the sample may have met just some of the CPU models.
    home, *others = set(sample["site"])
    at_home = 1.0
    if not others and (fleet := fleets[fleets["site"] == home])["cpu_model"].nunique() > 1:
        whole_site = _compared(by_model, sample, fleet, _BY_MODEL)
        if whole_site and whole_site.log_error <= _GUESS_ERROR:
            found[home] = whole_site
            at_home = whole_site.speed

    for site, fleet in fleets[fleets["site"].isin(set(sites) - set(found))].groupby("site"):
        evidence = list(_by_benchmarks(sample, fleet, waiting))
        for table, basis, scale in ((by_site, _BY_SITE, at_home), (by_model, _BY_MODEL, 1)):
            if speed := _compared(table, sample, fleet, basis):
                evidence.append(Speed(speed.speed * scale, np.hypot(speed.log_error, _TRANSFER_ERRORS[basis]), basis))
        if evidence:
            best = min(evidence, key=lambda speed: speed.log_error)
            # Time spent waiting for disks or networks is the workload's own, and other work says little of it.
            error = float(np.hypot(best.log_error, waiting * _GUESS_ERROR))
            says_little = best.log_error > _GUESS_ERROR
            found[str(site)] = Speed(1.0, error, ASSUMED) if says_little else best._replace(log_error=error)
    rows = [found.get(site, Speed(1.0, _GUESS_ERROR, ASSUMED)) for site in sites]
    return pd.DataFrame(rows, pd.Index(sites, name="site"), list(Speed._fields))


def _own_speeds(sample: pd.DataFrame) -> Iterator[tuple[str, Speed]]:
    """Yield the speed of each site that ran enough of the sample, of all its kinds: its cost against like jobs'."""
    good = sample["succeeded"]
    counts_work = (sample.loc[good, "work_units"] > 0).all()
    jobs = sample.assign(amount=sample["work_units"].where(good, 0) if counts_work else good.astype(float))
    kinds = jobs.groupby("cores")[["core_s", "amount"]].sum().query("amount > 0")
    expected = jobs["amount"] * jobs["cores"].map(kinds["core_s"] / kinds["amount"]).fillna(0)
    jobs["expected"] = expected * jobs["core_s"].sum() / expected.sum()
    with_other_inputs = set() if counts_work else _sites_with_other_inputs(jobs[good])
    for site, own in jobs.groupby("site"):
        done = own[own["succeeded"]]
        if len(own) < len(jobs):
            covered = kinds["core_s"].reindex(done["cores"].unique()).sum() / kinds["core_s"].sum()
            if len(done) < _FEWEST_OWN_JOBS or covered < _LEAST_KNOWN_SHARE or site in with_other_inputs:
                continue
        cost = total_cost(own["core_s"].to_numpy(), own["expected"].to_numpy(), own["expected"].sum())
        # The error of the whole sample is counted apart, and holds this site's share of it.
        error = cost.sample_error * np.sqrt(1 - len(own) / len(jobs)) * special.stdtrit(cost.df, 0.95) / 1.645
        yield str(site), Speed(own["expected"].sum() / cost.value, error, OWN_JOBS)


def _sites_with_other_inputs(jobs: pd.DataFrame) -> set[str]:
    """Return the sites whose jobs read much more or less than the rest, where jobs that read more take longer."""
    jobs = jobs[jobs["read_bytes"] > 0]
    read, cost = (np.log(jobs[name].astype(float)) for name in ("read_bytes", "core_s"))
    read = read - read.mean()
    terms = pd.DataFrame({"jobs": 1, "read": read, "cost": cost, "squares": read**2, "products": read * cost})
    own = terms.groupby(jobs["site"]).sum()
    others = (own.sum() - own).query("jobs > 0")
    sides = pd.concat([own, others])
    # The slope is that within the site and within the rest, each about its own means.
    squares = (sides["squares"] - sides["read"] ** 2 / sides["jobs"]).groupby("site").sum()
    products = (sides["products"] - sides["read"] * sides["cost"] / sides["jobs"]).groupby("site").sum()
    # Where inputs differ only between sites, they are taken to explain the time in full.
    # The bound lies above the rounding that the subtraction of large sums leaves.
    slope = (products / squares).where(squares > 1e-6, 1)
    effect = slope * (own["read"] / own["jobs"] - others["read"] / others["jobs"])
    return set(effect.index[effect.abs() > np.log(_UNLIKE_INPUTS)])


def _waiting_share(sample: pd.DataFrame) -> float:
    """Return the share of the sample's core time in which its cores were idle."""
    timed = sample[sample["cpu_s"] > 0]
    return float(max(1 - timed["cpu_s"].sum() / timed["core_s"].sum(), 0)) if len(timed) else 0


def _group_of_sample(speeds: pd.DataFrame, met: "pd.Series[str]") -> pd.DataFrame:
    """Return the speeds of the group that ran most of the sample, since speeds compare only within a group."""
    return speeds[speeds["group"].isin(met.map(speeds["group"]).mode()[:1])]


def _compared(speeds: pd.DataFrame, sample: pd.DataFrame, fleet: pd.DataFrame, basis: str) -> Speed | None:
    """Return the fleet's mean speed over the sample's, weighted by core time; None if too little of either has one."""
    weights = []
    for jobs in (sample, fleet):
        core_s = jobs.groupby(str(speeds.index.name))["core_s"].sum().reindex(speeds.index, fill_value=0)
        if core_s.sum() < _LEAST_KNOWN_SHARE * jobs["core_s"].sum():
            return None
        weights.append((core_s / core_s.sum()).to_numpy())
    own, other = np.array(weights) @ speeds["speed"].to_numpy(float)
    error = np.linalg.norm((weights[1] - weights[0]) * log_errors(speeds).fillna(_GUESS_ERROR).to_numpy())
    return Speed(other / own, float(error), basis)


def _by_benchmarks(sample: pd.DataFrame, fleet: pd.DataFrame, waiting: float) -> Iterator[Speed]:
    """Yield a speed from each benchmark that both have. It scales only the time in which the cores are busy."""
    for score in ("hs23", "db12"):
        own = _mean_score(sample, score)
        other = _mean_score(fleet, score)
        if own and other:
            yield Speed(1 / (waiting + (1 - waiting) * own / other), _BENCHMARK_ERROR, f"{score.upper()} scores")


def _mean_score(jobs: pd.DataFrame, score: str) -> float | None:
    known = jobs[jobs[score] > 0]
    if known["core_s"].sum() < _LEAST_KNOWN_SHARE * jobs["core_s"].sum():
        return None
    return float(np.average(known[score], weights=known["core_s"]))
