"""Undeclared jobs' added wait under shielding, beside a scheduler that ignores declarations and saves as much energy.

A quarter of the nodes fall back daily from 13:00 to 17:00, and half of the jobs accept. The other scheduler's depth is
interpolated until it saves the same energy inside the windows. The logs have no power figures: these are assumed.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import gridharvest
from gridharvest.analysis.sweeps.sweep import sweep
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site

LOGS = Path(__file__).parents[2] / "shared/data/swf"
MACHINES = {
    "kth-sp2": (100, 1, "Europe/Stockholm"),
    "sdsc-blue": (144, 8, "US/Pacific"),
    "llnl-thunder": (1002, 4, "US/Pacific"),
    "llnl-atlas": (1152, 8, "US/Pacific"),
}
POWER = {"off_w": 5, "idle_w": 100, "busy_w": 300, "saving": {"speed": 0.5, "idle_w": 60, "busy_w": 150}}
SAVED, WAIT = "in_windows_energy_saved_j", "undeclared_mean_wait_increase_s"


def machine(log: str) -> Site:
    count, cores, zone = MACHINES[log]
    return Site(name=log, timezone=zone, nodes=[{"name": "all", "count": count, "cores": cores, "power": POWER}])


def afternoons(method: str, **settings: object) -> DemandResponse:
    windows = [{"hours": (13, 17), "method": method, "share": 0.25}]
    return DemandResponse(accept={"share": 0.5}, windows=windows, **settings)


def compare(connection, log: str, method: str) -> str:
    site, blind = machine(log), afternoons(method, shielding={"enabled": False})
    ours = sweep(connection, site, vary={}, demand_response=afternoons(method), seeds=3, workers=1).runs.mean()
    depths = {"windows.share": [0.15, 0.2, 0.25, 0.3, 0.35, 0.45]}
    theirs = sweep(connection, site, vary=depths, demand_response=blind, seeds=1, workers=1).runs.sort_values(SAVED)
    wait_s = np.interp(ours[SAVED], theirs[SAVED], theirs[WAIT], left=np.nan, right=np.nan)
    return (
        f"| {log} | {method} | {ours[SAVED] / ours['in_windows_baseline_energy_j']:.1%} | {ours[WAIT]:,.0f} s "
        f"| {wait_s:,.0f} s | {ours[WAIT] / wait_s:.2f} | {ours['declared_mean_wait_increase_s']:,.0f} s "
        f"| {ours['shortfall_share']:.1%} |"
    )


def main() -> None:
    print("| Log | Method | Saved in windows | Shielded | Ignored | Ratio | Declared jobs | Shortfall |")
    for log in MACHINES:
        with TemporaryDirectory() as folder:
            gridharvest.import_files([LOGS / f"{log}.swf.gz"], store := Path(folder, "jobs.duckdb"))
            with gridharvest.connect(store) as connection:
                for method in ("stop", "saving"):
                    print(compare(connection, log, method), flush=True)


if __name__ == "__main__":
    main()
