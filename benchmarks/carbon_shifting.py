"""What shifting declared jobs saves on real logs, and whom it delays. Half of the jobs accept a hold of six hours.

    python benchmarks/carbon_shifting.py SERIES.csv

The file has a time in UTC and grams of CO2 per kWh in its first two columns, for 52 weeks or more. Its first 52 weeks
are laid over each log, again and again, on the same weekdays. The logs have no power figures: these are
assumed.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from demand_response_shielding import LOGS, machine

import gridharvest

YEAR = pd.Timedelta(weeks=52)


def laid_over(series: pd.Series, first: pd.Timestamp, last: pd.Timestamp) -> dict:
    year = series[series.index < series.index[0] + YEAR]
    repeats = range((first - year.index[0]) // YEAR, (last - year.index[0]) // YEAR + 2)
    return {(time + repeat * YEAR).to_pydatetime(): value for repeat in repeats for time, value in year.items()}


def shifted(connection, log: str, series: pd.Series) -> str:
    period = connection.execute("SELECT epoch(min(submitted_at)), epoch(max(submitted_at)) FROM jobs").fetchone()
    carbon = laid_over(series, *pd.to_datetime(period, unit="s", utc=True))
    scenario = gridharvest.DemandResponse(accept={"share": 0.5}, carbon=carbon, shifting={"max_delay_s": 6 * 3600})
    result = gridharvest.sweep(connection, machine(log), vary={}, demand_response=scenario, seeds=3, workers=1)
    mean = result.runs.mean()
    return (
        f"| {log} | {mean['utilization']:.0%} | {mean['shifting_jobs'] / mean['declared_jobs']:.0%} "
        f"| {mean['co2_saved_kg'] / mean['baseline_co2_kg']:.2%} | {mean['declared_mean_delay_s']:,.0f} s "
        f"| {mean['undeclared_mean_delay_s']:,.0f} s | {mean['shifting_late_jobs'] / mean['shifting_jobs']:.1%} |"
    )


def read_series(path: str) -> pd.Series:
    series = pd.read_csv(path, index_col=0).iloc[:, 0]
    return series.set_axis(pd.to_datetime(series.index, utc=True)).sort_index()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    series = read_series(sys.argv[1])
    print("| Log | Utilization | Declared jobs held | CO2 saved | Declared | Undeclared | Late |")
    for log in ("kth-sp2", "sdsc-blue", "llnl-thunder", "llnl-atlas"):
        with TemporaryDirectory() as folder:
            gridharvest.import_files([LOGS / f"{log}.swf.gz"], store := Path(folder, "jobs.duckdb"))
            with gridharvest.connect(store) as connection:
                print(shifted(connection, log, series), flush=True)


if __name__ == "__main__":
    main()
