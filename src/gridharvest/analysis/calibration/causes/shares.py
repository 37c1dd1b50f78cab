"""Divide the recorded waiting among its causes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import numpy as np

from gridharvest.analysis.calibration.causes.at_caps import cap_in_words
from gridharvest.analysis.calibration.causes.moments import choose_moments, seen_at, stand_ins, walk
from gridharvest.analysis.calibration.causes.reasons import FIRST_CAP, Reasons
from gridharvest.analysis.calibration.causes.records import read_records
from gridharvest.analysis.calibration.history import History
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.presenting.readable import counted, listed, percent
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.simulator.jobs import Flags, Floats, Integers
from gridharvest.simulator.model.caps import Limit
from gridharvest.simulator.model.site import Site

MOST_QUEUES = 50
_DECIMALS = 4
_MOST_CAPS_IN_A_SENTENCE = 5


@dataclass(frozen=True)
class Causes:
    """Shares of the time that jobs really waited. They sum to 1."""

    resources: float
    """Short of free nodes, or behind a job that was."""
    dependencies: float
    """Not yet eligible: behind its own dependencies, begin time, hold or array limit."""
    downtime: float
    """Too few of its nodes were in service."""
    unexplained: float
    at_caps: list[tuple[Limit, float]]
    """Each cap that held a job."""
    has_fitted_caps: bool = False
    """Whether the caps were fitted to the waits, so that they need not be the site's."""

    @property
    def unexplained_queueing(self) -> float:
        """The share with no known cause, of the waiting that is left without dependencies and downtime."""
        queueing = self.resources + self.unexplained + sum(share for _, share in self.at_caps)
        return self.unexplained / queueing if queueing else 0

    def document(self, *, nameless: bool = False) -> dict[str, Any]:
        """Return the shares under the keys that JSON and site files have. Those of `caps` are by description.

        `nameless` leaves the names of users, accounts and the like out of those descriptions.
        """
        caps: dict[str, float] = {}
        for cap, share in self.at_caps:
            words = cap_in_words(cap, nameless=nameless) + (" (fitted)" if self.has_fitted_caps else "")
            caps[words] = round(caps.get(words, 0) + share, _DECIMALS)
        return {
            "resources": self.resources,
            "caps": dict(sorted(caps.items(), key=lambda item: -item[1])),
            "dependencies": self.dependencies,
            "downtime": self.downtime,
            "unexplained": self.unexplained,
        }


@dataclass(frozen=True)
class Waiting:
    """The causes of all the waiting, and of each queue's."""

    overall: Causes
    by_queue: dict[str, Causes]
    """For the `MOST_QUEUES` queues with the most waiting."""


def causes_of_waiting(
    connection: duckdb.DuckDBPyConnection, selection: Selection, replay: Replay, site: Site, chosen: Flags | None = None
) -> Waiting | None:
    """Return why the replay's jobs, or the `chosen` among them, really waited on this site; None if none did.

    The replay has every attempt of the selection's jobs. The work is bounded: only some moments are looked at.
    """
    real = as_recorded(replay, site)
    counts = replay.dated & ~replay.carried_over & (real.wait_s > 0) & (True if chosen is None else chosen)
    if not counts.any():
        return None
    group, queues = _groups(real, counts)
    waited_s = np.bincount(group, np.where(counts, real.wait_s, 0))
    # Half of the moments go to all groups alike, so that one with short waits is seen too.
    of_group = 1 / waited_s.sum() + 1 / (np.count_nonzero(waited_s) * np.where(waited_s > 0, waited_s, np.inf))
    weight = np.where(counts, of_group[group], 0)
    moments_s = choose_moments(real, weight)

    seen = np.flatnonzero(seen_at(real, moments_s) & replay.dated)
    records = read_records(connection, selection, replay, seen)
    real, group, weight = real.take(seen), group[seen], weight[seen]
    reasons = Reasons(real, site, records)

    caps = site.caps
    tally = np.zeros((len(waited_s), FIRST_CAP + len(caps)))
    for moment in walk(real, moments_s):
        if density := weight[moment.waiting].sum():
            asked, stands_for = stand_ins(moment.waiting, group, real.jobs.cores)
            np.add.at(tally, (group[asked], reasons.at(moment, asked)), stands_for / density)

    # How long each group waited is known exactly; only its division among the causes is sampled.
    sampled = tally.sum(axis=1)
    seconds = tally * (waited_s / np.where(sampled > 0, sampled, np.inf))[:, None]
    by_queue = {queue: _causes(row, caps, site) for queue, row in zip(queues, seconds, strict=False) if row.any()}
    return Waiting(_causes(seconds.sum(axis=0), caps, site), by_queue)


def as_recorded(replay: Replay, site: Site) -> History:
    """Return the jobs with the requests that apply on this site, but with what they really got and waited for."""
    got = ("cores", "queue", "gpu_model", "depends_on", "begin_s", "array_limit")
    jobs = replace(replay.jobs_for([site]), **{name: getattr(replay.jobs, name) for name in got})
    return History(jobs, replay.real_wait_s)


def causes_by_name(shares: Mapping[str, Any], most_caps: int | None = None) -> dict[str, float]:
    """Return the shares of a `Causes.document` by cause in words. Caps beyond the largest `most_caps` are summed."""
    caps = list(shares["caps"].items())
    named = {"resources": shares["resources"]} | {f"the cap of {cap}": share for cap, share in caps[:most_caps]}
    if others := caps[len(caps[:most_caps]) :]:
        named[counted(len(others), "other cap")] = sum(share for _, share in others)
    named["the jobs' own dependencies"] = shares["dependencies"]
    if shares["downtime"]:
        named["downtime"] = shares["downtime"]
    return named | {"nothing we know": shares["unexplained"]}


def waiting_in_words(shares: Mapping[str, Any]) -> str:
    """Return a sentence on the shares in a `Causes.document`."""
    named = causes_by_name(shares, _MOST_CAPS_IN_A_SENTENCE)
    parts = [f"{percent(share)} from {cause}" for cause, share in named.items()]
    return f"The recorded waiting comes {listed(parts, len(parts))}."


def _groups(real: History, counts: Flags) -> tuple[Integers, list[str]]:
    """Return each job's group, and the queues that the first groups are.

    One more group has the jobs of all other queues, and the last those whose waiting does not count.
    """
    queue = real.jobs.queue
    labelled = counts & (queue.codes >= 0)
    waited_s = np.bincount(queue.codes[labelled], real.wait_s[labelled], len(queue.categories))
    longest = np.argsort(-waited_s, kind="stable")[:MOST_QUEUES]
    group_of_code = np.full(len(queue.categories) + 1, len(longest))
    group_of_code[longest] = np.arange(len(longest))
    return np.where(counts, group_of_code[queue.codes], len(longest) + 1), list(queue.categories[longest])


def _causes(seconds: Floats, caps: list[Limit], site: Site) -> Causes:
    # Rounding the running total keeps the sum at 1.
    so_far = np.round(np.cumsum(seconds) / seconds.sum(), _DECIMALS)
    shares = np.diff(so_far, prepend=0).round(_DECIMALS).tolist()
    at_caps = [(cap, share) for cap, share in zip(caps, shares[FIRST_CAP:], strict=True) if share]
    resources, dependencies, downtime, unexplained = shares[:FIRST_CAP]
    has_fitted_caps = site.scheduler.basis.get("limits", "").startswith("fitted")
    return Causes(resources, dependencies, downtime, unexplained, at_caps, has_fitted_caps)
