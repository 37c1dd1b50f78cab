"""How fast each site would run the sample's jobs, from the best evidence there is."""

from collections.abc import Iterator

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.performance.model.fit import fit_jobs
from gridharvest.analysis.performance.speeds import perf

# Assumed standard errors of log speed: for a workload suiting the hardware unusually, for a benchmark, for a guess.
_MEASURED_ERROR, _BENCHMARK_ERROR, _GUESS_ERROR = 0.05, 0.2, 0.35
_BY_MODEL = "CPU models"
_LEAST_KNOWN_SHARE = 0.8
_INTERVAL_ERRORS = 2 * 1.96


def site_speeds(connection: duckdb.DuckDBPyConnection, sample: pd.DataFrame, sites: list[str]) -> pd.DataFrame:
    """By site: `speed` (the sample's own hardware is 1.0), its `log_error`, and `speed_basis`.

    The sample has `core_s`. In both, a site with no name is the empty string.
    """
    fleets = connection.execute(f"""
        SELECT coalesce(site, '') AS site, cpu_model, avg(nullif(db12, 0)) AS db12, avg(nullif(hs23, 0)) AS hs23,
            sum(wall_s * coalesce(cores, 1)) AS core_s
        FROM {Selection().jobs} WHERE wall_s > 0 GROUP BY ALL""").df()
    found: dict[object, tuple[float, float, str]] = {}
    for basis, trial, candidates in _evidence(connection, sample, fleets):
        own = _mean_speed(trial)
        for site, rows in candidates.groupby("site"):
            if own and site not in found and (other := _mean_speed(rows)):
                found[site] = (other[0] / own[0], np.hypot(own[1], other[1]), basis)
    # At its own site the sample may have met only some of the CPU models; failing that, it speaks for itself.
    (home, *others) = set(sample["site"])
    if not others and (home not in found or found[home][2] != _BY_MODEL or (fleets["site"] == home).sum() == 1):
        found[home] = (1.0, 0.0, "the sample ran here")
    figures = [found.get(site, (1.0, _GUESS_ERROR, "assumed")) for site in sites]
    return pd.DataFrame(figures, pd.Index(sites, name="site"), ["speed", "log_error", "speed_basis"])


def _evidence(
    connection: duckdb.DuckDBPyConnection, sample: pd.DataFrame, fleets: pd.DataFrame
) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Best first: a basis, then the sample and the fleets, each with `speed` and `log_error` on one scale."""
    fit = fit_jobs(connection, with_times=False)
    for by, basis in (("cpu_model", _BY_MODEL), ("site", "shared workloads")):
        speeds = perf(connection, by=by, fit=fit).table.set_index(by)
        # Speeds compare only within a group.
        for group in sample[by].map(speeds["group"]).mode()[:1]:
            rows = speeds[speeds["group"] == group]
            error = np.hypot(np.log(rows["high"] / rows["low"]) / _INTERVAL_ERRORS, _MEASURED_ERROR / 2**0.5)
            trial, candidates = (
                frame.assign(speed=frame[by].map(rows["speed"]), log_error=frame[by].map(error).fillna(_GUESS_ERROR))
                for frame in (sample, fleets)
            )
            yield basis, trial, candidates
    for score in ("hs23", "db12"):
        trial, candidates = (
            frame.assign(speed=frame[score], log_error=_BENCHMARK_ERROR / 2**0.5) for frame in (sample, fleets)
        )
        yield f"{score.upper()} scores", trial, candidates


def _mean_speed(rows: pd.DataFrame) -> tuple[float, float] | None:
    """Speed and error, weighted by core time, so that the speed is work done per core-second."""
    known = rows[rows["speed"] > 0]
    if known["core_s"].sum() < _LEAST_KNOWN_SHARE * rows["core_s"].sum():
        return None
    speed, error = np.average(known[["speed", "log_error"]].to_numpy(float), axis=0, weights=known["core_s"])
    return speed, error
