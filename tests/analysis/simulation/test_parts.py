"""Long inputs are read and written in parts, which must not show in the results."""

import pandas as pd
import pytest

from gridharvest.analysis.demand_response.indexes import flattened
from gridharvest.analysis.simulation import replay
from gridharvest.analysis.simulation.simulate import simulate
from gridharvest.harvester.user_files.results import write_table
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.store.reading import connect

SITE = Site.model_validate(
    {
        "name": "small",
        "nodes": [{"name": "all", "count": 4, "cores": 4}],
        "scheduler": {"holds": [{"share": 0.3, "mean_s": 100}]},
    }
)
SCENARIO = DemandResponse.model_validate(
    {
        "accept": {"share": 0.5},
        "windows": [{"start": "2025-01-01T00:10Z", "end": "2025-01-01T01:00Z", "method": "saving", "cap_w": 130}],
        "tariff": [0.1 * hour for hour in range(24)],
    }
)


def test_small_parts_give_the_same_results(store, monkeypatch):
    # More users than fit in one byte.
    rows = [f"{n},2025-01-01T00:{n // 6:02}:00Z,{100 + n * 37 % 500},{1 + n % 5},user{n % 200}" for n in range(300)]
    store.load_text("\n".join(["job_id,submitted_at,wall_s,cores,user_name", *rows]), "jobs.csv")
    with connect(store.path) as connection:
        whole = simulate(connection, SITE, demand_response=SCENARIO)
        expected = whole.jobs, whole.power, whole.response.users
        monkeypatch.setattr("gridharvest.analysis.simulation.results._JOBS_AT_A_TIME", 7)
        monkeypatch.setattr(replay, "_ROWS_AT_A_TIME", 11)
        parted = simulate(connection, SITE, demand_response=SCENARIO)
        write_table(parted.jobs_in_parts(), store.folder / "parted.csv")
    write_table([whole.jobs], store.folder / "whole.csv")
    assert (store.folder / "parted.csv").read_text() == (store.folder / "whole.csv").read_text()
    assert flattened(parted.response.figures) == pytest.approx(flattened(whole.response.figures))
    assert list(parted.replay.jobs.user) == [f"user{n % 200}" for n in range(300)]
    for found, wanted in zip((parted.jobs, parted.power, parted.response.users), expected, strict=True):
        pd.testing.assert_frame_equal(found, wanted)
