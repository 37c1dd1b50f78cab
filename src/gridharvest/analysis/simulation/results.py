"""What a simulation gives: its figures, its tables and its JSON."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridharvest.analysis.demand_response.comparison import Comparison
from gridharvest.analysis.presenting.documents import as_records
from gridharvest.analysis.simulation.differences import WhatIf
from gridharvest.analysis.simulation.growth import is_copy
from gridharvest.analysis.simulation.notes import assumed_power
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.jobs import Floats, Integers
from gridharvest.simulator.model.site import Trust
from gridharvest.simulator.outcome import Outcome, Summary

_JOBS_AT_A_TIME = 250_000


@dataclass(frozen=True)
class Simulation:
    """The results of `simulate`."""

    summary: Summary
    before: Summary | None
    """The same jobs on the site compared against. Both are metered to the later one's end."""
    notes: list[str]
    replay: Replay
    outcome: Outcome
    synthetic: bool
    response: Comparison | None = None
    """With a demand-response scenario, the comparison with the same run without fallback."""
    what_if: WhatIf | None = None
    """Wherever there is a `before`, the waits by partition, account and size, with intervals."""
    trust: Trust | None = None
    """What the site file says that it can be trusted for."""
    load: float = 1
    """The recorded jobs were grown or thinned by this factor."""
    store: Path | None = None
    """Where the jobs came from. Files of the results are no more open than it."""

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """One row for each selected job, with its first submission and its last attempt's start and end.

        A job that can never fit has no start.
        """
        return self._rows_of(self._listed, self._totals())

    @cached_property
    def power(self) -> pd.DataFrame:
        """The site's power over time: `Comparison.power`, with `time` for each row's start."""
        return pd.concat(self.power_in_parts(), ignore_index=True)

    def jobs_in_parts(self) -> Iterator[pd.DataFrame]:
        """Yield the rows of `jobs` a few at a time, for a run too long to hold as one table."""
        totals = self._totals()
        for first in range(0, len(self._listed), _JOBS_AT_A_TIME):
            yield self._rows_of(self._listed[first : first + _JOBS_AT_A_TIME], totals)

    def power_in_parts(self) -> Iterator[pd.DataFrame]:
        """Yield the rows of `power` a few at a time."""
        if not self.response:
            raise AnalysisError("power over time is metered only with demand_response; DemandResponse() will do")
        for spans in self.response.power_in_parts():
            yield pd.DataFrame({"time": _instants(spans.pop("start_s")), **spans}, copy=False)

    @cached_property
    def _listed(self) -> Integers:
        """The position of each selected job's last attempt."""
        listed = ~self.replay.carried_over
        listed[self.replay.earlier_attempts[:, 0]] = False
        return np.flatnonzero(listed)

    def _totals(self) -> dict[str, NDArray[Any]]:
        """Return the columns in which a requeued job has the sum over its replayed attempts."""
        totals: dict[str, NDArray[Any]] = {"energy_j": self.outcome.job_energy_j, "attempts": self.outcome.attempts}
        if self.response:
            totals["baseline_energy_j"] = self.response.baseline.job_energy_j
        earlier, last = self.replay.earlier_attempts.T
        if len(earlier):
            totals = {name: values.copy() for name, values in totals.items()}
            for values in totals.values():
                np.add.at(values, last, values[earlier])
        return totals

    def _rows_of(self, positions: Integers, totals: dict[str, NDArray[Any]]) -> pd.DataFrame:
        outcome = self.outcome
        submit_s = self.replay.first_submit_s[positions]
        wait_s = outcome.wait_s[positions] + (outcome.jobs.submit_s[positions] - submit_s)
        wall_s = outcome.wall_s[positions]

        def by_pool(names: list[str]) -> Any:
            return pd.Categorical(names).take(outcome.pool[positions], allow_fill=True)

        # Arrow would join all of the ids into one array to take some of them.
        ids = self.replay.job_id[positions[0] : positions[-1] + 1].take(positions - positions[0])
        columns = {
            "job_id": ids.to_pandas(),
            "submitted_at": _instants(submit_s),
            "started_at": _instants(submit_s + wait_s),
            "ended_at": _instants(submit_s + wait_s + wall_s),
            "wait_s": wait_s.round(6),
            "wall_s": wall_s.round(6),
            "cores": outcome.jobs.cores[positions],
            "site": by_pool([outcome.sites[pool.site].name for pool in outcome.pools]),
            "node_type": by_pool([pool.nodes.name for pool in outcome.pools]),
            "energy_j": totals["energy_j"][positions],
            "attempts": totals["attempts"][positions],
            "partition": outcome.partition[positions],
        }
        if self.load > 1:
            columns["synthetic"] = is_copy(ids)
        losses = self.response.losses if self.response else {}
        for name, values in losses.items():
            columns[name] = totals.get(name, values)[positions]
        return pd.DataFrame(columns, copy=False)

    def document(self) -> dict[str, Any]:
        """Return what `simulate --json` prints."""
        outcome = self.outcome
        pools_used = outcome.pool[(outcome.pool >= 0) & ~self.replay.carried_over]
        homes = np.array([pool.site for pool in outcome.pools])[pools_used]
        counts = np.bincount(homes, minlength=len(outcome.sites))
        return {
            **asdict(self.summary),
            **self._response_document(),
            "skipped_jobs": self.replay.skipped,
            "sites": [{"site": site.name, "jobs": int(jobs)} for site, jobs in zip(outcome.sites, counts, strict=True)],
            "synthetic": self.synthetic,
            "power_assumed": bool(assumed_power(outcome) or (self.response and self.response.assumptions)),
            **({"before": asdict(self.before)} if self.before else {}),
            **self._what_if_document(),
            "verdict": self.trust.verdict if self.trust else None,
            "notes": self.notes,
        }

    def _what_if_document(self) -> dict[str, Any]:
        if not (what_if := self.what_if):
            return {}
        about = {"changes": what_if.changes, "load": self.load, "reruns": what_if.reruns}
        return {"what_if": {**about, "waits": as_records(what_if.waits)}}

    def _response_document(self) -> dict[str, Any]:
        if not self.response:
            return {}
        return {**self.response.figures, "users": as_records(self.response.users)}


def _instants(seconds: Floats) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"), tz="UTC", copy=False)
