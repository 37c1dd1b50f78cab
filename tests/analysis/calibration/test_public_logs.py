"""Every public log with waits is held to its row in the manual."""

import re

import pytest

from benchmarks.calibrate_fidelity import LOGS, floor_missed, validated
from tests.support.docs import ROOT
from tests.support.shared import shared

pytestmark = pytest.mark.long


@pytest.mark.parametrize("name", LOGS)
def test_a_public_log_is_fitted_as_well_as_the_manual_says(name):
    page = (ROOT / "docs/evidence.md").read_text(encoding="utf-8")
    manual = page.partition("### Fitted models on public logs")[2].partition("\n### ")[0]
    (row,) = re.findall(rf"^\| {re.escape(name)} \|( \d.*)\|$", manual, re.MULTILINE)
    *figures, below_floor, _ = (cell.strip() for cell in row.split("|"))
    daily, no_queue_daily, ks, easy_ks, mean, easy_mean = map(float, figures)
    file, columns = LOGS[name]

    result = validated(shared(f"data/{file}"), columns)

    assert result.no_queue.daily_accuracy == pytest.approx(no_queue_daily, abs=0.001)
    assert (result.easy.wait_ks, result.easy.mean_wait_ratio) == pytest.approx((easy_ks, easy_mean), abs=0.01)
    assert set(floor_missed(result)) <= set(below_floor.split(", "))
    assert result.model.daily_accuracy >= daily - 0.01
    assert result.model.wait_ks <= ks + 0.01
    assert abs(result.model.mean_wait_ratio - 1) <= abs(mean - 1) + 0.05
