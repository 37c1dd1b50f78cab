"""Sentences on what a simulation assumed, left out or could not do."""

import numpy as np
import pandas as pd

from gridharvest.analysis.presenting.readable import counted, data_size, listed, number
from gridharvest.analysis.simulation.replay import Replay, draws_holds, is_held
from gridharvest.common.instants import instant_at
from gridharvest.simulator.jobs import Flags, Jobs
from gridharvest.simulator.outcome import Outcome

_UNFIT_NAMED = 5


def notes_on(replay: Replay, outcome: Outcome) -> list[str]:
    """Return what a reader of the outcome's figures should know."""
    notes = []
    if any(site.synthetic for site in outcome.sites):
        notes.append("The site is synthetic.")
    if assumed := assumed_power(outcome):
        notes.append(f"Energy rests on assumed power figures for {', '.join(assumed)}; put yours in the site file.")
    if len(unfit := np.flatnonzero((outcome.pool < 0) & ~replay.carried_over)):
        named = [f"{replay.job_id[job]} ({_request(outcome, job)})" for job in unfit[:_UNFIT_NAMED]]
        some = listed(named, _UNFIT_NAMED, count=len(unfit))
        notes.append(f"{len(unfit):,} job(s) can never fit and did not run: {some}.")
    notes += _notes_on_records(replay)
    if ignored := _ignored_requests(outcome):
        some = listed([f"{kind} ({counted(count, 'job')})" for kind, count in ignored.items()], len(ignored))
        notes.append(f"Jobs ask for what the site file does not state, so these requests hold none back: {some}.")
    if draws_holds(outcome.sites) and (held := int(is_held(replay.jobs).sum())):
        notes.append(
            f"The site file's `holds` replace the recorded dependencies, begin times and array limits of "
            f"{counted(held, 'job')}; remove `holds` to replay those."
        )
    if len(outcome.sites) > 1:
        notes.append("The sites share one queue; their own policies, limits and priorities do not apply.")
    reference = outcome.sites[0].unknown_cpu_speed
    unknown = np.count_nonzero(np.isnan(outcome.jobs.speed))
    if unknown and any(pool.nodes.speed != reference for pool in outcome.pools):
        notes.append(
            f"{unknown:,} job(s) ran on a CPU of unknown speed, which is taken to be {number(reference)}; "
            "`reference_speed` in the site file sets it."
        )
    return notes


def assumed_power(outcome: Outcome) -> list[str]:
    """Return the names of the node types whose power figures are assumed."""
    return sorted({pool.nodes.name for pool in outcome.pools if pool.nodes.power and pool.nodes.power.assumed})


def _notes_on_records(replay: Replay) -> list[str]:
    notes = []
    if replay.initial:
        running = len(replay.initial.running)
        waiting = np.count_nonzero(replay.carried_over) - running
        notes.append(
            f"The run begins with the site as it was at {instant_at(replay.initial.at_s):%Y-%m-%d %H:%M:%S} UTC: "
            f"{counted(running, 'job')} running, {waiting:,} waiting, and past usage for fair share. "
            "Those jobs count in utilization and energy, but not in the figures on jobs."
        )
    if replay.skipped:
        notes.append(f"{replay.skipped:,} record(s) with no run time or no cores were not replayed.")
    if replay.without_cores:
        notes.append(
            f"{replay.without_cores:,} job(s) have no core count. Those with a node count take whole nodes, and "
            "figures in cores count one for each node, or else for each GPU (assumed)."
        )
    if undated := np.count_nonzero(~replay.dated):
        notes.append(f"{undated:,} job(s) have no times: they are submitted together at the beginning (assumed).")
    if replay.lost_attempts:
        notes.append(
            f"{replay.lost_attempts:,} interrupted attempt(s) were not replayed, since the site file simulates such "
            "interruptions. Their jobs are submitted once, and need as long as their last attempt did."
        )
    if earlier := len(replay.earlier_attempts):
        notes.append(f"{earlier:,} earlier attempt(s) of requeued jobs are replayed, and count as jobs in the figures.")
    return notes


def _ignored_requests(outcome: Outcome) -> dict[str, int]:
    """Return how many jobs make each kind of request for which no site states anything."""
    jobs = outcome.jobs
    nodes = [kind for site in outcome.sites for kind in site.nodes]
    asking: dict[str, Flags] = {}
    if not any(kind.memory_gib for kind in nodes):
        asking["memory"] = jobs.memory_bytes > 0
    if not any(kind.gpus for kind in nodes):
        asking["GPUs"] = jobs.gpus > 0
    elif not any(kind.gpu_model for kind in nodes):
        asking["a GPU model"] = jobs.gpu_model.codes >= 0
    if not any(kind.features for kind in nodes):
        asking["node features"] = jobs.features.codes >= 0
    reservations = [each.name for site in outcome.sites for each in site.reservations]
    asking["a reservation"] = _has_other_label(jobs.reservation, reservations)
    # Where all jobs have the same QOS, it sets none apart.
    if len(jobs.qos.categories) > 1:
        listed_qos = [each.name for site in outcome.sites for each in site.qos]
        capped_qos = [cap.qos for site in outcome.sites for cap in site.caps if cap.qos]
        asking["a QOS"] = _has_other_label(jobs.qos, listed_qos + capped_qos)
    return {kind: count for kind, chosen in asking.items() if (count := int(np.count_nonzero(chosen)))}


def _has_other_label(labels: pd.Categorical, known: list[str]) -> Flags:
    return np.asarray((labels.codes >= 0) & ~labels.isin(known))


def _request(outcome: Outcome, job: int) -> str:
    """Return what the job asks for, as in "8 cores, 2 a100 GPUs, queue gpu"."""
    jobs: Jobs = outcome.jobs
    parts = [counted(jobs.cores[job], "core")]
    if jobs.nodes[job]:
        parts[0] += f" on {counted(jobs.nodes[job], 'node')}"
    if jobs.memory_bytes[job] > 0:
        parts.append(data_size(jobs.memory_bytes[job]))
    if jobs.gpus[job]:
        model = jobs.gpu_model[job]
        parts.append(counted(jobs.gpus[job], "GPU" if pd.isna(model) else f"{model} GPU"))
    for label in ("features", "queue", "reservation"):
        if pd.notna(value := getattr(jobs, label)[job]):
            parts.append(f"{label} {value}")
    return ", ".join(parts)
