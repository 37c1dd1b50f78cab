"""Priorities and backfill, worked out on paper. A row is a job's submission, run time and cores."""

import pytest

from gridharvest.simulator.jobs import InitialState, PastUsage
from gridharvest.simulator.running import run_jobs
from tests.simulator.paper import Doing, site_with, start_what_fits
from tests.support.sites import jobs_of, site_of, starts

ACCOUNTS = [
    {"name": "physics", "shares": 3, "users": {"ann": 1, "bob": 1}},
    {"name": "biology", "shares": 1, "users": {"cat": 1}},
]


def weighted(**weights):
    return {"policy": "slurm", "weights": weights}


def priorities(site, jobs, at_s=0, initial=None):
    """Return each job's priority at this time, until which none starts."""
    seen = []

    def schedule(cluster):
        if cluster.now < at_s:
            cluster.wake_at(at_s)
            return
        if not seen:
            seen.extend(cluster.priority(job) for job in cluster.waiting)
        start_what_fits(cluster)

    run_jobs(jobs, site, Doing(schedule), initial=initial)
    return seen


def fair_share_factors(usage, accounts=ACCOUNTS, **weights):
    """Return the factor of the user in each row of past usage."""
    site = site_with(accounts=accounts, scheduler=weighted(fair_share=1, **weights))
    users, groups, *_ = zip(*usage, strict=True)
    jobs = jobs_of(*[(0, 1, 1)] * len(usage), user=list(users), group=list(groups))
    return priorities(site, jobs, initial=InitialState(0, usage=[PastUsage(*row) for row in usage]))


USAGE = [("ann", "physics", 0, 500), ("bob", "physics", 0, 100), ("cat", "biology", 0, 400)]


def test_fair_tree_ranks_all_users_of_the_better_account_first():
    # Shares over usage are 0.75 / 0.6 for physics and 0.25 / 0.4 for biology. So ann beats cat, who used less.
    assert fair_share_factors(USAGE) == pytest.approx([2 / 3, 3 / 3, 1 / 3])


def test_tied_users_share_a_rank_and_use_up_places():
    usage = [("ann", "lab", 0, 100), ("bob", "lab", 0, 100), ("cat", "lab", 0, 400)]
    assert fair_share_factors(usage, []) == pytest.approx([3 / 3, 3 / 3, 1 / 3])


def test_the_classic_formula_draws_a_user_s_usage_towards_the_account_s():
    ann = 0.5 + (0.6 - 0.5) / 2
    bob = 0.1 + (0.6 - 0.1) / 2
    expected = [2 ** (-ann / 0.375), 2 ** (-bob / 0.375), 2 ** (-0.4 / 0.25)]
    assert fair_share_factors(USAGE, formula="classic") == pytest.approx(expected)


@pytest.mark.parametrize(("half_life_s", "anns_part"), [(300, 250 / 1000), (0, 1000 / 1750)])
def test_usage_halves_with_each_half_life(half_life_s, anns_part):
    usage = [("ann", None, -600, 1000), ("bob", None, 0, 750)]
    expected = [2 ** (-anns_part / 0.5), 2 ** (-(1 - anns_part) / 0.5)]
    assert fair_share_factors(usage, [], formula="classic", half_life_s=half_life_s) == pytest.approx(expected)


@pytest.mark.parametrize("formula", ["fair_tree", "classic"])
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        # By 300 s, ann's job has used 600 core-seconds and bob's 300. Both are still running then.
        ({}, [410, 400]),
        ({"partitions": [{"name": "all", "billing": {"cores": 1, "gpus": 2}}]}, [400, 410]),
        ({"qos": [{"name": "cheap", "usage_factor": 0.25}]}, [400, 410]),
    ],
)
def test_billed_usage_accrues_while_jobs_run(formula, keys, expected):
    site = site_with({"cores": 3, "gpus": 1}, scheduler=weighted(fair_share=1000, formula=formula), **keys)
    rows = (0, 10_000, 2), (0, 400, 1), (1, 10, 1), (2, 10, 1)
    asked = {"user": ["ann", "bob"] * 2, "gpus": [0, 1, 0, 0], "qos": ["cheap", None, None, None]}
    assert starts(site, *rows, **asked)[2:] == expected


@pytest.mark.parametrize(
    ("at_s", "favor_small", "age", "size"),
    [(700, False, 600 / 1200, (2 / 4 + 4 / 16) / 2), (5000, True, 1, 1 - (2 / 4 + 4 / 16) / 2)],
)
def test_the_weighted_priority_is_the_sum_of_its_factors(at_s, favor_small, age, size):
    site = site_with(
        {"count": 4, "cores": 4},
        partitions=[{"name": "batch", "priority": 2}, {"name": "debug", "priority": 10}],
        qos=[{"name": "normal", "priority": 1}, {"name": "high", "priority": 4}],
        scheduler=weighted(age=1000, size=800, qos=400, partition=100, max_age_s=1200, favor_small=favor_small),
    )
    found = priorities(site, jobs_of((0, 1, 4), nodes=2, qos="normal"), at_s)
    assert found == pytest.approx([1000 * age + 800 * size + 400 / 4 + 100 * 2 / 10])


def test_age_counts_from_the_begin_time():
    site = site_with(scheduler=weighted(age=1200, max_age_s=1200))
    assert priorities(site, jobs_of((0, 1, 1), (0, 1, 1), begin_s=[0, 450]), 600) == pytest.approx([600, 150])


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("submission+none", [0, 120, 420, 520]),
        ("submission+easy", [0, 120, 420, 3]),
        ("shortest+none", [0, 330, 120, 220]),
        ("Shortest + EASY", [0, 220, 120, 3]),
        # Each job is booked as it comes, so the order has nothing to choose between.
        ("shortest+conservative", [0, 120, 420, 3]),
        # At the first backfill pass, after 30 s, the last job no longer fits into the gap.
        ("shortest+periodic", [0, 330, 120, 220]),
        ("weighted+easy", [0, 120, 420, 3]),
    ],
)
def test_any_order_goes_with_any_backfill_rule(policy, expected):
    assert starts(site_of(2), (0, 120, 1), (1, 300, 2), (2, 100, 2), (3, 110, 1), policy=policy) == expected


@pytest.mark.parametrize(
    ("settings", "run_s", "expected"),
    [
        ({}, 50, [650, 30]),
        ({"backfill_interval_s": 100}, 50, [650, 100]),
        ({"backfill_depth": 1}, 50, [650, 750]),
        ({"backfill_depth": 2}, 50, [650, 30]),
        # The wide job could start at 650 s. Beyond the window it gets no booking, and a long job may delay it.
        ({"backfill_window_s": 700}, 1000, [650, 750]),
        ({"backfill_window_s": 500}, 1000, [1030, 30]),
        # Its booking is rounded down to 600 s, which a job from 30 s to 630 s would reach into.
        ({"backfill_resolution_s": 60}, 600, [650, 750]),
        ({"backfill_resolution_s": 10}, 600, [650, 30]),
    ],
)
def test_the_settings_of_periodic_backfill(settings, run_s, expected):
    site = site_of(2, policy="slurm", **settings)
    assert starts(site, (0, 650, 1), (1, 100, 2), (2, run_s, 1))[1:] == expected


@pytest.mark.parametrize(("policy", "expected"), [("easy", 2), ("slurm", 600)])
def test_periodic_backfill_books_a_whole_node_even_for_a_part_of_it(policy, expected):
    assert starts(site_with({"cores": 4}), (0, 600, 3), (1, 100, 2), (2, 1000, 1), policy=policy) == [0, 600, expected]


@pytest.mark.parametrize(("run_s", "expected"), [(59, 60), (60, 90)])
def test_a_job_that_ends_at_a_backfill_pass_is_still_on_its_node(run_s, expected):
    rows = (0, 600, 1), (0, run_s, 1), (1, 100, 2), (40, 10, 1)
    assert starts(site_of(2, policy="slurm"), *rows)[3] == expected


def test_the_greedy_rule_lets_any_job_that_fits_delay_the_first():
    assert starts(site_of(2), (0, 100, 1), (1, 10, 2), (2, 500, 1), policy="submission+greedy") == [0, 502, 2]


def test_the_size_factor_goes_by_what_a_job_asked_for():
    site = site_with({"count": 4, "cores": 4}, scheduler=weighted(size=1600))
    jobs = jobs_of((0, 1, 8), (0, 1, 8), asked_cores=[0, 2], asked_nodes=[0, 1])
    assert priorities(site, jobs) == pytest.approx([1600 * (2 / 4 + 8 / 16) / 2, 1600 * (1 / 4 + 2 / 16) / 2])


@pytest.mark.parametrize(("users", "first"), [(None, "ann"), ({"ann": 1, "bob": 9}, "bob")])
def test_users_at_the_top_have_their_shares_whatever_their_group(users, first):
    site = site_with(users=users, scheduler=weighted(fair_share=1000))
    jobs = jobs_of(
        (0, 300, 1),
        (0, 200, 1),
        (0, 150, 1),
        (1, 10, 1),
        (2, 10, 1),
        user=["bob", "ann", "cat", "ann", "bob"],
        group="unix",
    )
    start_s = run_jobs(jobs, site).start_s
    assert {"ann": start_s[3], "bob": start_s[4]}[first] == 650


@pytest.mark.parametrize(
    "earlier",
    [
        {"qos": {"high": 0, "low": 5}},
        {"weights": {"qos": 0}},
        {"weights": {"age": 10**9}},
        {"weights": {"qos": 0, "fair_share": 10}, "accounts": {"physics": 0}},
    ],
)
@pytest.mark.parametrize(("until", "expected"), [(599, [700, 600]), (601, [600, 700])])
def test_earlier_priorities_hold_until_their_time(earlier, until, expected):
    site = site_with(
        qos=[{"name": "high", "priority": 5}, {"name": "low"}],
        accounts=ACCOUNTS,
        scheduler=weighted(qos=1000),
        earlier_priorities=[{"until": until, **earlier}],
    )
    who = {"qos": ["low", "low", "high"], "user": ["cat", "cat", "ann"], "group": ["biology", "biology", "physics"]}
    assert starts(site, (0, 600, 1), (1, 100, 1), (200, 100, 1), **who)[1:] == expected


@pytest.mark.parametrize(("third_end_s", "expected"), [(1000, 30), (1200, 850)])
def test_slurm_books_at_the_last_end_of_a_batch(third_end_s, expected):
    """After a first end at 100 s, batches end at 150, 180, 240, 360, 600 and 1,080 s. The wide job fits from 800 s."""
    site = site_of(4, policy="slurm", backfill_resolution_s=1)
    rows = (0, 100, 1), (0, 800, 1), (0, third_end_s, 1), (1, 50, 3), (2, 900, 1)
    assert starts(site, *rows)[4] == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"main_pass_delay_s": 1}, [2, 13, 24]), ({"main_pass_gap_s": 15}, [1, 16, 31])],
)
def test_slurms_main_pass_takes_its_time(settings, expected):
    site = site_of(1, policy="slurm", backfill_interval_s=1000, **settings)
    assert starts(site, (0, 1, 2), *[(1, 10, 1)] * 3)[1:] == expected


def test_where_age_has_no_weight_a_released_job_keeps_its_place():
    assert starts(site_of(1, policy="slurm"), (0, 100, 1), (1, 10, 1), (2, 10, 1), depends_on=[(1, 0)]) == [0, 100, 110]


def test_conservative_backfill_gives_up_on_jobs_whose_nodes_have_retired():
    site = site_with({"name": "old", "cores": 4, "until": 50}, {"name": "new"})
    outcome = run_jobs(jobs_of((0, 100, 4), (1, 10, 4), (2, 10, 4), (3, 10, 1)), site, "conservative")
    assert outcome.summary().unfit_jobs == 2


@pytest.mark.parametrize(("ann_s_model", "first"), [("v100", "ann"), ("a100", "bob"), (None, "bob")])
def test_a_gpu_is_billed_by_its_model(ann_s_model, first):
    """Bob is billed 4 a second, and Ann 1, 10, or the mean of 5.5."""
    site = site_with(
        *({"name": model, "cores": 4, "gpus": 1, "gpu_model": model} for model in ("a100", "v100")),
        partitions=[{"name": "gpu", "billing": {"cores": 1, "gpus:A100": 9}}],
        scheduler=weighted(fair_share=1000),
    )
    rows = (0, 400, 1), (0, 400, 4), (1, 10, 8), (1, 10, 8)
    start_s = starts(site, *rows, user=["ann", "bob"] * 2, gpus=[1, 0, 0, 0], gpu_model=[ann_s_model, None, None, None])
    assert {"ann": start_s[2], "bob": start_s[3]}[first] == 400
