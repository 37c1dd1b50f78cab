"""Synthetic jobs of the last days, with something to show in every site figure."""

import random
from datetime import timedelta


def troubled_week(now):
    """Four days on six sound hosts and `slow`, which takes 50% longer. In the last hour, `hole` fails 40 jobs."""
    draw = random.Random(0)

    def job(host, hours_ago, wall_s, state="completed", **columns):
        start = now - timedelta(hours=hours_ago, seconds=wall_s)
        return {
            "site": "north",
            "queue": "long",
            "group_name": draw.choice(["physics", "biology"]),
            "user_name": draw.choice(["mgarcia", "okonkwo"]),
            "workload": "fold",
            "host": host,
            "state": state,
            "cores": 4,
            "billing": 4,
            "submitted_at": start - timedelta(seconds=600),
            "eligible_at": start - timedelta(seconds=300),
            "started_at": start,
            "ended_at": start + timedelta(seconds=wall_s),
            "energy_j": 100 * wall_s,
        } | columns

    factors = {f"n{number}": 1 for number in range(6)} | {"slow": 1.5}
    jobs = [
        job(host, 1.5 + 2 * turn, round(3000 * factor * draw.lognormvariate(0, 0.03)))
        for host, factor in factors.items()
        for turn in range(48)
    ]
    jobs += [job("hole", 0.1 + turn / 100, 3, "failed") for turn in range(40)]
    return [*jobs, job("g1", 3, 3600, gpus=2, queue="gpu", workload="train")]
