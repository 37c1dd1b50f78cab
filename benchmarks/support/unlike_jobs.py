"""Synthetic jobs whose sizes differ, in the shapes that mislead a comparison of machines."""

import numpy as np
import pandas as pd

MACHINES = {"m0": 1.0, "m1": 0.6, "m2": 0.75, "m3": 0.9, "m4": 1.1, "m5": 1.2, "m6": 1.4}
_NAMES, _LOG_SPEEDS = np.array(list(MACHINES)), np.log(list(MACHINES.values()))
_SLOWEST_FIRST = np.argsort(_LOG_SPEEDS)


def _table(random, workload, machine, seconds, *, suits_sd=0.08, noise=0.1, **columns):
    """`true_log_speed` is that of the job's machine on its workload."""
    suits = random.normal(0, suits_sd, (workload.max() + 1, len(MACHINES)))
    speed = _LOG_SPEEDS[machine] + suits[workload, machine] + columns.pop("bonus", 0)
    return pd.DataFrame(
        {
            "workload": np.char.add("task-", workload.astype(str)),
            "cpu_model": _NAMES[machine],
            "host": _NAMES[machine],
            "wall_s": seconds * np.exp(noise * random.standard_normal(len(machine)) - speed),
            "true_log_speed": speed,
            **columns,
        }
    )


def _sized_jobs(random, workloads, jobs):
    """Each job's workload, log size and seconds: a fixed overhead, and a part that grows with the size."""
    workload = np.arange(jobs) % workloads
    log_size = random.uniform(-2.5, 2.5, jobs)
    usual, power = np.exp(random.uniform(4, 8, workloads)), random.uniform(0.6, 1.1, workloads)
    return workload, log_size, usual[workload] * (0.1 + np.exp(power[workload] * log_size))


def one_steady_workload(seed, *, identical=True, workloads=25, jobs=1080):
    """Every machine runs `jobs` jobs. 4% are of one steady workload, on which m5 has the speed 1.8 instead of 1.2."""
    random = np.random.default_rng(seed)
    workload, _, seconds = _sized_jobs(random, workloads, jobs * (1 if identical else len(MACHINES)))
    if identical:
        workload, seconds = np.tile(workload, len(MACHINES)), np.tile(seconds, len(MACHINES))
    machine = np.repeat(np.arange(len(MACHINES)), jobs)
    steady = workload == 0
    bonus = np.log(1.5) * (steady & (machine == 5))
    noise = np.where(steady, 0.01, 0.1)
    return _table(random, workload, machine, np.where(steady, 600, seconds), noise=noise, bonus=bonus)


def larger_on_faster(seed, *, sign_sd=0.05, sign="disk_read_bytes", strictness=1.0, workloads=25, jobs=1080):
    """Machines get jobs in the order of their size, blurred by 1 / `strictness`. `sign` measures the size."""
    random = np.random.default_rng(seed)
    workload, log_size, seconds = _sized_jobs(random, workloads, jobs)
    seen = pd.Series(log_size + random.normal(0, 1 / strictness, jobs))
    rank = seen.groupby(workload).rank(pct=True).to_numpy()
    machine = _SLOWEST_FIRST[np.ceil(rank * len(MACHINES)).astype(int) - 1]
    signs = {sign: np.round(1e9 * np.exp(log_size + random.normal(0, sign_sd, jobs)))} if sign else {}
    return _table(random, workload, machine, seconds, **signs)


def two_kinds(seed, *, factor=9, workloads=3, jobs=1080):
    """Each workload mixes light jobs with others `factor` times as long, of which faster machines get more."""
    random = np.random.default_rng(seed)
    workload, machine = np.arange(jobs) % workloads, random.integers(len(MACHINES), size=jobs)
    heavy_share = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])[np.argsort(_SLOWEST_FIRST)]
    seconds = 600.0 * (1 + workload) * np.where(random.random(jobs) < heavy_share[machine], factor, 1)
    return _table(random, workload, machine, seconds, suits_sd=0.04)


def on_gpus(jobs):
    """The same jobs, with the machines as GPU models in hosts of one CPU model."""
    return jobs.assign(gpu_model=jobs["cpu_model"], cpu_model="host-cpu", gpus=1, cpu_s=jobs["wall_s"] ** 0.5)


def scored(table, jobs, by="cpu_model"):
    """For each row but the reference: its log `error`, and `covered`. The truth is the mean over the jobs."""
    speeds = jobs.pivot_table("true_log_speed", "workload", by)
    truth = (speeds.T * jobs["workload"].value_counts(normalize=True)).T.sum()
    table = table[table[by] != table["reference"]]
    true = np.exp(table[by].map(truth) - table["reference"].map(truth)).astype(float)
    return table.assign(error=np.log(table["speed"] / true), covered=true.between(table["low"], table["high"]))
