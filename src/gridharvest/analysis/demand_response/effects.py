"""What a run changed against its baseline, whoever declared what: power, energy, money and each job's times."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gridharvest.analysis.demand_response.bounds import unavoidable_j
from gridharvest.analysis.demand_response.power import J_PER_KWH, Spans, Totals, added_by_jobs, power_spans, steps_of
from gridharvest.simulator.demand_response.metering import Meter, Steps
from gridharvest.simulator.jobs import Flags, Floats
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.outcome import Outcome


@dataclass(frozen=True)
class Effects:
    """A run's sums, and what each job lost. A job that did not run in both runs, or was carried over, has NaN."""

    figures: dict[str, Any]
    wait_increase_s: Floats
    run_increase_s: Floats
    killed: Flags


@dataclass(frozen=True)
class RunPair:
    """A run and its baseline, metered from their beginning to `until_s`.

    Work that either has left then counts with what its jobs add to the nodes' idle draw. So a run gains nothing by
    putting work off, and earns nothing in the windows that it reaches only because it is late.
    """

    scenario: DemandResponse
    outcome: Outcome
    baseline: Outcome
    until_s: float

    def effects(self, carried_over: Flags) -> Effects:
        """Return the effects on the site, and on the jobs that are not `carried_over`."""

        def increase(after: Floats, before: Floats) -> Floats:
            # Adding 0 turns the -0 that rounding can leave into 0.
            seconds = (after - before).round(6) + 0.0
            seconds[carried_over] = np.nan
            return seconds

        return Effects(
            figures=self._figures(),
            wait_increase_s=increase(self.outcome.wait_s, self.baseline.wait_s),
            run_increase_s=increase(self.outcome.wall_s, self.baseline.wall_s),
            killed=self.outcome.killed & ~carried_over,
        )

    def power_in_parts(self) -> Iterator[Spans]:
        """Yield both runs' power over time, a part of the span at a time. `start_s` is in Unix seconds."""
        meter = _meter_of(self.outcome)
        watts = {"power_w": meter.watts, "baseline_w": _meter_of(self.baseline).watts}
        for spans in power_spans(meter.calendar, watts, self._series, self._span):
            yield spans | {"start_s": spans["start_s"] + self._origin}

    @property
    def short_series(self) -> list[str]:
        """The names of the series that do not cover both runs."""
        return [name for name, (_, covers) in self._given_series.items() if not covers]

    def _figures(self) -> dict[str, Any]:
        whole = Totals()
        inside = Totals()
        for spans in self.power_in_parts():
            whole.add(spans)
            inside.add({name: values[spans["in_window"]] for name, values in spans.items()})
        energy_j = self._energy_j(self.outcome)
        baseline_j = self._energy_j(self.baseline)
        saved_inside_j = inside.baseline_j - inside.energy_j
        meter = _meter_of(self.outcome)
        awake_s = meter.awake.integral(*self._span)
        planned_s = meter.planned.integral(*self._span)
        missed_j = whole.above_cap_j + meter.missed.integral(*self._span)
        capped = not np.isnan(whole.peak_above_cap_w)
        baseline_cost, tariff_saved = self._weighted("tariff", whole.baseline_cost, whole.money_saved, J_PER_KWH)
        baseline_kg, saved_kg = self._weighted("carbon", whole.baseline_carbon, whole.carbon_saved, 1000 * J_PER_KWH)
        return {
            "span_s": self._span[1] - self._span[0],
            **whole.saving(),
            "energy_j": energy_j,
            "baseline_energy_j": baseline_j,
            "energy_saved_j": baseline_j - energy_j,
            "rebound_j": saved_inside_j - (baseline_j - energy_j),
            "in_windows": {"seconds": inside.seconds, **inside.saving()},
            "shortfall": {
                "node_s": awake_s,
                "share": awake_s / planned_s if planned_s else 0.0,
                "above_cap_j": whole.above_cap_j if capped else None,
                "peak_above_cap_w": whole.peak_above_cap_w if capped else None,
                "energy_j": missed_j,
                "energy_share": missed_j / inside.energy_j if inside.energy_j else 0.0,
                "unavoidable_j": unavoidable_j(self.outcome, meter.calendar, self._span) if missed_j else 0.0,
            },
            "baseline_co2_kg": baseline_kg,
            "co2_saved_kg": saved_kg,
            "baseline_cost": baseline_cost,
            "tariff_saved": tariff_saved,
        }

    def _energy_j(self, run: Outcome) -> float:
        idle_later_j = _meter_of(run).idle.integral(*self._overrun(run))
        return (run.energy_j(self.until_s) or 0.0) - idle_later_j

    def _weighted(self, name: str, baseline: float, saved: float, unit: float) -> tuple[float | None, float | None]:
        """Return the baseline's energy times a series, and what was saved of it, given their sums over the span."""
        if name not in self._series:
            return None, None
        baseline_later, later = (
            added_by_jobs(_meter_of(run), self._series[name], *self._overrun(run))
            for run in (self.baseline, self.outcome)
        )
        return (baseline + baseline_later) / unit, (saved + baseline_later - later) / unit

    def _overrun(self, run: Outcome) -> tuple[float, float]:
        """Return the time from the span's end to the run's, which is empty if the run ends first."""
        return self._span[1], max(run.last_end_s, self.until_s) - self._origin

    @cached_property
    def _origin(self) -> float:
        """The instant from which the meters count."""
        return float(self.outcome.jobs.submit_s.min())

    @cached_property
    def _span(self) -> tuple[float, float]:
        return self.baseline.first_submit_s - self._origin, self.until_s - self._origin

    @cached_property
    def _given_series(self) -> dict[str, tuple[Steps, bool]]:
        given = {"tariff": self.scenario.tariff, "carbon": self.scenario.carbon}
        zone = self.outcome.sites[0].timezone
        first = self.baseline.first_submit_s
        last = max(self.until_s, self.outcome.last_end_s, self.baseline.last_end_s)
        return {name: steps_of(each, zone, first, last) for name, each in given.items() if each is not None}

    @cached_property
    def _series(self) -> dict[str, Steps]:
        """The tariff and the carbon intensity on the meters' clock."""
        given = self._given_series.items()
        return {name: Steps(steps.times - self._origin, steps.values) for name, (steps, _) in given}


def _meter_of(run: Outcome) -> Meter:
    assert run.meter
    return run.meter
