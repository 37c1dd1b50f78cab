"""Synthetic jobs and sites for timing the engine."""

import numpy as np

from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.site import Site

GIB = 2**30
FIRST_SUBMISSION = 1.7e9


def plain_site(count: int, cores: int = 1, memory_gib: float | None = None, **scheduler) -> Site:
    nodes = {"name": "all", "count": count, "cores": cores, "memory_gib": memory_gib}
    return Site(name="benchmark", synthetic=True, nodes=[nodes], scheduler=scheduler)


def submissions(random: np.random.Generator, core_s: np.ndarray, cores: int, load: float) -> np.ndarray:
    """Return Poisson arrivals at which these jobs bring `load` times the work that so many cores can do."""
    return FIRST_SUBMISSION + np.cumsum(random.exponential(core_s.mean() / cores / load, len(core_s))).round()


def plain_jobs(count: int, cores: int, load: float, widest: int, seed: int = 1) -> Jobs:
    """Return jobs whose widths and memory are powers of two."""
    random = np.random.default_rng(seed)
    run_s = np.ceil(random.lognormal(7.5, 1.3, count))
    width = 2 ** random.integers(0, widest.bit_length(), count)
    return Jobs.of(
        submissions(random, run_s * width, cores, load),
        run_s,
        width,
        limit_s=np.ceil(run_s * random.uniform(1, 4, count) / 900) * 900,
        memory_bytes=width * 2.0 ** random.integers(30, 34, count),
        user=random.zipf(1.5, count) % 200,
    )


def crowded_site(policy: str) -> Site:
    """Return 4,096 cores with fair share, and caps on each user and on the long jobs together."""
    limits = [{"per": "user", "jobs": 100}, {"per": "user", "cores": 1024}, {"longer_than_s": 43_200, "cores": 2048}]
    return plain_site(128, 32, 96, policy=policy, limits=limits, weights={"age": 1000, "fair_share": 10_000})


def crowd(count: int, users: int, alike: bool, seed: int = 2, skewed: bool = False) -> Jobs:
    """Return a fifth more work than `crowded_site` can do. Unless they are `alike`, all memory requests differ."""
    random = np.random.default_rng(seed)
    jobs = plain_jobs(count, 4096, 1.2, 32, seed)
    megabytes = 2250 if alike else random.integers(500, 4000, count)
    user = random.zipf(1.2, count) % users if skewed else random.integers(0, users, count)
    memory = jobs.cores * megabytes * 2.0**20
    return Jobs.of(jobs.submit_s, jobs.run_s, jobs.cores, limit_s=jobs.limit_s, memory_bytes=memory, user=user)


def centre(count: int, load: float, seed: int = 3) -> tuple[Jobs, Site]:
    """Return jobs of 3,000 users, and a Slurm site of 5,000 nodes, that use every feature of the engine."""
    random = np.random.default_rng(seed)
    queue = random.choice(["cpu", "gpu", "fat", "debug", "cpu,fat"], count, p=[0.72, 0.18, 0.03, 0.04, 0.03])
    on_gpus = queue == "gpu"
    nodes = np.where(queue == "cpu", random.choice([1, 2, 4, 16, 64], count, p=[0.86, 0.06, 0.05, 0.025, 0.005]), 1)
    gpus = on_gpus * random.choice([1, 2, 4], count)
    cores = np.select([nodes > 1, on_gpus], [64 * nodes, 16 * gpus], 2 ** random.integers(0, 7, count))
    run_s = np.ceil(np.minimum(random.lognormal(7.8, 1.3, count), np.where(queue == "debug", 900, 86_400)))
    user = random.zipf(1.1, count) % 3000
    submit_s = submissions(random, run_s * cores * ~on_gpus, 4500 * 64, load)
    chained = np.flatnonzero(random.random(count) < 0.05)[20:]
    jobs = Jobs.of(
        submit_s,
        run_s,
        cores,
        limit_s=np.ceil(run_s * random.uniform(1, 4, count) / 900) * 900,
        memory_bytes=cores * random.integers(500, 4000, count) * 2.0**20,
        nodes=nodes,
        whole_nodes=nodes > 2,
        gpus=gpus,
        gpu_model=np.where(on_gpus, random.choice(["a100", "h100"], count, p=[0.6, 0.4]), None),
        features=np.where((queue == "cpu") & (random.random(count) < 0.1), "epyc", None),
        resources={"matlab": random.random(count) < 0.01},
        user=np.char.add("u", user.astype(str)),
        group=np.char.add("a", (user % 200).astype(str)),
        queue=queue,
        qos=random.choice(["normal", "high", "scavenger"], count, p=[0.88, 0.04, 0.08]),
        reservation=np.where((queue == "debug") & (random.random(count) < 0.1), "course", None),
        begin_s=np.where(random.random(count) < 0.02, submit_s + 3600, np.nan),
        depends_on=np.column_stack([chained, chained - random.integers(1, 20, len(chained))]),
        array=np.where(random.random(count) < 0.1, np.arange(count) // 1000, None),
        array_limit=10,
    )
    return jobs, _centre_site(random, submit_s[-1])


def _centre_site(random: np.random.Generator, last_s: float) -> Site:
    days = np.arange(FIRST_SUBMISSION, last_s, 86_400)
    failures = random.uniform(FIRST_SUBMISSION, last_s, 20 * len(days))
    gpu_node = {"cores": 64, "memory_gib": 512, "gpus": 4}
    return Site(
        name="centre",
        synthetic=True,
        nodes=[
            {"name": "epyc", "count": 3000, "cores": 64, "memory_gib": 256, "features": ["epyc"], "speed": 1.1},
            {"name": "xeon", "count": 1400, "cores": 64, "memory_gib": 256, "features": ["xeon"]},
            {"name": "fat", "count": 100, "cores": 64, "memory_gib": 2048, "weight": 10},
            {"name": "a100", "count": 300, "gpu_model": "a100", **gpu_node},
            {"name": "h100", "count": 200, "gpu_model": "h100", **gpu_node},
        ],
        licences={"matlab": 150},
        partitions=[
            {"name": "cpu", "nodes": ["epyc", "xeon", "fat"]},
            {"name": "fat", "nodes": ["fat"], "priority": 2},
            {"name": "debug", "nodes": ["xeon-[1-100]"], "tier": 2},
            {"name": "gpu", "nodes": ["a100", "h100"], "billing": {"cores": 1, "gpus": 30}},
        ],
        qos=[
            {"name": "normal", "priority": 20, "limits": [{"per": "user", "jobs": 2000}]},
            {"name": "high", "priority": 100, "preempts": ["scavenger"], "usage_factor": 2},
            {"name": "scavenger", "usage_factor": 0.1},
        ],
        accounts=[{"name": f"d{number}", "shares": 1 + number} for number in range(10)]
        + [{"name": f"a{number}", "parent": f"d{number % 10}", "limits": [{"cores": 40_000}]} for number in range(200)],
        reservations=[{"name": "course", "start": days[0] + 7200, "end": days[0] + 36_000, "nodes": ["xeon-[1-20]"]}],
        downtime=[
            {"start": time, "end": time + 14_400, "nodes": [f"epyc-{random.integers(1, 3001)}"], "running_jobs": how}
            for time, how in zip(failures, random.choice(["finish", "requeue"], len(failures)), strict=True)
        ],
        scheduler={
            "policy": "slurm",
            "requeue_delay_s": 121,
            "weights": {"age": 1000, "fair_share": 10_000, "size": 500, "qos": 5000, "partition": 1000},
        },
    )
