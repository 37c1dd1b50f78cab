"""Benchmark scores per core, for CPU models, hosts or sites."""

from pathlib import Path

import pandas as pd

from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.adapters.tables.reading import Kind
from gridharvest.common.errors import InputError
from gridharvest.harvester.user_files.tables import read_user_table


def read_scores(path: Path, by: str) -> pd.DataFrame:
    kinds = {by: Kind.TEXT, "CPU": Kind.TEXT} | dict.fromkeys(("db12", "hs23", "Score/Ncores"), Kind.NUMBER)
    scores = read_user_table(path, kinds, []).reindex(columns=list(kinds))
    scores = scores.astype({by: "str", "CPU": "str"})
    # The names in HEPiX's published HEPScore23 table.
    scores = scores.fillna({"cpu_model": scores["CPU"], "hs23": scores["Score/Ncores"]}).dropna(subset=by)
    if scores[["db12", "hs23"]].isna().all(axis=None):
        raise InputError(f"{path}: no scores; the file needs the column {by}, and db12 or hs23")
    return scores.assign(cpu_model=scores[by].map(canonical_cpu_name)) if by == "cpu_model" else scores
