"""One run of a sweep. This is what workers execute, so it depends on nothing but its arguments."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from gridharvest.analysis.demand_response.comparison import compare
from gridharvest.analysis.demand_response.declarations import declare
from gridharvest.analysis.demand_response.indexes import flattened
from gridharvest.analysis.simulation.inputs import generated
from gridharvest.analysis.simulation.replay import Replay
from gridharvest.analysis.simulation.simulate import notes_on
from gridharvest.analysis.sweeps.settings import Settings, Setup
from gridharvest.simulator.policies import BUILT_IN
from gridharvest.simulator.running import run_jobs


class Inputs(NamedTuple):
    setup: Setup
    replay: Replay | None
    """None where the jobs are generated."""


class Run(NamedTuple):
    key: str
    """A digest of everything that the result depends on."""
    settings: Settings
    seed_step: int


class Result(NamedTuple):
    key: str
    figures: dict[str, Any]
    notes: list[str]


def run_batch(inputs: Inputs, runs: Sequence[Run]) -> list[Result]:
    """Neighbours with the same site and jobs share their run without fallback."""
    results, baseline, previous = [], None, None
    for run in runs:
        site, scenario, generate = inputs.setup.changed(run.settings).reseeded(run.seed_step)
        replay, notes = generated(generate, [site], inputs.setup.scenario) if generate else (inputs.replay, [])
        assert replay
        if scenario:
            # A user's policy may act on declarations even where there is no window.
            if (site, generate) != previous or site.scheduler.policy not in BUILT_IN:
                baseline, previous = None, (site, generate)
            jobs, unmatched = declare(replay.jobs, replay.job_id, scenario.accept)
            response = compare(jobs, [site], scenario, baseline=baseline)
            outcome, baseline = response.outcome, response.baseline
            figures = asdict(outcome.summary(response.until_s)) | flattened(response.figures)
            notes = [*notes, *unmatched, *response.cautions]
        else:
            outcome = run_jobs(replay.jobs, site)
            figures = asdict(outcome.summary())
        results.append(Result(run.key, figures, notes + notes_on(replay, outcome)))
    return results
