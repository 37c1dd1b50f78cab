"""Say in plain words why each job waits, or why it has no forecast."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.causes.at_caps import cap_in_words
from gridharvest.analysis.calibration.causes.moments import Moment
from gridharvest.analysis.calibration.causes.reasons import (
    DEPENDENCIES,
    DOWNTIME,
    FIRST_CAP,
    RESOURCES,
    UNEXPLAINED,
    Reasons,
)
from gridharvest.analysis.calibration.causes.records import Records
from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.forecasting.job_log import JobLog
from gridharvest.analysis.forecasting.simulations import Situation
from gridharvest.analysis.presenting.readable import listed
from gridharvest.simulator.jobs import Flags, Floats, labelled

NO_SIZE = "No forecast: the queue does not say how many cores, nodes or GPUs it needs."
_HELD = "No forecast: it is held, or can never start as it is, until someone acts."
_UNFIT = "No forecast: the site's nodes, as far as they are known, can never hold what it asks for."
_BEGIN_TIME = "It may not start before its begin time."
_WORDS = {
    RESOURCES: "The nodes that it may use are busy, or go first to jobs ahead of it.",
    DEPENDENCIES: "Its array has as many tasks running as it may.",
    DOWNTIME: "Nodes that it needs are down, drained or reserved.",
    UNEXPLAINED: "There is room for it, and no known rule holds it back.",
}
# The jobs that are asked about together are compared in pairs.
_ASKED_AT_ONCE = 2000
_MOST_NAMED = 3


def reasons_for_waiting(situation: Situation, start_s: Floats) -> list[str | None]:
    """Return a sentence for each of the present jobs that waits. `start_s` has their likeliest starts, or NaN."""
    log = situation.log.take(situation.present)
    is_stuck = np.isnan(start_s) & situation.waiting
    words = np.full(len(log), None, object)
    if (situation.waiting & ~is_stuck).any():
        words[~is_stuck] = _by_the_rules(situation, log.take(np.flatnonzero(~is_stuck)), start_s[~is_stuck])
    words[log.jobs.begin_s > situation.at_s] = _BEGIN_TIME
    words[is_stuck] = _UNFIT
    for job, awaited in _awaited(log, np.ones(len(log), bool)).items():
        if not is_stuck[job]:
            words[job] = f"It waits for {awaited} to end."
    for job, awaited in _awaited(log, is_stuck).items():
        words[job] = f"No forecast: it waits for {awaited}, for which there is none."
    words[log.is_held] = _HELD
    words[~situation.waiting] = None
    return list(words)


def _by_the_rules(situation: Situation, log: JobLog, start_s: Floats) -> list[str | None]:
    """Return what the site's caps and nodes say of each waiting job, beside the jobs that run."""
    site, at_s = situation.site, situation.at_s
    jobs = replace(log.jobs, run_s=np.maximum(at_s - log.start_s, 0) + 1)
    running, waiting = np.flatnonzero(np.isfinite(log.start_s)), np.flatnonzero(np.isinf(log.start_s))
    hosts = pd.Series(log.hosts.take(running).to_pylist(), running, dtype=object).explode().dropna()
    codes, names = pd.factorize(hosts)
    records = Records(np.full(len(log), -np.inf), hosts.index.to_numpy(np.int64), labelled(codes, list(names)))
    reasons = Reasons(History(jobs, start_s - jobs.submit_s), site, records)
    found = np.full(len(log), -1)
    for asked in np.array_split(waiting, 1 + len(waiting) // _ASKED_AT_ONCE):
        found[asked] = reasons.at(Moment(at_s, running, waiting), asked)
    caps = site.caps
    words = _WORDS | {
        code: f"It is at a cap: {cap_in_words(caps[code - FIRST_CAP])}." for code in set(found[found >= FIRST_CAP])
    }
    return [words.get(code) for code in found]


def _awaited(log: JobLog, among: Flags) -> dict[int, str]:
    """Return by position the jobs `among` these that each one depends on, as in "jobs 7 and 8"."""
    links = log.jobs.depends_on[among[log.jobs.depends_on[:, 1]]]
    pairs = pd.DataFrame(links, columns=["job", "awaited"]).groupby("job")
    counts = pairs.size().to_dict()
    ids = log.job_id.to_pylist()
    named: dict[int, list[str]] = {}
    for job, awaited in pairs.head(_MOST_NAMED).to_numpy().tolist():
        named.setdefault(job, []).append(ids[awaited])
    return {
        job: f"{'job' if counts[job] == 1 else 'jobs'} {listed(names, _MOST_NAMED, count=counts[job])}"
        for job, names in named.items()
    }
