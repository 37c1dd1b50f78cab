"""For docs/evidence.md: on each public log, how well the cut is met and undeclared jobs are spared.

Daily from 13:00 to 17:00, a quarter of the nodes fall back, or the site is capped at three quarters of its draw with
every core busy. A quarter or half of the jobs accept. The logs have no power figures: these are assumed.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import gridharvest
from gridharvest.analysis.sweeps.sweep import sweep
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site

DATA = Path(__file__).parents[2] / "shared/data"
LOGS = DATA / "swf"
# Nodes, the cores of each, and the time zone. The first two are those on which the defaults were chosen.
MACHINES = {
    "kth-sp2": (100, 1, "Europe/Stockholm"),
    "llnl-atlas": (1152, 8, "US/Pacific"),
    "sdsc-blue": (144, 8, "US/Pacific"),
    "llnl-thunder": (1002, 4, "US/Pacific"),
    "nasa-ipsc-1993": (128, 1, "US/Pacific"),
    "osc": (178, 1, "US/Eastern"),
    "metacentrum-2009": (806, 1, "Europe/Prague"),
    "cea-curie": (5832, 16, "Europe/Paris"),
    "cerit-sc-2013": (2176, 1, "Europe/Prague"),
    "alcf-theta-2022": (4360, 1, "US/Central"),
    "tacc-lonestar6-a100": (76, 1, "US/Central"),
    "nrel-kestrel-2024-09": (2229, 1, "US/Mountain"),
}
POWER = {"off_w": 5, "idle_w": 100, "busy_w": 300, "saving": {"speed": 0.5, "idle_w": 60, "busy_w": 150}}
VARIED = {"method": ["stop", "saving", "both"], "accept.share": [0.25, 0.5]}
MOST_RATIO = {"share": 0.5, "cap_w": 1}
MOST_MISSED = 0.01
HEADER = "| Log | Depth | Spared | Delay in s: undeclared / if ignored / declared | Cut met | Worst miss (bound) |"


def machine(log: str) -> Site:
    count, cores, zone = MACHINES[log]
    return Site(name=log, timezone=zone, nodes=[{"name": "all", "count": count, "cores": cores, "power": POWER}])


def afternoons(method: str, cap_w: float | None = None, **settings: object) -> DemandResponse:
    windows = [{"hours": (13, 17), "method": method, **({"cap_w": cap_w} if cap_w else {"share": 0.25})}]
    return DemandResponse(accept={"share": 0.5}, windows=windows, **settings)


def cases(connection, log: str, depth: str) -> pd.DataFrame:
    """Return a row for each method and share that accepts, with means over three seeds."""
    cap_w = 0.75 * POWER["busy_w"] * MACHINES[log][0] if depth == "cap_w" else None
    runs = sweep(
        connection, machine(log), vary=VARIED, demand_response=afternoons("stop", cap_w), seeds=3, workers=1
    ).runs
    means = runs.groupby(list(VARIED), sort=False).mean(numeric_only=True)
    delay_s = means["undeclared_mean_delay_s"]
    return pd.DataFrame(
        {
            "shielded_s": delay_s,
            "ignored_s": delay_s + means["delay_spared_s"],
            "declared_s": means["declared_mean_delay_s"],
            "missed": means["shortfall_energy_share"],
            "bound": means["shortfall_unavoidable_j"] / means["in_windows_energy_j"],
        }
    )


def summary(table: pd.DataFrame, depth: str) -> str:
    """Return the cells of one depth: cases that spare enough, their mean delays, cases that meet the cut, the worst."""
    spared = (table["shielded_s"] <= MOST_RATIO[depth] * table["ignored_s"]).sum()
    met = (table["missed"] <= MOST_MISSED).sum()
    worst = table.loc[table["missed"].idxmax()]
    delays = " / ".join(f"{table[column].mean():,.0f}" for column in ("shielded_s", "ignored_s", "declared_s"))
    return f"{spared} | {delays} | {met} | {worst['missed']:.1%} ({worst['bound']:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=list(MACHINES), help=f"any of: {', '.join(MACHINES)}")
    parser.add_argument("--cases", action="store_true", help="print each case too")
    options = parser.parse_args()
    print(HEADER)
    for log in options.logs:
        with TemporaryDirectory() as folder:
            gridharvest.import_files(list(DATA.glob(f"*/{log}.[slp]*")), store := Path(folder, "jobs.duckdb"))
            with gridharvest.connect(store) as connection:
                for depth in MOST_RATIO:
                    table = cases(connection, log, depth)
                    print(f"| {log} | `{depth}` | {summary(table, depth)} |", flush=True)
                    if options.cases:
                        print(table.round(4).to_string(), flush=True)


if __name__ == "__main__":
    main()
