"""The parts of a priority that are known from the outset, and the associations that fair share compares."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridharvest.simulator import portable
from gridharvest.simulator.assembly.alike import constant, looked_up
from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.engine.state import (
    MULTIFACTOR,
    SHORTEST_FIRST,
    WEIGHTED,
    Association,
    Passing,
    Sharing,
)
from gridharvest.simulator.engine.tables import NONE, Array, Table, record_of, table_of
from gridharvest.simulator.jobs import Floats, Jobs, PastUsage
from gridharvest.simulator.model.rules import EarlierPriorities
from gridharvest.simulator.model.scheduler import Scheduler, Weights
from gridharvest.simulator.model.site import Site

Member = tuple[str | None, str | None]
"""An account and a user, either of which may be unknown."""
PRESENT = EarlierPriorities(until=datetime.max.replace(tzinfo=UTC))
"""Stands for the priorities that hold last, which are the site file's own."""


class FairShare(NamedTuple):
    sharing: Sharing
    associations: Table[Association]
    of_owner: Array
    rows: dict[Member, int]
    """Under the weighted order, the association of each user in an account, and of each account with None."""


def labels_compared(order: int, scheduler: Scheduler) -> set[str]:
    """Return the labels by which the order may put one job before an otherwise equal one that came earlier."""
    if order == WEIGHTED:
        return {"user", "group", "qos"}
    return {"user"} if order == MULTIFACTOR and scheduler.priority.fair_share_s else set()


def entry_keys(entries: Entries, submit_s: Floats, layout: Layout, order: int) -> Floats:
    """Return each entry's own part of its key. All waiting jobs age alike, so age counts as the time of submission."""
    if order == SHORTEST_FIRST:
        return entries.limit_s
    if order == WEIGHTED:
        return constant(0, len(entries))
    if order != MULTIFACTOR:
        return submit_s
    priority = layout.rules.scheduler.priority
    queue = entries.asked.queue
    head_start = looked_up([*(priority.queues.get(name, 0.0) for name in queue.categories), 0.0], queue.codes)
    keys: Floats = submit_s - head_start - priority.size_s / layout.cores * entries.cores
    return keys + priority.length * entries.limit_s


def weights_of(site: Site, earlier: EarlierPriorities) -> Weights:
    """Return the site's weights as they were under these earlier priorities."""
    return site.scheduler.weights.model_copy(update={str(name): weight for name, weight in earlier.weights.items()})


def sizes(entries: Entries) -> list[Array]:
    """Return each entry's cores and nodes as the size factor counts them."""
    pairs = [(entries.asked.asked_cores, entries.cores), (entries.asked.asked_nodes, entries.needs["nodes"])]
    return [np.where(asked > 0, asked, given) if asked.any() else given for asked, given in pairs]


def family_keys(entries: Entries, samples: Array, layout: Layout, earlier: EarlierPriorities = PRESENT) -> Floats:
    """Return the part of the weighted order's key that the jobs of a family share, for one sample entry of each."""
    site = layout.rules
    weights = weights_of(site, earlier)
    cores, nodes = (column[samples] for column in sizes(entries))
    size = (nodes / layout.node_count + cores / layout.cores) / 2
    qos = _shares_of_highest([earlier.qos.get(each.name, each.priority) for each in site.qos])
    partition = _shares_of_highest([earlier.partitions.get(each.name, each.priority) for each in layout.partitions])
    factors = [
        (weights.size, 1 - size if weights.favor_small else size),
        (weights.qos, qos[qos_numbers(entries, site)[samples]]),
        (weights.partition, partition[entries.partition[samples]]),
    ]
    keys: Floats = -np.sum([weight * factor for weight, factor in factors], axis=0)
    return keys


def _shares_of_highest(priorities: list[float]) -> Floats:
    """Return each priority over the highest, and a 0 at the end for jobs that have none of them."""
    highest = max(priorities, default=0) or 1
    return np.array([*(priority / highest for priority in priorities), 0.0])


def qos_numbers(entries: Entries, site: Site) -> Array:
    """Return each entry's place among the site's QOS, or NONE."""
    numbers = {qos.name: index for index, qos in enumerate(site.qos)}
    labels = entries.asked.qos
    return looked_up([*(numbers.get(name, NONE) for name in labels.categories), NONE], labels.codes)


def billing_rates(entries: Entries, samples: Array, layout: Layout) -> tuple[Floats, Floats]:
    """Return what a second of these entries adds to usage: apart from memory, and for each byte of that."""
    partition = entries.partition[samples]
    qos_factors = np.array([*(qos.usage_factor for qos in layout.rules.qos), 1.0])
    factor = qos_factors[qos_numbers(entries, layout.rules)[samples]]

    def weights(name: str) -> Floats:
        return np.array([each.billing.get(name, 0.0) for each in layout.partitions])[partition]

    rates = sum((weights(name) * need[samples] for name, need in entries.needs.items()), np.zeros(len(samples)))
    if "gpus" in layout.resources:
        rates += _billing_of_models(entries, samples, layout) * entries.needs["gpus"][samples]
    return rates * factor, weights("memory_gib") / 2**30 * factor


def _billing_of_models(entries: Entries, samples: Array, layout: Layout) -> Floats:
    """Return for each of these entries the mean of what the GPUs that it may get add for their model."""
    pool_gpus = layout.pool_sizes * layout.capacity[layout.kind_of_pool, layout.resources.index("gpus")]
    gpus = entries.allowed_zones[entries.choice[samples]] * np.bincount(layout.zone_of_pool, pool_gpus)
    models = [nodes.gpu_model for _, nodes in layout.kinds]
    rates = np.array([[partition.billing_of_model(model) for model in models] for partition in layout.partitions])
    billed = gpus * rates[:, layout.kind_of_zone][entries.partition[samples]]
    means: Floats = billed.sum(axis=1) / np.maximum(gpus.sum(axis=1), 1)
    return means


def new_passing(order: int, site: Site) -> Passing:
    age_rate = 1.0
    yield_points = 0.0
    if order == WEIGHTED:
        age_rate = site.scheduler.weights.age / site.scheduler.weights.max_age_s
        # Age may weigh little or nothing, so a job that yields must lose all that the other factors can give.
        periods = [weights_of(site, earlier) for earlier in (PRESENT, *site.earlier_priorities)]
        yield_points = 1 + max(each.fair_share + each.size + each.qos + each.partition for each in periods)
    return record_of(
        Passing, number=1, round=1, yield_points=yield_points, age_rate=age_rate, oldest=-np.inf, newest=np.inf
    )


def build_fair_share(
    asked: Jobs, samples: Array, site: Site, order: int, begins_at: float, usage: Sequence[PastUsage]
) -> FairShare:
    """Return the associations, given a sample among `asked` of each owner. Times, in `usage` too, are the engine's."""
    if order == WEIGHTED:
        return _account_tree(asked.take(samples), site, begins_at, usage)
    priority = site.scheduler.priority
    weight = priority.fair_share_s if order == MULTIFACTOR else 0
    rows: dict[str | None, int] = {None: 0}
    users = _names(asked.user[samples]) if weight else [None] * len(samples)
    of_owner = np.array([rows.setdefault(user, len(rows)) for user in users])
    users_of_usage = np.array([rows.setdefault(each.user, len(rows)) for each in usage], int)
    used = np.bincount(
        users_of_usage, _weighted(usage, priority.half_life_s, begins_at / priority.half_life_s), len(rows)
    )
    sharing = record_of(
        Sharing,
        is_on=weight > 0,
        weight=weight,
        half_life=priority.half_life_s,
        epoch=begins_at,
        total=used.sum(),
        next_tick=np.inf,
    )
    sharing.ranked = True
    return FairShare(sharing, table_of(Association, len(rows), parent=NONE, usage=used), of_owner, {})


def _account_tree(owners: Jobs, site: Site, begins_at: float, usage: Sequence[PastUsage]) -> FairShare:
    accounts = {account.name: account for account in site.accounts}

    def member(group: str | None, user: str | None) -> Member:
        return (group if site.users is None or group in accounts else None), user

    members = list(map(member, _names(owners.group), _names(owners.user)))
    past = [member(each.group, each.user) for each in usage]
    listed: dict[Member, float] = {(None, user): shares for user, shares in (site.users or {}).items()}
    listed |= {(account.name, user): shares for account in site.accounts for user, shares in account.users.items()}
    users_in = defaultdict(list)
    for account, user in sorted({*members, *past, *listed}, key=lambda member: (member[1] is not None, member[1])):
        users_in[account].append(user)
    accounts_in = defaultdict(list)
    for account in sorted({*accounts, *filter(None, users_in)}):
        accounts_in[accounts[account].parent if account in accounts else None].append(account)

    # Each row is an account, a user or None, whether it is a user, and its parent. The list grows as it is read.
    rows: list[tuple[str | None, str | None, bool, int]] = [(None, None, False, NONE)]
    first_child = []
    for index, (account, _, is_user, _) in enumerate(rows):
        first_child.append(len(rows))
        if not is_user:
            rows += [(account, user, True, index) for user in users_in[account]]
            rows += [(child, None, False, index) for child in accounts_in[account]]
    row_of = {(account, user): index for index, (account, user, is_user, _) in enumerate(rows) if is_user}
    known = {*listed, *past}
    known_accounts = {None, *accounts, *(account for account, _ in past)}
    shares = []
    known_since = []
    for account, user, is_user, _ in rows:
        if is_user:
            shares.append(listed.get((account, user), 1))
        else:
            shares.append(accounts[account].shares if account in accounts else 1)
        known_since.append(-np.inf if ((account, user) in known if is_user else account in known_accounts) else np.inf)

    weights = site.scheduler.weights
    half_life_s = weights.half_life_s or np.inf
    epoch = np.floor(begins_at / half_life_s)
    used = np.bincount(np.array([row_of[each] for each in past], int), _weighted(usage, half_life_s, epoch), len(rows))
    associations = table_of(
        Association,
        len(rows),
        parent=[parent for *_, parent in rows],
        first_child=first_child,
        end_child=[*first_child[1:], len(rows)],
        is_user=[is_user for _, _, is_user, _ in rows],
        shares=shares,
        known_since=known_since,
        usage=used,
    )
    sharing = record_of(
        Sharing,
        is_on=site.ever_weighs("fair_share"),
        weight=weights.fair_share,
        classic=weights.formula == "classic",
        half_life=half_life_s,
        period=weights.period_s,
        max_age=weights.max_age_s,
        epoch=epoch,
        next_tick=np.floor(begins_at / weights.period_s) * weights.period_s,
    )
    account_rows = {(account, None): index for index, (account, _, is_user, _) in enumerate(rows) if not is_user}
    return FairShare(sharing, associations, np.array([row_of[member] for member in members]), row_of | account_rows)


def _weighted(usage: Sequence[PastUsage], half_life_s: float, epoch: float) -> Floats:
    """Return the amounts, weighted so that 1 is the weight at `epoch` half-lives."""
    halvings = np.array([each.at_s for each in usage]) / half_life_s - epoch
    amounts: Floats = np.array([each.amount for each in usage]) * portable.exp2(halvings.clip(-1100, 200))
    return amounts


def _names(labels: pd.Categorical) -> list[str | None]:
    names: list[str | None] = np.array([*labels.categories, None], object)[labels.codes].tolist()
    return names
