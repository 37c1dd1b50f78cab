"""What the records could not test, so that finding nothing is not taken for a clean bill."""

from collections.abc import Iterator
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.performance.findings import black_holes, slow_nodes, speed_changes, two_speeds
from gridharvest.analysis.performance.model.fit import JobFit
from gridharvest.analysis.performance.model.robust import FEWEST_JOBS

_COLUMNS = ["finding", "subjects", "judged", "reason", "names"]
_MOST_NAMES = 20
_MOST_JOBS_COUNTED = 500_000
_PLACE = ["host", "site"]


def not_judged(
    connection: duckdb.DuckDBPyConnection, selection: Selection, fit: JobFit, tested_hosts: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each finding and reason, as in `Findings.not_judged`. `tested_hosts` is from `judge_hosts`."""
    units = fit.sample.units.assign(jobs=fit.cells.row_totals(fit.cells.jobs), dated=_dated_jobs(fit))
    hosts = units[units["host"].notna()].groupby(_PLACE, dropna=False, as_index=False)[["jobs", "dated"]].sum()
    reasons = {
        "slow_nodes": _of_slow_nodes(hosts, tested_hosts),
        "speed_changes": _by_host(
            hosts, hosts["dated"] < 2 * speed_changes.FEWEST_JOBS, "too few dated jobs of steady work"
        ),
        "black_holes": _of_black_holes(connection, selection),
        "two_speed_models": _of_two_speeds(units),
    }
    rows = [row for finding, by_name in reasons.items() for row in _rows(finding, by_name)]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _rows(finding: str, reasons: pd.Series) -> Iterator[tuple[str, int, int, str, list[str]]]:
    """Yield a row for each distinct reason. `reasons` is indexed by name, and is "" for what was judged."""
    if reasons.empty:
        yield finding, 0, 0, f"no job names its {'CPU model' if finding == 'two_speed_models' else 'host'}", []
    judged = int((reasons == "").sum())
    for reason, untested in reasons[reasons != ""].groupby(reasons[reasons != ""].to_numpy()):
        yield finding, len(untested), judged, str(reason), sorted(untested.index)[:_MOST_NAMES]


def _by_host(hosts: pd.DataFrame, untested: pd.Series | np.ndarray, reason: str) -> pd.Series:
    return pd.Series(np.where(untested, reason, ""), hosts["host"], dtype=object)


def _dated_jobs(fit: JobFit) -> np.ndarray:
    step = 1 + len(fit.sample) // _MOST_JOBS_COUNTED
    some = replace(fit.sample, jobs={name: values[::step] for name, values in fit.sample.jobs.items()})
    usable = speed_changes.steady_jobs(replace(fit, sample=some))
    return step * np.bincount(some.jobs["unit"][usable], minlength=len(some.units))


def _of_slow_nodes(hosts: pd.DataFrame, tested: pd.DataFrame) -> pd.Series:
    key = pd.MultiIndex.from_frame(hosts[_PLACE].astype("str").fillna(""))
    tested_key = pd.MultiIndex.from_frame(tested[_PLACE].astype("str").fillna(""))
    reasons = _by_host(
        hosts,
        ~key.isin(tested_key[tested["is_judged"].to_numpy(bool)]),
        "like hosts differ too much to single out one that takes 50% longer",
    )
    reasons[~key.isin(tested_key)] = f"fewer than {slow_nodes.FEWEST_HOSTS} like hosts ran the same work"
    reasons[hosts["jobs"].to_numpy() < FEWEST_JOBS] = f"fewer than {FEWEST_JOBS} usable jobs"
    return reasons


def _of_black_holes(connection: duckdb.DuckDBPyConnection, selection: Selection) -> pd.Series:
    hosts = connection.sql(f"""
        SELECT host, count_if(wall_s IS NOT NULL AND (state NOT IN ('unknown', 'cancelled') OR exit_code IS NOT NULL))
            AS known
        FROM {selection.jobs} WHERE host IS NOT NULL AND kind <> 'vm' GROUP BY host, site""").df()
    if len(hosts) == 1:
        return _by_host(hosts, hosts["known"] >= 0, "no other host shows how often its work fails")
    fewest = black_holes.FEWEST_FAILURES
    return _by_host(hosts, hosts["known"] < fewest, f"fewer than {fewest} jobs with a known outcome")


def _of_two_speeds(units: pd.DataFrame) -> pd.Series:
    models = units.assign(hosts=units["host"].notna() & (units["jobs"] >= FEWEST_JOBS))
    models = models.groupby("cpu_model")[["hosts", "jobs"]].sum()
    enough = models >= 2 * pd.Series(two_speeds.FEWEST_IN_MODE)
    # Two speeds among jobs count only beside another model's one.
    is_judged = enough["hosts"] | (enough["jobs"] & (enough["jobs"].sum() > 1))
    return pd.Series(np.where(is_judged, "", "too few hosts and jobs to show two speeds"), models.index, dtype=object)
