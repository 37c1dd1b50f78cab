"""For docs/evidence.md: `validate` on each public log that has waits."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

import gridharvest
from gridharvest.analysis.calibration.validate import Validation, validate

DATA = Path(__file__).parents[2] / "shared/data"
# Each log's file under DATA, and the columns that its import must be told.
LOGS: dict[str, tuple[str, dict[str, str]]] = {
    "CEA Curie": ("swf/cea-curie.swf.gz", {}),
    "Kestrel": ("traces/nrel-kestrel-2024-09.parquet", {}),
    "KTH SP2": ("swf/kth-sp2.swf.gz", {}),
    "Lonestar6": ("traces/tacc-lonestar6-a100.log.xz", {}),
    "MetaCentrum": ("swf/metacentrum-2009.swf.gz", {}),
    "OSC": ("swf/osc.swf.gz", {}),
    "SDSC Blue": ("swf/sdsc-blue.swf.gz", {}),
    "ThetaGPU": ("traces/alcf-thetagpu-2023.csv.xz", {"new_status": "state", "gpu_num": ""}),
    "CERIT-SC (set aside)": ("traces/cerit-sc-2013.swf.xz", {}),
    "Theta (set aside)": ("traces/alcf-theta-2022.swf.xz", {}),
}
COLUMNS = ["Log", "Daily", "No queue", "KS", "EASY", "Mean", "EASY", "Floor missed", "Goal missed"]


def validated(log: Path, columns: dict[str, str]) -> Validation:
    with TemporaryDirectory() as folder:
        gridharvest.import_files([log], store := Path(folder, "jobs.duckdb"), columns=columns)
        with gridharvest.connect(store) as connection:
            return validate(connection)


def floor_missed(result: Validation) -> list[str]:
    """Return the scores in which the model does worse than a baseline."""
    model, easy = result.model, result.easy
    met = {
        "daily": model.daily_accuracy >= result.no_queue.daily_accuracy - 0.01,
        "KS": model.wait_ks <= easy.wait_ks,
        "mean": abs(model.mean_wait_ratio - 1) <= abs(easy.mean_wait_ratio - 1),
    }
    return [score for score, is_met in met.items() if not is_met]


def goal_missed(result: Validation) -> list[str]:
    met = {"KS": result.model.wait_ks <= 0.05, "mean": abs(result.model.mean_wait_ratio - 1) <= 0.25}
    return [score for score, is_met in met.items() if not is_met]


def row(name: str, result: Validation) -> list[str]:
    model, easy = result.model, result.easy
    shares = model.daily_accuracy, result.no_queue.daily_accuracy, model.wait_ks, easy.wait_ks
    return [
        name,
        *(f"{share:.3f}" for share in shares),
        *(f"{score.mean_wait_ratio:.2f}" for score in (model, easy)),
        *(", ".join(missed(result)) or "none" for missed in (floor_missed, goal_missed)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=list(LOGS), help=f"any of: {', '.join(LOGS)}")
    table = []
    for name in parser.parse_args().logs:
        file, columns = LOGS[name]
        table.append(row(name, validated(DATA / file, columns)))
    print(tabulate(table, COLUMNS, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
