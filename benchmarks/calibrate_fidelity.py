"""The fidelity table of docs/calibration.md: `validate` on each public SWF log that has waits."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from joblib import Parallel, delayed
from tabulate import tabulate

import gridharvest
from gridharvest.analysis.calibration.validate import validate

LOGS = Path(__file__).parents[2] / "shared/data/swf"
COLUMNS = ["Log", "Run", "Daily", "Weekly", "Wait KS", "Mean wait ratio", "Floor missed", "Goal missed"]


def rows(log: Path) -> list[list[object]]:
    with TemporaryDirectory() as folder:
        gridharvest.import_files([log], store := Path(folder, "jobs.duckdb"))
        with gridharvest.connect(store) as connection:
            if not connection.execute("SELECT 1 FROM jobs WHERE wait_s > 0 LIMIT 1").fetchall():
                return []
            result = validate(connection)
    model, easy = result.model, result.easy
    floor = {
        "weekly": model.weekly_accuracy > 0.95,
        "KS": model.wait_ks < easy.wait_ks,
        "mean": abs(model.mean_wait_ratio - 1) < abs(easy.mean_wait_ratio - 1),
    }
    goal = {
        "KS": model.wait_ks <= 0.05,
        "mean": abs(model.mean_wait_ratio - 1) <= 0.25,
        "daily": model.daily_accuracy > max(0.95, easy.daily_accuracy, result.no_queue.daily_accuracy),
    }
    table = [
        ["", run, score.daily_accuracy, score.weekly_accuracy, score.wait_ks, score.mean_wait_ratio]
        for run, score in (("model", model), ("no queue", result.no_queue), ("plain EASY", easy))
    ]
    table[0][0] = log.name.split(".")[0]
    table[0] += [", ".join(name for name, met in targets.items() if not met) or "none" for targets in (floor, goal)]
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path, default=sorted(LOGS.glob("*.swf*")))
    tables = Parallel(n_jobs=2)(delayed(rows)(log) for log in parser.parse_args().logs)
    print(tabulate([row for table in tables for row in table], COLUMNS, "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
