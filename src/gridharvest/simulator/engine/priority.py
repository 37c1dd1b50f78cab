"""The order of waiting jobs. A key is a priority turned round: the lowest goes first.

A key has three parts: the entry's own, which may grow with age; its family's; and its association's handicap from
fair share. What is fixed from the outset is worked out in `assembly/priorities.py`.
"""

import numpy as np

from gridharvest.simulator import portable
from gridharvest.simulator.engine.compiling import compiled, inlined
from gridharvest.simulator.engine.state import (
    MULTIFACTOR,
    SET_FAMILY_KEY,
    SET_SHARE_WEIGHT,
    SET_SHARES,
    Association,
    Event,
    Family,
    Passing,
    RequestClass,
    Shares,
    State,
)
from gridharvest.simulator.engine.tables import NONE
from gridharvest.simulator.engine.trees import refresh

_exp2 = compiled(portable.exp2)
# By what share a floor is set below the handicap, and under the multifactor order the ceiling above the total usage.
_MULTIFACTOR_SLACK = 1 / 8
_WEIGHTED_SLACK = 1 / 32
_MOST_HALVINGS = 200


@inlined
def key_of(state: State, request_class: RequestClass, own_key: float) -> float:
    """Return the whole key of a waiting entry of this class."""
    sharing = state.shares.sharing
    association = state.shares.associations[state.queue.owners[request_class.owner].association]
    handicap = association.handicap
    if state.settings.order == MULTIFACTOR and sharing.total:
        handicap = sharing.weight / sharing.total * association.usage
    family = state.queue.families[request_class.family]
    return _aged(state.queue.passing, own_key) + (handicap + family_key(state.queue.passing, family))


@compiled
def family_key(passing: Passing, family: Family) -> float:
    if family.declared and passing.yield_s:
        return family.key + passing.yield_s * passing.age_rate + passing.yield_points
    return family.key


@compiled
def _aged(passing: Passing, own_key: float) -> float:
    return passing.age_rate * min(max(own_key, passing.oldest), passing.newest)


@inlined
def filing_key(state: State, request_class: RequestClass) -> float:
    """Return a key that the class's first entry will not go below, leaving out the family's part."""
    if request_class.parked:
        return np.inf
    floor = state.shares.associations[state.queue.owners[request_class.owner].association].floor
    return _aged(state.queue.passing, state.queue.members.nodes[request_class.first].key) + floor


@compiled
def refile(state: State, request_class: RequestClass) -> None:
    """Bring the key by which the class is filed up to date, if it has entries."""
    if request_class.node:
        state.queue.shelves.nodes[request_class.node].key = filing_key(state, request_class)
        refresh(state.queue.shelves, request_class.node)


@compiled
def _keep_floor(state: State, index: int, least_handicap: float, slack: float) -> None:
    """Keep an association's floor a little below the least that its handicap can be until the next call."""
    shares = state.shares
    association = shares.associations[index]
    too_high = association.floor > least_handicap * (1 - slack / 1000)
    if too_high or association.floor < least_handicap * (1 - 2 * slack):
        association.floor = least_handicap * (1 - slack)
    # Classes that are filed too low only cost a look, at which they are put right.
    if too_high:
        for place in range(shares.class_starts[index], shares.class_starts[index + 1]):
            refile(state, state.queue.classes[shares.classes[place]])


# The multifactor order: a user's handicap is their share of the decayed core-seconds of finished work.


@compiled
def charge_finished_work(state: State, index: int, core_seconds: float) -> None:
    sharing = state.shares.sharing
    associations = state.shares.associations
    halvings = (state.clock.now - sharing.epoch) / sharing.half_life
    if halvings > _MOST_HALVINGS:
        decay = _exp2(-min(halvings, 2.0 * _MOST_HALVINGS))
        for other in range(len(associations)):
            associations[other].usage *= decay
        sharing.total *= decay
        sharing.ceiling *= decay
        sharing.epoch = state.clock.now
        halvings = 0.0
    used = core_seconds * _exp2(halvings)
    associations[index].usage += used
    sharing.total += used
    all_fall = sharing.total > sharing.ceiling
    if all_fall:
        sharing.ceiling = sharing.total * (1 + _MULTIFACTOR_SLACK)
    if sharing.ceiling:
        for other in range(0 if all_fall else index, len(associations) if all_fall else index + 1):
            _keep_floor(state, other, sharing.weight / sharing.ceiling * associations[other].usage, _MULTIFACTOR_SLACK)


# The weighted order: usage accrues while jobs run, and ages and handicaps are worked out once a period.


@compiled
def change_priorities(state: State, event: Event) -> None:
    """Apply a change that the site made to its weights, priorities or shares."""
    if event.kind == SET_FAMILY_KEY:
        state.queue.families[event.target].key = event.value
    elif event.kind == SET_SHARES:
        state.shares.associations[event.target].shares = event.value
    elif event.kind == SET_SHARE_WEIGHT:
        state.shares.sharing.weight = event.value
    else:
        state.queue.passing.age_rate = event.value
        for index in range(len(state.queue.classes)):
            refile(state, state.queue.classes[index])
    state.shares.sharing.ranked = False


@compiled
def make_known(shares: Shares, index: int, now: float) -> None:
    """Let an association that the site file does not list, and its account, take part from the next period on."""
    while index != NONE and shares.associations[index].known_since == np.inf:
        shares.associations[index].known_since = now
        index = shares.associations[index].parent


@compiled
def change_rate(association: Association, now: float, billing: float, jobs: int) -> None:
    """Note that a job with this billing rate starts (1) or stops (-1) running."""
    association.accrued += association.rate * (now - association.accrued_until)
    association.accrued_until = now
    association.running += jobs
    association.rate = association.rate + jobs * billing if association.running else 0.0


@compiled
def end_periods(state: State, now: float) -> None:
    """Add to the usage what has accrued in each period that has ended by now."""
    sharing = state.shares.sharing
    while sharing.next_tick <= now:
        sharing.tick = sharing.next_tick
        sharing.ranked = False
        if not (sharing.is_on and _add_accrued(state.shares)):
            sharing.tick = max(sharing.tick, np.floor(now / sharing.period) * sharing.period)
        sharing.next_tick = (np.rint(sharing.tick / sharing.period) + 1) * sharing.period
        state.queue.passing.newest = sharing.tick
        state.queue.passing.oldest = sharing.tick - sharing.max_age


@compiled
def _add_accrued(shares: Shares) -> bool:
    """Return whether any job is running."""
    sharing = shares.sharing
    associations = shares.associations
    halvings = sharing.tick / sharing.half_life - sharing.epoch
    if halvings > _MOST_HALVINGS:
        # A whole power of two loses no digits.
        decay = _exp2(-min(np.floor(halvings), 1100.0))
        for index in range(len(associations)):
            associations[index].usage *= decay
        sharing.epoch += np.floor(halvings)
        halvings -= np.floor(halvings)
    weight = _exp2(halvings)
    running = False
    for index in range(len(associations)):
        association = associations[index]
        if association.running or association.accrued:
            change_rate(association, sharing.tick, 0.0, 0)
            association.usage += association.accrued * weight
            association.accrued = 0.0
            running |= association.running > 0
    return running


@compiled
def rank_associations(state: State) -> None:
    """Work out each user's handicap from the usage at the end of the last period."""
    shares = state.shares
    shares.sharing.ranked = True
    if not shares.sharing.is_on:
        return
    associations = shares.associations
    for index in range(len(associations) - 1, -1, -1):
        account = associations[index]
        if not account.is_user:
            account.usage = 0.0
            for child in range(account.first_child, account.end_child):
                account.usage += associations[child].usage
    if shares.sharing.classic:
        _rank_by_classic_formula(state)
    else:
        _rank_by_fair_tree(state)


@compiled
def _set_factor(state: State, index: int, factor: float) -> None:
    handicap = state.shares.sharing.weight * (1 - factor)
    state.shares.associations[index].handicap = handicap
    _keep_floor(state, index, handicap, _WEIGHTED_SLACK)


@compiled
def _rank_by_classic_formula(state: State) -> None:
    """A user's factor is 2 to the power of minus their effective usage over their portion of the shares."""
    associations = state.shares.associations
    tick = state.shares.sharing.tick
    total = associations[0].usage
    associations[0].portion = 1.0
    for index in range(len(associations)):
        account = associations[index]
        siblings_shares = 0.0
        for child in range(account.first_child, account.end_child):
            if associations[child].known_since < tick:
                siblings_shares += associations[child].shares
        for child in range(account.first_child, account.end_child):
            association = associations[child]
            if association.known_since >= tick:
                continue
            fraction = association.shares / siblings_shares if association.shares else 0.0
            used = association.usage / total if total else 0.0
            association.portion = account.portion * fraction
            association.standing = used + (account.standing - used) * fraction if index else used
            if association.is_user and association.portion:
                _set_factor(state, child, _exp2(-min(association.standing / association.portion, 1000.0)))
            elif association.is_user:
                _set_factor(state, child, 0.0)


@compiled
def _rank_by_fair_tree(state: State) -> None:
    """Walk the tree depth first, best siblings first. Users get falling ranks as they are met, and ties share one."""
    shares = state.shares
    associations = shares.associations
    users = _sort_siblings(shares)
    rank = users
    met = 0
    tied = False
    depth = 0
    account = associations[0]
    shares.path[0] = account.first_child
    while depth >= 0:
        place = shares.path[depth]
        # Those that are not known yet have a standing below 0, and come last.
        if place == account.end_child or associations[shares.ranking[place]].standing < 0:
            depth -= 1
            account = associations[max(account.parent, 0)]
            tied = False
            continue
        shares.path[depth] += 1
        association = associations[shares.ranking[place]]
        if place > account.first_child:
            tied = association.standing == associations[shares.ranking[place - 1]].standing
        if association.is_user:
            rank = rank if tied else users - met
            met += 1
            _set_factor(state, shares.ranking[place], rank / users)
        else:
            depth += 1
            account = association
            shares.path[depth] = account.first_child


@compiled
def _sort_siblings(shares: Shares) -> int:
    """Sort each account's children by shares over usage. Return the number of users that take part."""
    associations = shares.associations
    ranking = shares.ranking
    users = 0
    for index in range(1, len(associations)):
        association = associations[index]
        if association.known_since >= shares.sharing.tick:
            association.standing = -1.0
        else:
            association.standing = association.shares / association.usage if association.shares else 0.0
            users += association.is_user
    # The last period's order is nearly right, so an insertion sort has little to do.
    for place in range(2, len(associations)):
        index = ranking[place]
        standing = associations[index].standing
        first = associations[associations[index].parent].first_child
        hole = place
        while hole > first:
            other = associations[ranking[hole - 1]].standing
            if other > standing or (other == standing and ranking[hole - 1] < index):
                break
            ranking[hole] = ranking[hole - 1]
            hole -= 1
        ranking[hole] = index
    return users
