"""Sites of format 1 give the schedules that release 0.2.0 (commit e5b5901) gave, start by start."""

import zlib
from random import Random

import numpy as np
import pytest

from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import run_jobs

POLICIES = ["fcfs", "easy", "conservative", "sjf", "multifactor"]
POWER = {"off_w": 5, "idle_w": 100, "busy_w": 300, "saving": {"speed": 0.5, "idle_w": 60, "busy_w": 150}}
# The defaults changed since. These are the values that the changelog gives for the earlier schedule.
RELEASED_SHIELDING = {"yield_s": "1d", "lead_s": 0, "recovery_s": "8h", "patience_s": "1d"}
# What `checksum_of_starts` returned for the seeds from 0 on, when this file was run with that commit's source.
RELEASED = [
    2768017054,  868334893, 2523006511, 4157519868,  741936736, 3714960640, 1606764531, 1383249668,
    3219224750, 2433390050,  557535369, 1566971509, 2308977508, 1605759700,  493715581,  306178294,
    2319714140, 4119024657, 2998628707, 4286100447, 2546913438,  898498605,  899530742, 1571932538,
    2597051635,  845670549, 1099259212,  706963496, 1906722170, 2194889121, 2135767111, 1910087332,
    3969756162, 1421339036, 3812499589, 4157502629,  529381656, 4287197016, 2428073315, 1028294778,
]  # fmt: skip


def random_site(draw, policy):
    def sometimes(value, otherwise):
        return value if draw.random() < 0.35 else otherwise

    nodes = [
        {
            "name": f"type{index}",
            "count": draw.randint(4, 16),
            "cores": draw.choice([1, 8, 16]),
            "placement": draw.choice(["shared"] * 4 + ["whole", "pooled"]),
            "memory_gib": sometimes(draw.choice([24, 48]), None),
            "speed": sometimes(draw.choice([0.8, 1.5]), 1),
            "power": POWER,
        }
        for index in range(sometimes(3, 1))
    ]
    scheduler = {
        "policy": policy,
        "limits": sometimes([{"per": "user", "jobs": 4}, {"queue": "b", "cores": 48}], []),
        "drain_s": sometimes(4000, 0),
        "dispatch_delay_s": sometimes(5, 0),
        "capacity": sometimes([{"share": 0.9}], []),
        "holds": sometimes([{"share": 0.1, "mean_s": 600}], []),
        "priority": {"queues": {"a": 1000}, "size_s": 300, "length": sometimes(0.2, 0)},
    }
    return Site(
        name="old", nodes=nodes, scheduler=scheduler, downtime=sometimes([{"start": 50_000, "end": 60_000}], [])
    )


def synthetic_jobs(draw, site, count=1500):
    cores = np.minimum(draw.choices([1, 1, 2, 3, 4, 8, 12, 16, 32], k=count), max(site.cores // 2, 1))
    run_s = 10 * np.array(draw.choices(range(1, 300), k=count))
    mean_gap_s = round((cores * run_s).mean() / site.cores / 0.75)
    return Jobs.of(
        np.cumsum(draw.choices(range(2 * mean_gap_s + 1), k=count)),
        run_s,
        cores,
        limit_s=np.ceil(run_s * draw.choices([1, 2, 3], k=count) / 900) * 900,
        memory_bytes=cores * draw.choices([2**30, 2**31, 2**32], k=count),
        speed=1,
        user=draw.choices("abcdefgh", k=count),
        queue=draw.choices("ab", k=count),
        declared=draw.choices([True, False], k=count),
    )


def checksum_of_starts(seed):
    draw = Random(seed)
    site = random_site(draw, POLICIES[seed % len(POLICIES)])
    windows = [{"hours": [13, 17], "method": draw.choice(["stop", "saving", "both"]), "share": 0.25}]
    scenario = DemandResponse(windows=windows, shielding=RELEASED_SHIELDING) if draw.random() < 0.25 else None
    start_s = run_jobs(synthetic_jobs(draw, site), site, scenario=scenario).start_s
    return zlib.crc32(np.rint(1000 * np.nan_to_num(start_s)).astype("<i8").tobytes())


@pytest.mark.parametrize("seed", range(len(RELEASED)))
def test_a_site_of_format_1_gives_the_released_schedule(seed):
    assert checksum_of_starts(seed) == RELEASED[seed]
