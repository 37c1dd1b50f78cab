import pytest

from benchmarks.power_kestrel import Kestrel
from benchmarks.power_specpower import each_result_left_out, hepscore_servers, median_errors
from gridharvest.harvester.user_files.specpower import read_specpower
from tests.support.shared import shared


def test_kestrel_s_later_hours_are_within_five_percent_on_the_real_starts(tmp_path):
    kestrel = Kestrel(shared("data/traces/nrel-kestrel-2024-09.parquet"), tmp_path, search=False)
    error = kestrel.with_real_starts()
    assert len(kestrel.measured_w) == 116
    assert error.mean <= 0.05
    assert error.mean < kestrel.at_a_constant_draw(by_node_time=False)[1].mean
    # With no workloads in the log, the whole way through the store and the engine must come to this plain mean.
    assert error.total == pytest.approx(kestrel.at_a_constant_draw(by_node_time=True)[1].total, abs=0.001)
    assert abs(kestrel.with_simulated_starts().total) <= 0.05


def test_specpower_is_closer_to_unseen_servers_than_the_round_figures():
    table = read_specpower(shared("data/benchmarks/specpower.csv.gz"))
    for servers in (each_result_left_out(table), hepscore_servers(table, shared("data/benchmarks/hs23-scores.csv"))):
        lookup, round_figures = median_errors(servers)
        assert lookup < round_figures
