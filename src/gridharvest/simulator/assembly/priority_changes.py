"""The events by which a run goes through a site's earlier priorities to its present ones."""

from collections.abc import Iterator

import numpy as np

from gridharvest.common.instants import epoch_seconds
from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.assembly.priorities import PRESENT, FairShare, family_keys, weights_of
from gridharvest.simulator.assembly.timeline import Planned
from gridharvest.simulator.engine.state import SET_AGE_RATE, SET_FAMILY_KEY, SET_SHARE_WEIGHT, SET_SHARES, WAKE
from gridharvest.simulator.engine.tables import Array
from gridharvest.simulator.jobs import Floats
from gridharvest.simulator.model.rules import EarlierPriorities


def priority_changes(
    entries: Entries, family_samples: Array, layout: Layout, fair_share: FairShare, origin: float
) -> Iterator[Planned]:
    """Yield an event for each value of the weighted order that changes. The engine begins with the present ones."""
    site = layout.rules

    def end_of(earlier: EarlierPriorities) -> float:
        return epoch_seconds(earlier.until, site.timezone) - origin

    def values_of(earlier: EarlierPriorities) -> dict[int, Floats]:
        weights = weights_of(site, earlier)
        return {
            SET_FAMILY_KEY: family_keys(entries, family_samples, layout, earlier),
            SET_SHARES: _shares(fair_share, earlier),
            SET_AGE_RATE: np.array([weights.age / weights.max_age_s]),
            SET_SHARE_WEIGHT: np.array([weights.fair_share]),
        }

    in_order = sorted(site.earlier_priorities, key=end_of)
    before = values_of(PRESENT)
    for start, earlier in zip([-np.inf, *map(end_of, in_order)], [*in_order, PRESENT], strict=True):
        yield Planned(start, WAKE)
        values = values_of(earlier)
        for kind, column in values.items():
            for row in np.flatnonzero(column != before[kind]).tolist():
                yield Planned(start, kind, row, column[row])
        before = values


def _shares(fair_share: FairShare, earlier: EarlierPriorities) -> Floats:
    """Return each association's shares under these priorities."""
    shares: Floats = fair_share.associations["shares"].copy()
    for name, amount in earlier.accounts.items():
        shares[fair_share.rows[name, None]] = amount
    for account, users in [(None, earlier.users), *earlier.account_users.items()]:
        for user, amount in users.items():
            shares[fair_share.rows[account, user]] = amount
    return shares
