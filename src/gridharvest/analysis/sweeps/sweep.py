"""Simulate every combination of some settings, with several seeds."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from hashlib import sha256
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import joblib
import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gridharvest.analysis.demand_response.shifting import followed_series
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.simulation.attempts import simulated_interruptions
from gridharvest.analysis.simulation.changes import Settings, in_full
from gridharvest.analysis.simulation.inputs import Generate, SiteOrFile, as_site, as_work, recorded_jobs
from gridharvest.analysis.simulation.speeds import on_one_scale
from gridharvest.analysis.sweeps.figures import CO2_SAVED, ENERGY, NET_BENEFIT, SAVED
from gridharvest.analysis.sweeps.findings import findings
from gridharvest.analysis.sweeps.ranking import Ranking
from gridharvest.analysis.sweeps.results import Sweep
from gridharvest.analysis.sweeps.runs import Inputs, Result, Run, add_to_journal, on_dask, on_local_cores, open_journal
from gridharvest.analysis.sweeps.settings import Setup, changes_work
from gridharvest.common.access import store_of
from gridharvest.common.errors import AnalysisError
from gridharvest.common.instants import instant_at
from gridharvest.simulator import portable
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.policies import built_in, load_policy

MAX_RUNS = 100_000
_DEFAULT_SEEDS = 5
# In jobs simulated: what a run costs at least, a few seconds' work, and what is worth starting processes for.
_RUN_OVERHEAD = 10_000
_BATCH = 1_500_000
_WORTH_PROCESSES = 2_000_000
# Each worker holds all of the jobs. This many take about 2 GB between them.
_MOST_JOBS_AT_ONCE = 8_000_000
_MOST_NOTES = 12
# These settings change neither the baseline nor the cut alone.
_OFFERS = ("accept", "discount", "shifting")


def sweep(
    connection: duckdb.DuckDBPyConnection | None,
    site: SiteOrFile,
    selection: Selectable = Selection(),
    *,
    vary: Mapping[str, Sequence[Any]],
    demand_response: DemandResponse | None = None,
    generate: Generate | float | None = None,
    load: float = 1,
    seed: int = 1,
    seeds: int | None = None,
    journal: Path | str | None = None,
    workers: int | None = None,
    dask: str | None = None,
    progress: Callable[[str], None] | None = None,
    **filters: Any,
) -> Sweep:
    """Simulate every combination of the values in `vary`, and return each run's figures, their means, and the best.

    `vary` maps dotted keys of the site or scenario, such as `accept.share`, or `load`, to their values.
    Runs of the same jobs are metered over the same span. `load` multiplies the recorded or generated work, as in
    `simulate`, and `seed` is the first of the seeds.
    Each combination runs with `seeds` successive seeds: by default five if anything is random, else one. Runs go to
    `workers` local processes, or to the Dask scheduler at the address `dask`. Those in `journal` are not repeated.
    """
    selection = selected(selection, filters)
    site = as_site(site)
    generate, growth = as_work(generate, load, seed)
    journal = Path(journal) if journal else None
    setup = Setup(site, demand_response, generate, growth)
    combinations = _combinations(vary, seeds or _DEFAULT_SEEDS)
    variants = _survey(map(setup.changed, combinations))
    seeds = seeds or (_DEFAULT_SEEDS if variants.is_random else 1)
    inputs, notes = _inputs(connection, selection, setup, variants.sites)
    digest = _digest(inputs, {each.scheduler.policy for each in variants.sites})
    runs = [
        Run(sha256(repr((digest, sorted(settings.items()), step)).encode()).hexdigest()[:24], settings, step)
        for settings in combinations
        for step in range(seeds)
    ]
    store = store_of(connection)
    results = open_journal(journal, store) if journal else {}
    pending = sorted((run for run in runs if run.key not in results), key=variants.shared_by)
    resumed = len(runs) - len(pending)
    done = resumed
    for finished in _execute(inputs, pending, workers, dask):
        if journal:
            add_to_journal(journal, finished)
        results |= {result.key: result for result in finished}
        done += len(finished)
        if progress:
            progress(f"{done:,} of {len(runs):,} runs")

    labels = pd.DataFrame({key: _column([run.settings[key] for run in runs]) for key in vary}, range(len(runs)))
    figures = pd.DataFrame([results[run.key].figures for run in runs]).dropna(axis="columns", how="all")
    if ENERGY.name in figures and not demand_response:
        figures[ENERGY.name] = _energy_to_the_last_end(runs, results)
    table = labels.assign(replicate=[run.seed_step + 1 for run in runs]).join(figures)
    notes += list(dict.fromkeys(note for run in runs for note in results[run.key].notes))[:_MOST_NOTES]
    summary = _summary(labels[::seeds], figures, seeds)
    if variants.most_load > 1:
        notes.append("The jobs that a load above 1 adds are synthetic: copies of recorded submissions.")
    if "discount" in vary and demand_response and not demand_response.accept.curve and "accept.curve" not in vary:
        notes.append("The file has no `accept.curve`, so the same jobs accept at every discount.")
    if site.trust:
        notes.append(site.trust.verdict)
    synthetic = bool(generate) or site.synthetic or variants.most_load > 1
    aim = _aim(figures, variants.shifts_by_carbon)
    result = Sweep(site.name, list(vary), table, summary, synthetic, resumed, notes, store, _submitted(inputs), aim)
    ranking = Ranking(result)
    said = [finding.text for finding in findings(ranking)]
    return replace(result, best=ranking.records(ranking.best), front=ranking.records(ranking.front), findings=said)


class _Variants(NamedTuple):
    is_random: bool
    draws_jobs: bool
    shifts_by_carbon: bool
    most_load: float
    sites: list[Site]
    """One site for each policy and each way of interrupting jobs that the sweep has."""

    def shared_by(self, run: Run) -> tuple[str, ...]:
        """Return a key that sorts runs by their jobs, their site and their cut, so that neighbours share most."""
        heads = {key: in_full(key, value)[0].split(".")[0] for key, value in run.settings.items()}
        site = [run.settings[key] for key, head in heads.items() if head in Site.model_fields]
        cut = [run.settings[key] for key, head in heads.items() if head not in _OFFERS]
        return _work_of(run), str(self.draws_jobs and run.seed_step), repr(site), repr(cut)


def _work_of(run: Run) -> str:
    return repr([value for key, value in run.settings.items() if changes_work(key)])


def _energy_to_the_last_end(runs: list[Run], results: Mapping[str, Result]) -> list[float]:
    """Return each run's energy until the last run of the same jobs ends, or NaN where it has no power figures."""
    curves = [results[run.key].energy_by for run in runs]
    ends = pd.Series([curve[0][0] if curve else np.nan for curve in curves])
    until = ends.groupby([f"{_work_of(run)} {run.seed_step}" for run in runs]).transform("max")
    return [
        float(portable.interpolated(time, *zip(*curve, strict=True))) if curve else np.nan
        for time, curve in zip(until, curves, strict=True)
    ]


def _aim(figures: pd.DataFrame, shifts_by_carbon: bool) -> str:
    """Return the name of the figure by which to rank."""
    if SAVED.name not in figures:
        return ENERGY.name
    if shifts_by_carbon and CO2_SAVED.name in figures and not figures["in_windows_seconds"].any():
        return CO2_SAVED.name
    return NET_BENEFIT.name if NET_BENEFIT.name in figures else SAVED.name


def _survey(setups: Iterable[Setup]) -> _Variants:
    """Return what must be known of all combinations before their jobs are read."""
    is_random = draws_jobs = shifts_by_carbon = False
    most_load = 0.0
    sites = {}
    for setup in setups:
        is_random |= setup.is_random
        draws_jobs |= setup.draws_jobs
        shifts_by_carbon |= bool(setup.scenario and followed_series(setup.scenario) == "carbon")
        most_load = max(most_load, setup.growth.load)
        sites[setup.site.scheduler.policy, frozenset(simulated_interruptions([setup.site]))] = setup.site
    return _Variants(is_random, draws_jobs, shifts_by_carbon, most_load, list(sites.values()))


def _execute(inputs: Inputs, runs: list[Run], workers: int | None, dask: str | None) -> Iterable[list[Result]]:
    """Cut the runs into batches, and give each batch's results as it finishes."""
    if not runs:
        return []
    cost = _RUN_OVERHEAD + _job_count(inputs)
    size = max(min(_BATCH // cost, len(runs) // 16), 1)
    batches = [runs[first : first + size] for first in range(0, len(runs), size)]
    if dask:
        return on_dask(inputs, batches, dask)
    return on_local_cores(inputs, batches, workers or _usual_workers(cost, len(runs)))


def _submitted(inputs: Inputs) -> tuple[datetime, datetime] | None:
    if not inputs.replay or not len(submit_s := inputs.replay.jobs.submit_s[~inputs.replay.carried_over]):
        return None
    first = instant_at(submit_s.min())
    last = instant_at(submit_s.max())
    # The times of a log with no dates count from 1970.
    return None if first.year == 1970 else (first, last)


def _usual_workers(cost: int, runs: int) -> int:
    if cost * runs <= _WORTH_PROCESSES:
        return 1
    return max(min(int(joblib.cpu_count()), _MOST_JOBS_AT_ONCE // cost), 1)


def _combinations(vary: Mapping[str, Sequence[Any]], seeds: int) -> list[Settings]:
    for key, values in vary.items():
        if not pd.api.types.is_list_like(values):
            raise AnalysisError(f"vary takes a list of values for {key}, not {values!r}")
    if not 0 < (count := seeds * math.prod(map(len, vary.values()))) <= MAX_RUNS:
        raise AnalysisError(f"that is {count:,} runs; a sweep has from 1 to {MAX_RUNS:,}")
    distinct = ({repr(value): _plain(value) for value in pd.Series(each, dtype=object)} for each in vary.values())
    return [dict(zip(vary, values, strict=True)) for values in product(*(each.values() for each in distinct))]


def _plain(value: Any) -> Any:
    """Return a policy's class as the name under which workers import it, and any other value as it is."""
    return f"{value.__module__}:{value.__qualname__}" if isinstance(value, type) else value


def _inputs(
    connection: duckdb.DuckDBPyConnection | None, selection: Selection, setup: Setup, sites: list[Site]
) -> tuple[Inputs, list[str]]:
    """Return what all runs start from, and notes on it. The same jobs serve each of the varied `sites`."""
    if setup.generate:
        return Inputs(setup, None), []
    replay, notes = recorded_jobs(connection, selection, [[site] for site in sites], setup.scenario)
    assert connection
    _, speeds = on_one_scale(connection, selection.whole_load, [setup.site], replay.cpu_model.categories)
    return Inputs(setup, replay.at_speeds(speeds)), notes


def _job_count(inputs: Inputs) -> int:
    (site, _, generate, growth), replay = inputs
    if generate and site.work:
        return int(min(1e9, generate.days * generate.load * sum(each.jobs_per_day for each in site.work.profiles)))
    return int(len(replay.jobs) * growth.load) if replay else 0


def _digest(inputs: Inputs, policies: set[str]) -> str:
    """Return a digest of the jobs, the files and the code that all runs start from."""
    (site, scenario, generate, growth), replay = inputs
    parts = [version("gridharvest"), site.model_dump_json(), scenario and scenario.model_dump_json(), generate, growth]
    digest = sha256(repr(parts).encode())
    if replay:
        jobs = replay.jobs
        columns = [value for name, value in vars(jobs).items() if name not in ("resources", "depends_on")]
        digest.update(repr(replay.initial_for([site])).encode())
        for column in [*columns, *jobs.resources.values(), jobs.depends_on.ravel(), replay.job_id.to_pandas()]:
            digest.update(pd.util.hash_pandas_object(pd.Series(column), index=False).to_numpy().tobytes())
    for name in sorted(policy for policy in policies if not built_in(policy)):
        digest.update(Path(inspect.getfile(type(load_policy(name)))).read_bytes())
    return digest.hexdigest()


def _column(values: list[Any]) -> list[Any]:
    """Return a setting's values as they are if all are numbers, else as text."""
    return values if all(type(value) in (int, float) for value in values) else [str(value) for value in values]


def _summary(labels: pd.DataFrame, figures: pd.DataFrame, seeds: int) -> pd.DataFrame:
    by_combination = figures.astype(float).groupby(np.arange(len(figures)) // seeds * seeds)
    mean = by_combination.mean()
    count = by_combination.count()
    # The last digits of t depend on the C library.
    margin = by_combination.sem() * stdtrit(count - 1, 0.975).round(9)
    parts = {"seeds": count, "mean": mean, "low": mean - margin, "high": mean + margin}
    long = pd.DataFrame({name: part.stack() for name, part in parts.items()}).rename_axis([None, "figure"])
    return labels.join(long.reset_index("figure"), how="right").reset_index(drop=True)
