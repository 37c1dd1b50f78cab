"""Hold the SPECpower lookup, and the round figures that it replaces, against servers that it has not seen."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.common.specpower import SpecPower
from gridharvest.harvester.user_files.specpower import read_specpower
from gridharvest.simulator.model.power import assumed_power

DATA = Path(__file__).parents[2] / "shared/data/benchmarks"


def each_result_left_out(table: SpecPower) -> pd.DataFrame:
    """Return the busy watts of each server in the table, beside what the others of its CPU model give."""
    rows = []
    for model, results in table.models.items():
        for place, result in enumerate(results):
            cores = round(result.chips * result.cores)
            if found := SpecPower({model: [*results[:place], *results[place + 1 :]]}).lookup(model, cores):
                rows.append((model, cores, result.busy_w, found.busy_w))
    return pd.DataFrame(rows, columns=["model", "cores", "measured_w", "lookup_w"])


def hepscore_servers(table: SpecPower, scores: Path) -> pd.DataFrame:
    """Return the same for the servers whose sites measured them under HEPScore23, if the table has their CPU."""
    servers = pd.read_csv(scores).query("electric_power_mean > 0")
    rows = []
    for cpu, cores, measured_w in servers[["CPU", "Ncores", "electric_power_mean"]].itertuples(index=False):
        if found := table.lookup(model := canonical_cpu_name(cpu), cores):
            rows.append((model, cores, measured_w, found.busy_w))
    return pd.DataFrame(rows, columns=["model", "cores", "measured_w", "lookup_w"])


def median_errors(servers: pd.DataFrame) -> list[float]:
    """Return the median relative error of the lookup, and that of the round figures."""
    round_w = servers["cores"].map(lambda cores: assumed_power(cores).busy_w)
    return [float(np.median(abs(watts / servers["measured_w"] - 1))) for watts in (servers["lookup_w"], round_w)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    table = read_specpower(DATA / "specpower.csv.gz")
    at_sites = hepscore_servers(table, DATA / "hs23-scores.csv")
    print(tabulate(at_sites.to_dict("list"), "keys", "github"), end="\n\n")
    rows = [
        [name, len(servers), *(f"{error:.0%}" for error in median_errors(servers))]
        for name, servers in (("The table's own, each left out", each_result_left_out(table)), ("At sites", at_sites))
    ]
    print(tabulate(rows, ["Servers", "Count", "Median error of the lookup", "Of the round figures"], "github"))


if __name__ == "__main__":
    main()
