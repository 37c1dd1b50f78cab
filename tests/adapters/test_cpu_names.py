import csv

import pytest

from gridharvest.adapters.cpu_names import canonical_cpu_name
from tests.support.shared import shared


@pytest.mark.parametrize(
    ("canonical", "spellings"),
    [
        ("Intel Xeon E5-2660 v3", ["Intel(R) Xeon(R) CPU E5-2660 v3 @ 2.60GHz", "E5-2660v3", "xeon e5-2660 V3"]),
        ("Intel Xeon E5-2670", ["Intel(R) Xeon(R) CPU E5-2670 0 @ 2.60GHz"]),
        ("Intel Xeon X5650", ["Intel(R) Xeon(R) CPU           X5650  @ 2.67GHz"]),
        ("Intel Xeon Platinum 8592+", ["INTEL(R) XEON(R) PLATINUM 8592+"]),
        ("AMD EPYC 7702P", ["AMD EPYC 7702P 64-Core Processor", "epyc 7702p"]),
        ("AMD EPYC 75F3", ["AMD EPYC 75F3 32-Core Processor"]),
        ("Intel Haswell (virtual)", ["Intel Core Processor (Haswell, no TSX, IBRS)"]),
        ("AMD EPYC Rome (virtual)", ["AMD EPYC-Rome Processor"]),
        ("AMD Opteron 6276", ["AMD Opteron(TM) Processor 6276"]),
    ],
)
def test_spellings_of_one_model(canonical, spellings):
    for spelling in [canonical, *spellings]:
        assert canonical_cpu_name(spelling) == canonical_cpu_name(spelling.replace(" ", "")) == canonical


def test_names_of_no_known_family_stay_as_they_are():
    names = ["cpu-A", "Neoverse-N1", "Intel Xeon CPU @ 2.20GHz", "Intel Xeon CPU @ 2.80GHz"]
    assert list(map(canonical_cpu_name, names)) == names


def test_real_names_mean_the_same_without_their_spaces():
    with shared("data/benchmarks/hs23-wlcg-job-slots.csv").open(encoding="utf-8") as file:
        names = {cell for row in csv.reader(file) for cell in row if cell.startswith(("Intel", "INTEL", "AMD"))}
    assert len(names) > 150
    assert {name for name in names if canonical_cpu_name(name) != canonical_cpu_name(name.replace(" ", ""))} == set()
