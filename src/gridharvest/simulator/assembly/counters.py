"""Find who owns each entry, and which counters of which caps count each owner."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gridharvest.simulator.assembly.alike import Alike, alike, constant
from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.engine.state import MEMORY, PLENTY, Cap, Caps, Counter
from gridharvest.simulator.engine.tables import NONE, Array, lists_of, table_of
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.caps import LABELS, Limit
from gridharvest.simulator.model.site import Site

# A counter that counts more than this share of the entries is checked once for each family, and not for each class.
_BROAD_SHARE = 0.02
_MOST_BROAD_COUNTERS = 60


class Counting(NamedTuple):
    caps: Caps
    starts: Array
    """By owner, where its stretch of `Caps.counted_by` begins. Its broad counters come first."""
    holding_ends: Array
    """By owner, where the counters begin that count it and do not hold it. They come last."""
    broad_counts: Array
    broad_sets: Array
    """By owner, how many of those it has, and a number that tells which."""
    lapses: dict[int, list[float]]
    """For the owners that have caps which lapse, after how long they do, in order."""


def find_owners(entries: Entries, caps: Sequence[Limit], labels: set[str]) -> Alike:
    """Return the sets of entries that no cap tells apart, and that agree in these further labels."""
    asked = entries.asked
    labels = labels | {label for label in LABELS for cap in caps if cap.depends_on(label)}
    traits = [getattr(asked, label).codes for label in sorted(labels)]
    widths = {cap.min_cores - 1 for cap in caps if cap.min_cores} | {cap.max_cores for cap in caps if cap.max_cores}
    if widths:
        traits.append(np.searchsorted(sorted(widths), entries.cores))
    if lengths := {cap.longer_than_s for cap in caps if cap.longer_than_s is not None}:
        traits.append(np.searchsorted(sorted(lengths), entries.limit_s))
    if asked.array_limit.any():
        limited = (asked.array_limit > 0) & (asked.array.codes >= 0)
        traits += [np.where(limited, asked.array.codes, NONE), asked.array_limit * limited]
    return alike(traits, len(entries))


def build_counters(entries: Entries, owners: Alike, site: Site) -> Counting:
    """Return the tables of the site's caps, of its licences and of the arrays' limits, which are caps too."""
    caps: list[Limit] = []
    amounts: list[dict[str, int]] = []
    counts: list[int] = []
    counted_owners = [np.zeros(0, np.int64)]
    counters = [np.zeros(0, np.int64)]
    waivers = [np.zeros(0, bool)]
    first_counters = [0]
    for cap, most, counted, apart in _all_caps(entries, owners.samples, site):
        distinct, counter = np.unique(apart, return_inverse=True)
        caps.append(cap)
        amounts.append(most)
        counts.append(len(distinct))
        counted_owners.append(counted)
        waivers.append(_is_waived(cap, entries.asked, owners.samples[counted]))
        counters.append(first_counters[-1] + counter)
        first_counters.append(first_counters[-1] + len(distinct))
    owner = np.concatenate(counted_owners)
    counter = np.concatenate(counters)
    is_waived = np.concatenate(waivers)

    cap_table = table_of(
        Cap,
        len(caps),
        in_force=[not (cap.days or cap.hours or cap.since or cap.until) for cap in caps],
        lapse=[np.inf if cap.at_most_s is None else cap.at_most_s for cap in caps],
        most_waiting=[cap.at_most_waiting or PLENTY for cap in caps],
        first_counter=first_counters[:-1],
        end_counter=first_counters[1:],
    )
    most_table = np.array([[most.get(name, PLENTY) for name in entries.needs] for most in amounts], np.int64)
    most_table = most_table.reshape(len(caps), len(entries.needs))
    capped = most_table < PLENTY
    cap_table["first_resource"] = capped.argmax(axis=1)
    cap_table["end_resource"] = len(entries.needs) - capped[:, ::-1].argmax(axis=1)
    cap_of_counter = np.repeat(np.arange(len(caps)), counts)
    lapse = cap_table["lapse"][cap_of_counter]
    same_for_a_family = np.isinf(lapse) & (most_table[cap_of_counter, MEMORY] == PLENTY)
    same_for_a_family &= cap_table["most_waiting"][cap_of_counter] == PLENTY
    bit = _bits_of_broad_counters(owners, owner, counter, same_for_a_family)[counter] * ~is_waived
    broad_first = np.lexsort([bit == 0, is_waived])
    starts, counted_by = lists_of(owner[broad_first], counter[broad_first], len(owners.samples))
    holding_ends = starts[1:] - np.bincount(owner[is_waived], minlength=len(owners.samples))
    broad_sets = np.zeros(len(owners.samples), np.int64)
    np.add.at(broad_sets, owner, bit)

    lapsing = np.isfinite(lapse[counter])
    lapses = defaultdict(set)
    for each, seconds in zip(owner[lapsing].tolist(), lapse[counter[lapsing]].tolist(), strict=True):
        lapses[each].add(seconds)
    tables = Caps(
        caps=cap_table,
        most=most_table,
        counters=table_of(Counter, len(cap_of_counter), cap=cap_of_counter, first_parked=NONE),
        in_use=np.zeros((len(cap_of_counter), len(entries.needs)), np.int64),
        counted_by=counted_by,
    )
    in_order = {each: sorted(seconds) for each, seconds in lapses.items()}
    return Counting(tables, starts, holding_ends, np.bitwise_count(broad_sets), broad_sets, in_order)


def _is_waived(cap: Limit, asked: Jobs, rows: Array) -> Array:
    """Return for each of these entries whether the cap lets it pass."""
    is_waived = np.zeros(len(rows), bool)
    for label, names in cap.waived.items():
        is_waived |= getattr(asked, label)[rows].isin(names)
    return is_waived


def _bits_of_broad_counters(owners: Alike, owner: Array, counter: Array, may_be_broad: Array) -> Array:
    """Return by counter a bit of its own if it is broad, and otherwise 0."""
    bits = np.zeros(len(may_be_broad), np.int64)
    if len(counter):
        share = np.bincount(counter, np.bincount(owners.numbers)[owner]) / len(owners.numbers) * may_be_broad
        broadest = np.argsort(-share, kind="stable")[:_MOST_BROAD_COUNTERS]
        bits[broadest] = (share[broadest] > _BROAD_SHARE) << np.arange(len(broadest))
    return bits


def _all_caps(entries: Entries, samples: Array, site: Site) -> Iterator[tuple[Limit, dict[str, int], Array, Array]]:
    """Yield each cap, its amounts, the owners that it counts, and a label by which it counts those apart."""
    if not (site.caps or site.licences or entries.asked.array_limit.any()):
        return
    owners = entries.asked.take(samples)
    index = _OwnerIndex(owners, site)
    for cap in site.caps:
        counted = index.named_by(cap)
        cores = owners.cores[counted]
        chosen = (cores >= (cap.min_cores or 1)) & (cores <= (cap.max_cores or PLENTY))
        if cap.longer_than_s is not None:
            chosen &= entries.limit_s[samples[counted]] > cap.longer_than_s
        apart = constant(0, len(counted)) if cap.per == "site" else getattr(owners, cap.per).codes[counted]
        # Jobs of unknown users are not one user's jobs.
        chosen &= apart >= 0
        yield cap, cap.amounts, counted[chosen], apart[chosen]
    always = Limit(jobs=1)
    if site.licences:
        yield always, site.licences, np.arange(len(owners)), constant(0, len(owners))
    limits = owners.array_limit * (owners.array.codes >= 0)
    for limit in np.unique(limits[limits > 0]).tolist():
        counted = np.flatnonzero(limits == limit)
        yield always, {"jobs": limit}, counted, owners.array.codes[counted]


class _OwnerIndex:
    """Finds the owners with a given label without a look at the others, since a site may have thousands of caps."""

    def __init__(self, owners: Jobs, site: Site) -> None:
        self._everyone = np.arange(len(owners))
        self._owners: dict[tuple[str, str], list[Array]] = defaultdict(list)
        parents = {account.name: account.parent for account in site.accounts}
        for label in {label for label in LABELS for cap in site.caps if getattr(cap, label) is not None}:
            labels = getattr(owners, label)
            starts, members = lists_of(labels.codes + np.int64(1), self._everyone, len(labels.categories) + 1)
            for code, name in enumerate(labels.categories, 1):
                while name is not None:
                    self._owners[label, _spelled(label, name)].append(members[starts[code] : starts[code + 1]])
                    name = parents.get(name) if label == "group" else None

    def named_by(self, cap: Limit) -> Array:
        """Return the owners that have all the labels which the cap names."""
        found = self._everyone
        for label in LABELS:
            if (name := getattr(cap, label)) is not None:
                having = np.concatenate([found[:0], *self._owners[label, _spelled(label, name)]])
                found = having if found is self._everyone else np.intersect1d(found, having)
        return found


def _spelled(label: str, name: str) -> str:
    return name.lower() if label == "gpu_model" else name
