"""The grades and the sentence, on synthetic waits."""

import numpy as np
import pytest

from gridharvest.analysis.calibration.causes.shares import Causes, Waiting
from gridharvest.analysis.calibration.grades import Evidence
from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.calibration.rerun import Run
from gridharvest.analysis.calibration.verdict import judge
from gridharvest.simulator.jobs import Jobs
from tests.support.sites import site_of

COUNT = 2000
WAIT_S = np.random.default_rng(0).exponential(20, COUNT)
PLACE = np.arange(COUNT)


def verdict(model_s, real_s=WAIT_S, *, given_s=0, gap_s=5, queue=None, declared=True, unexplained=0, **scheduler):
    jobs = Jobs.of(gap_s * PLACE, 30, 1, queue=queue)
    site = site_of(1, **scheduler)
    evidence = Evidence(
        site, declared, History(jobs, real_s), Run(model_s, jobs.run_s), np.broadcast_to(given_s, COUNT)
    )
    return judge(evidence, Waiting(Causes(1 - unexplained, 0, 0, unexplained, []), {}))


@pytest.mark.parametrize(
    ("result", "grade", "reason"),
    [
        (lambda: verdict(1.05 * WAIT_S), "good", ""),
        (lambda: verdict(1.3 * WAIT_S), "rough", "on average"),
        (lambda: verdict(0.4 * WAIT_S), "poor", "on average"),
        (lambda: verdict(np.full(COUNT, 20.0)), "poor", "curve"),
        (lambda: verdict(WAIT_S, unexplained=0.3), "rough", "nothing in it explains 30%"),
        (lambda: verdict(WAIT_S, unexplained=0.6), "poor", "nothing in it explains 60%"),
        (lambda: verdict(WAIT_S, holds=[{"share": 1, "mean_s": 15}]), "poor", "random holds"),
        (lambda: verdict(np.where(PLACE % 10, WAIT_S, np.nan)), "poor", "cannot run 10%"),
        (lambda: verdict(np.full(COUNT, 1000.0), 1000 + WAIT_S, given_s=1000), "poor", "queue for 0 s"),
        (lambda: verdict(WAIT_S, np.zeros(COUNT)), "poor", "the real ones for 0 s"),
        (lambda: verdict(*[100.0 * (PLACE < 29)] * 2), "not judged", "fewer than 30"),
        (lambda: verdict(WAIT_S, gap_s=0.2), "good", ""),
        (lambda: verdict(WAIT_S, gap_s=0.2, declared=False), "not judged", "it takes 16."),
        (lambda: verdict(WAIT_S, declared=False), "good", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_grades(result, grade, reason):
    judged = result()
    assert judged.grade == grade
    assert reason in judged.reason
    assert str(judged).startswith("The log is too short to tell") == (grade == "not judged")


def test_one_sentence_says_what_to_trust_in_which_queue():
    queue = np.where(PLACE < 20, "debug", np.array(["cpu", "gpu", "long"])[PLACE % 3])
    judged = verdict(WAIT_S * np.array([1, 1.35, 3])[PLACE % 3], queue=queue)
    assert str(judged) == (
        "Trust this model for what-ifs about nodes, load, caps and shares in the queue cpu; only for the direction of "
        "a change in the queue gpu; do not trust it in the queue long; the log is too short to tell for the queue "
        "debug."
    )
    assert judged.trust(None).queues == {"cpu": "good", "gpu": "rough", "long": "poor", "debug": "not judged"}


def test_a_fitted_model_that_is_poor_on_the_whole_is_good_in_no_queue():
    queue = np.array(["a", "b"])[PLACE % 2]
    judged = verdict(WAIT_S * np.array([1, 5])[PLACE % 2], queue=queue, declared=False)
    assert list(judged.queues["grade"]) == ["rough", "poor"]
