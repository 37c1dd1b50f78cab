"""For docs/evidence.md: the grades of a base run, held against what really happened under other rules.

uv run python -m benchmarks.verdict_trials [FOLDER ...]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from tabulate import tabulate

import gridharvest
from benchmarks.slurm_trials import CAMPUS, CENTRES, SITE, mean_waits

# A simulated mean wait is right, and a real one has not changed, within this share or so many seconds.
SHARE = 0.25
SECONDS = 10


def grades(base: Path, *, with_rules: bool) -> dict[str, str]:
    """Return the grade that `calibrate` gives each queue, from the base run alone. With rules nothing is fitted."""
    with TemporaryDirectory() as folder:
        gridharvest.import_files([base / "sacct.txt.gz"], store := Path(folder, "jobs.duckdb"), site=SITE)
        if with_rules:
            gridharvest.import_rules([base / "rules"], store, site=SITE)
        with gridharvest.connect(store) as connection:
            return dict(gridharvest.calibrate(connection, search=not with_rules).trust.queues)


def is_near(estimate: pd.Series, real: pd.Series) -> pd.Series:
    return (estimate - real).abs() <= (SHARE * real).clip(lower=SECONDS)


def what_ifs(trials: Path) -> pd.DataFrame:
    """Return a row for each queue in each run but the base: its `grade` with rules, and how the what-if came out."""
    graded = pd.Series(grades(trials / "base", with_rules=True), name="grade")
    base = mean_waits(trials, "base")
    rows = []
    for run in sorted({file.parent.name for file in trials.glob("*/sacct.txt.gz")} - {"base"}):
        waits = mean_waits(trials, run)
        change = waits - base
        changed = ~is_near(waits["real"], base["real"])
        judged = waits.assign(
            centre=trials.name,
            run=run,
            right=is_near(waits["simulated"], waits["real"]),
            changed=changed,
            right_direction=changed & (change["simulated"] * change["real"] > 0),
        )
        rows.append(judged.join(graded, how="inner"))
    return pd.concat(rows).rename_axis("queue").reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description="Check verdicts against trials on a real Slurm.")
    every_folder = [folder for folder in (CAMPUS, *sorted(CENTRES.iterdir())) if (folder / "base").exists()]
    parser.add_argument("folders", nargs="*", type=Path, default=every_folder)
    folders = parser.parse_args().folders
    rows = pd.concat(map(what_ifs, folders))
    print(tabulate(rows, "keys", "github", floatfmt=".0f", showindex=False), end="\n\n")
    totals = rows.assign(cases=1).groupby("grade")[["cases", "right", "changed", "right_direction"]].sum()
    print(tabulate(totals, "keys", "github"), end="\n\n")
    for folder in folders:
        print(f"{folder.name} without rules: {grades(folder / 'base', with_rules=False)}")


if __name__ == "__main__":
    main()
