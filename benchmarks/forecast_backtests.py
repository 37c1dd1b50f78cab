"""For docs/evidence.md: `validate --forecasts` on each that has waits."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from calibrate_fidelity import DATA, LOGS
from tabulate import tabulate

import gridharvest

FILES = {name.removesuffix(" (set aside)"): file for name, file in LOGS.items()}
COLUMNS = ["Log", "Error", "Time limits", "Recent median", "Within two", "In the interval"]


def scores(log: Path, columns: dict[str, str]) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        gridharvest.import_files([log], store := Path(folder, "jobs.duckdb"), columns=columns)
        with gridharvest.connect(store) as connection:
            return gridharvest.backtest(connection).scores


def row(name: str, of_jobs: pd.DataFrame) -> list[str]:
    by_answer = of_jobs.set_index("answer").reindex(["forecast", "time limits", "recent median"])
    errors = ["" if pd.isna(error) else f"{error:.2f}" for error in by_answer["log_error"]]
    return [name, *errors, *(f"{by_answer.loc['forecast', share]:.0%}" for share in ("within_two", "coverage"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=list(FILES), help=f"any of: {', '.join(FILES)}")
    by_log = {name: scores(DATA / FILES[name][0], FILES[name][1]) for name in parser.parse_args().logs}
    for jobs in ("waiting", "new"):
        table = [row(name, each[each["jobs"] == jobs]) for name, each in by_log.items()]
        print(f"{jobs.title()} jobs\n\n{tabulate(table, COLUMNS, 'github', disable_numparse=True)}\n")


if __name__ == "__main__":
    main()
