"""The process that makes one round of forecasts for the daemon, at a low priority."""

import json
import os
from argparse import ArgumentParser
from pathlib import Path

_NICENESS = 10


def write_round(store: Path, out: Path) -> None:
    """Write a JSON file with new `rows` for `forecast_records`, and the `failures`, each a site and its reason."""
    # Imported only now, so that they are loaded, and their threads started, at the low priority.
    from gridharvest.analysis.forecasting.samples import sample_forecasts, sites_with_new_jobs
    from gridharvest.common.errors import AnalysisError
    from gridharvest.harvester.harvesting.checking import describe_failure
    from gridharvest.store.reading import connect_in_background

    rows = []
    failures = []
    with connect_in_background(store) as connection:
        for site in sites_with_new_jobs(connection):
            # One site must not keep the others' forecasts out.
            try:
                sample = sample_forecasts(connection, site)
            except Exception as error:
                failures.append((site, str(error) if isinstance(error, AnalysisError) else describe_failure(error)))
            else:
                rows += json.loads(sample.to_json(orient="records", date_format="iso", date_unit="us"))
    out.write_text(json.dumps({"rows": rows, "failures": failures}), encoding="utf-8")


if __name__ == "__main__":
    os.nice(_NICENESS)
    parser = ArgumentParser()
    parser.add_argument("--store", type=Path)
    parser.add_argument("--out", type=Path)
    write_round(**vars(parser.parse_args()))
