"""Find the what-ifs that a site file and its jobs cannot answer, because they lack the thing that is changed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from gridharvest.analysis.presenting.readable import listed, percent
from gridharvest.analysis.simulation.cases import Case
from gridharvest.analysis.simulation.contrast import cap_in_words, service_dates
from gridharvest.analysis.simulation.replay import Replay, draws_holds
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.engine.state import WEIGHTED
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.caps import LABELS, Limit
from gridharvest.simulator.model.node_names import NodeNames
from gridharvest.simulator.model.site import NodeType, Site
from gridharvest.simulator.model.spans import service_span
from gridharvest.simulator.policies import built_in

# Shares of the waiting that has no known cause: with the first a what-if says so, and with the second it is refused.
_MUCH = 0.25
_NEARLY_ALL = 0.9
# Where hardly any job waits for long, it is simply true that more nodes change nothing.
_SHORT_WAIT_S = 60
_FEW_JOBS = 0.05
_GET_RULES = "Store the site's rules with `import-rules` or `harvest`, and calibrate again"
_LABEL_WORDS = {"user": "user", "group": "account", "queue": "partition", "qos": "QOS", "gpu_model": "GPU model"}


def check_what_if(before: Case, after: Case, recorded: Replay, force: bool) -> list[str]:
    """Return the notes that a comparison needs. Raises `AnalysisError` if the model lacks what is changed.

    With `force`, the reasons to refuse are notes too. Sites behind a broker are not checked.
    """
    if len(before.sites) > 1 or len(after.sites) > 1:
        return []
    old = before.sites[0]
    new = after.sites[0]
    jobs = after.jobs_of(recorded)
    gaps = [*_gpu_gaps(old, new, jobs), *_node_gaps(old, new, jobs), *_cap_gaps(old, new, jobs)]
    gaps += _priority_gaps(before, after, jobs)
    notes = list(_for_part_of_the_log(old, new))
    if not gaps and _grown_types(old, new):
        share, cause = _unexplained(before, recorded)
        # More work can fill a site on which nothing has waited for nodes so far.
        if share >= _NEARLY_ALL and after.growth.load <= 1:
            gaps.append(f"{percent(share)} of the waiting {cause}, and more nodes cannot change that. {_GET_RULES}.")
        elif share >= _MUCH:
            notes.append(f"{percent(share)} of the waiting {cause}. The real site may gain more than is shown.")
    return refused(gaps, force) + notes


def refused(gaps: list[str], force: bool) -> list[str]:
    """Raise `AnalysisError` with the sentences in `gaps`, if there are any. With `force`, return them as notes."""
    if gaps and not force:
        raise AnalysisError(f"this what-if cannot be answered. {' '.join(gaps)} To run it all the same, add --force.")
    return [f"Forced, although the model cannot answer this. {gap}" for gap in gaps]


def _grown_types(old: Site, new: Site) -> list[NodeType]:
    """Return the node types that have more nodes than they had, if the site has grown."""
    counts = {nodes.name: nodes.count for nodes in old.nodes}
    grown = [nodes for nodes in new.nodes if nodes.count > counts.get(nodes.name, 0)]
    return grown if new.cores > old.cores or _gpus(new) > _gpus(old) else []


def _gpus(site: Site) -> int:
    return sum(nodes.count * nodes.gpus for nodes in site.nodes)


def _for_part_of_the_log(old: Site, new: Site) -> Iterator[str]:
    """Yield a sentence on each change that the site file's dates keep from holding throughout."""
    for nodes in _grown_types(old, new):
        if nodes.since or nodes.until:
            yield f"Like all of {nodes.name}, the added nodes are in service only {service_dates(nodes)}."
    caps = _caps_only_in(new, old)
    if caps and (all(cap.since for cap in caps) or all(cap.until for cap in caps)):
        yield f"The changed cap holds only {listed([service_dates(cap) for cap in caps])}, as the file dates it."
    if new.earlier_priorities and (_with_other_shares(old, new) or old.scheduler.weights != new.scheduler.weights):
        yield (
            "Shares and weights that `earlier_priorities` lists keep those values for their time. "
            "To apply the change throughout, remove that section from the file."
        )


def _caps_only_in(site: Site, other: Site) -> list[Limit]:
    others = {cap.model_dump_json() for cap in other.caps}
    return [cap for cap in site.caps if cap.model_dump_json() not in others]


def _gpu_gaps(old: Site, new: Site, jobs: Jobs) -> Iterator[str]:
    if _gpus(old) == _gpus(new):
        return
    if jobs.gpus.any():
        if not any(nodes.gpus for nodes in old.nodes):
            yield (
                "The site as it was has no GPUs, so no job waits for one there. "
                f"{_GET_RULES}, or give its node types their `gpus`."
            )
        return
    # Jobs that take whole nodes use their GPUs without asking, and other nodes may come or go with these.
    shared_cores = [
        sum(n.count * n.cores for n in site.nodes if n.gpus and n.placement != "whole") for site in (old, new)
    ]
    if new.cores - old.cores in (0, shared_cores[1] - shared_cores[0]):
        yield (
            "None of the jobs asks for a GPU, so their number changes nothing. Replay records that have the requests, "
            "as Slurm's AllocTRES does once gres/gpu is in AccountingStorageTRES."
        )


def _node_gaps(old: Site, new: Site, jobs: Jobs) -> Iterator[str]:
    earlier = {nodes.name: nodes for nodes in old.nodes}
    names = NodeNames(new.nodes)
    ranges = [each for partition in new.partitions for each in names.ranges(partition.nodes)]
    for nodes in _grown_types(old, new):
        had = earlier[nodes.name].count if nodes.name in earlier else 0
        if ranges and not any(each.node_type == nodes.name and each.end > had for each in ranges):
            yield f"The added nodes of {nodes.name} are in no partition. Name the type in a partition's `nodes`."
        if service_span(nodes, new.timezone)[1] <= jobs.submit_s.min():
            yield f"The nodes of {nodes.name} left service before the first job. Add to a type that has no `until`."
    if _without_memory(old) == _without_memory(new) and old.nodes != new.nodes and not (jobs.memory_bytes > 0).any():
        yield "None of the jobs asks for memory, so its amount changes nothing. Replay records that have the requests."
    if old.licences != new.licences and old.nodes == new.nodes and not jobs.resources:
        yield "The records do not say which jobs ask for licences. Give `run_jobs` the requests as `resources`."


def _without_memory(site: Site) -> list[dict[str, object]]:
    return [nodes.model_dump(exclude={"memory_gib"}) for nodes in site.nodes]


def _cap_gaps(old: Site, new: Site, jobs: Jobs) -> Iterator[str]:
    """Yield a sentence if none of the changed caps counts any job."""
    caps = _caps_only_in(new, old)
    if not caps and old.model_dump()["nodes"] == new.model_dump()["nodes"]:
        caps = _caps_only_in(old, new)
    names = {label: _names_in_use(label, jobs, new) for label in LABELS} if caps else {}
    lacks = [_lacking(cap, jobs, names) for cap in caps]
    if lacks and all(lacks):
        yield f"The cap {cap_in_words(caps[0])} counts no job, since {lacks[0]}."


def _names_in_use(label: str, jobs: Jobs, site: Site) -> set[str]:
    """Return the users, accounts, partitions, QOS or GPU models under which the site counts any of the jobs."""
    labels: pd.Categorical = getattr(jobs, label)
    codes = np.unique(labels.codes)
    names = {str(name) for name in labels.categories[codes[codes >= 0]]}
    if label == "group":
        parents = {account.name: account.parent for account in site.accounts if account.parent}
        while above := {parents[name] for name in names if name in parents} - names:
            names |= above
    elif label == "queue":
        names |= {part.strip() for name in names for part in name.split(",")}
        if codes[0] < 0:
            defaults = [each for each in site.partitions if each.default] or site.partitions[:1]
            names |= {each.name for each in defaults}
    elif label == "qos" and codes[0] < 0:
        names |= {each.name for each in site.qos if each.default}
    return {name.lower() for name in names} if label == "gpu_model" else names


def _lacking(cap: Limit, jobs: Jobs, names: dict[str, set[str]]) -> str | None:
    """Return why the cap counts none of the jobs, and what to do, or None if it may count some."""
    for label in filter(cap.counts_by, LABELS):
        word = _LABEL_WORDS[label]
        name = getattr(cap, label)
        if not names[label]:
            return f"the jobs name no {word}. Replay records that do"
        if name is not None and (name.lower() if label == "gpu_model" else name) not in names[label]:
            return f"none has the {word} {name}. The jobs have {listed(sorted(names[label]), 5)}"
    asked = {"gpus": jobs.gpus.any(), "memory": (jobs.memory_bytes > 0).any()}
    if not any(asked.get(name, name not in cap.resources) for name in cap.amounts):
        return f"none asks for {listed(list(cap.amounts), last='or')}. Replay records that have the requests"
    return None


def _priority_gaps(before: Case, after: Case, jobs: Jobs) -> Iterator[str]:
    old = before.sites[0]
    new = after.sites[0]
    if accounts := _with_other_shares(old, new):
        if not (_weighs(before, "fair_share") or _weighs(after, "fair_share")):
            yield (
                f"The shares of {listed(accounts)} change nothing, since the policy has no fair share by accounts. "
                f"{_GET_RULES}, or use the policy slurm with `scheduler.weights.fair_share`."
            )
        elif (_names_in_use("group", jobs, new) | _names_in_use("user", jobs, new)).isdisjoint(accounts):
            yield f"No job runs under {listed(accounts, last='or')}. Change an account that the records name."
    for factor, key in (("qos", "qos"), ("partition", "partitions")):
        was = {each.name: each.priority for each in getattr(old, key)}
        names = [each.name for each in getattr(new, key) if was.get(each.name, each.priority) != each.priority]
        if names and not (_weighs(before, factor) or _weighs(after, factor)):
            yield (
                f"The priority of {listed(names)} changes nothing, since the policy gives it no weight. "
                f"Use the policy slurm with `scheduler.weights.{factor}`."
            )
    if old.scheduler.weights != new.scheduler.weights and not (_weighs(before) or _weighs(after)):
        yield f"The policy does not use `scheduler.weights`. {_GET_RULES}, or use the policy slurm."


def _with_other_shares(old: Site, new: Site) -> list[str]:
    """Return the accounts, and the users outside them, in which any share differs. One share is the default."""
    earlier = {account.name: account for account in old.accounts}
    names = [user for user, own in (new.users or {}).items() if (old.users or {}).get(user, 1) != own]
    for account in new.accounts:
        was = earlier.get(account.name) or account.model_copy(update={"shares": 1, "users": {}})
        if account.shares != was.shares or any(was.users.get(user, 1) != own for user, own in account.users.items()):
            names.append(account.name)
    return names


def _weighs(case: Case, factor: str | None = None) -> bool:
    """Return whether the case may order jobs by the site's weights, or by one factor of them."""
    scheduler = case.sites[0].scheduler
    policy = case.policy or scheduler.policy
    rule = built_in(policy) if isinstance(policy, str) else None
    # A policy in Python may read anything.
    return rule is None or (rule.order == WEIGHTED and (factor is None or getattr(scheduler.weights, factor) > 0))


def _unexplained(case: Case, recorded: Replay) -> tuple[float, str]:
    """Return the share of the waiting that no node can shorten because its cause is unknown, and words for it."""
    site = case.sites[0]
    has_queue = np.mean(recorded.real_wait_s > _SHORT_WAIT_S) > _FEW_JOBS
    if site.trust and site.trust.unexplained is not None and has_queue:
        return site.trust.unexplained, "in the records has no cause that the site file knows"
    if not draws_holds(case.sites):
        return 0, ""
    unheld = site.model_copy(update={"scheduler": site.scheduler.model_copy(update={"holds": []})})
    held_s = recorded.summary_of(case.afresh().run(recorded)).mean_wait_s
    # The recorded dependencies stay out, as they are under the holds.
    same_jobs = replace(recorded, jobs=recorded.jobs_for(case.sites))
    unheld_s = recorded.summary_of(replace(case.afresh(), sites=[unheld]).run(same_jobs)).mean_wait_s
    return 1 - (unheld_s or 0) / held_s if held_s else 0, "in the model comes from its random `holds`"
