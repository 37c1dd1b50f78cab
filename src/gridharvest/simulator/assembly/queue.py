"""Sort the entries into lines, families and classes, and build the queue's tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridharvest.simulator.assembly import priorities
from gridharvest.simulator.assembly.alike import Alike, alike, looked_up
from gridharvest.simulator.assembly.counters import Counting
from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.assembly.shielding import Terms
from gridharvest.simulator.engine.heaps import HeapRow, new_heap
from gridharvest.simulator.engine.state import (
    CORES,
    EMPTY,
    MEMORY,
    PLENTY,
    WEIGHTED,
    Bar,
    Easing,
    Family,
    Line,
    Owner,
    Queue,
    Refusal,
    RequestClass,
)
from gridharvest.simulator.engine.tables import NONE, Array, Table, record_of, table_of
from gridharvest.simulator.engine.trees import new_forest

_BANDS_PER_DOUBLING = 4
_MOST_REFUSALS = 4096
# Two trees, each far deeper than a treap of a billion nodes is ever likely to be.
_STACK_DEPTH = 1024


class Sorted(NamedTuple):
    queue: Queue
    first_class: Array
    like: Array
    """Both by entry."""
    family_samples: Array
    """An entry of each family."""


def build_queue(
    entries: Entries,
    layout: Layout,
    order: int,
    owners: Alike,
    counting: Counting,
    associations: Array,
    levels: Array,
    terms: Terms,
    other_traits: Sequence[Array],
) -> Sorted:
    """Return the queue's tables. `associations` are by owner, and the `levels` of preemption by entry.

    `other_traits` are further columns in which the entries of a family must agree.
    """
    asked = entries.asked
    lines, line_table = _lines(entries, layout)
    even = asked.even & (entries.nodes > 0) if asked.even.any() else asked.even
    traits = [entries.choice, lines.numbers, entries.nodes, asked.whole_nodes, even, *entries.needs.values(), levels]
    traits += [entries.task_cores, *other_traits]
    if order == WEIGHTED:
        traits.append(priorities.qos_numbers(entries, layout.rules))
    if order == WEIGHTED and layout.rules.ever_weighs("size"):
        traits += priorities.sizes(entries)
    traits += [looked_up(counting.broad_sets, owners.numbers), terms.declared, terms.avoids_windows, terms.eased]

    # An entry whose curfew may be eased gets a second row, for its class and likeness after that.
    source = np.append(np.arange(len(entries)), terms.patient) if len(terms.patient) else slice(None)
    curfew = np.append(terms.curfew, terms.eased[terms.patient]) if len(terms.patient) else terms.curfew
    owner = owners.numbers[source]
    memory = entries.memory[source]
    families = alike([*(trait[source] for trait in traits), curfew], len(curfew))
    likes = _refined(families, owner, memory)
    if (counting.caps.most[:, MEMORY] < PLENTY).any() or len(likes.samples) == len(families.samples):
        classes = likes
    else:
        classes = _refined(families, owner, _bands(memory))
    class_table, first_classes = _classes(
        families.numbers[classes.samples], owner[classes.samples], _bands(memory[classes.samples]), counting
    )
    first_class = first_classes[classes.numbers] if counting.lapses else classes.numbers

    samples = families.samples if isinstance(source, slice) else source[families.samples]
    family_table = _families(entries, layout, order, samples, even[samples])
    family_table["line"] = lines.numbers[samples]
    family_table["level"] = levels[samples]
    family_table["first_counter"] = counting.starts[owners.numbers[samples]]
    family_table["end_counter"] = family_table["first_counter"] + counting.broad_counts[owners.numbers[samples]]
    family_table["declared"] = terms.declared[samples]
    family_table["avoids_windows"] = terms.avoids_windows[samples]
    family_table["curfew"] = curfew[families.samples]
    needs = np.column_stack([need[samples] for need in entries.needs.values()]).astype(np.int64)
    count = len(entries)
    queue = Queue(
        families=family_table,
        needs=needs,
        node_needs=-(-needs // np.maximum(family_table["nodes"], 1)[:, None]),
        classes=class_table,
        owners=table_of(
            Owner,
            len(associations),
            association=associations,
            first_counter=counting.starts[:-1],
            end_holding=counting.holding_ends,
            end_counter=counting.starts[1:],
        ),
        lines=line_table,
        members=new_forest(len(class_table), count),
        shelves=new_forest(len(family_table), len(class_table)),
        active=np.zeros(len(family_table), np.int32),
        lapses=new_heap(count if counting.lapses else 0),
        heads=np.zeros(len(line_table), np.int32),
        refusals=table_of(Refusal, _MOST_REFUSALS),
        bars=table_of(Bar, len(likes.samples)),
        fitting=np.zeros(len(likes.samples), bool),
        easings=table_of(Easing, len(terms.patient), first_class=first_class[count:], like=likes.numbers[count:]),
        stack=np.zeros(_STACK_DEPTH, np.int32),
        passing=priorities.new_passing(order, layout.rules),
        found=record_of(HeapRow),
        best=record_of(HeapRow),
        last=record_of(HeapRow),
    )
    return Sorted(queue, first_class[:count], likes.numbers[:count], samples)


def _refined(sets: Alike, *traits: Array) -> Alike:
    """Return the sets divided further by these traits."""
    if not any(trait.strides[0] for trait in traits):
        return sets
    return alike([sets.numbers, *traits], len(sets.numbers))


def _bands(memory: Array) -> Array:
    """Return a number for each memory request that close ones share. It speeds up searches, and changes no result."""
    return (_BANDS_PER_DOUBLING * np.log2(memory + 1.0)).astype(np.int16)


def _lines(entries: Entries, layout: Layout) -> tuple[Alike, Table[Line]]:
    partition = entries.partition
    if not layout.rules.partitions:
        # Queues that may use the same node types wait in one line.
        partition = looked_up(entries.partition_choices, partition)
    lines = alike([partition, entries.reservation], len(entries))
    partitions = entries.partition[lines.samples]
    reserved = entries.reservation[lines.samples] != NONE
    table = table_of(
        Line,
        len(partitions),
        choice=np.where(reserved, NONE, np.array(entries.partition_choices)[partitions]),
        partition=partitions,
        reservation=entries.reservation[lines.samples],
        future=EMPTY + 1 + np.arange(len(partitions)),
        shadow=np.inf,
    )
    return lines, table


def _families(entries: Entries, layout: Layout, order: int, samples: Array, even: Array) -> Table[Family]:
    """Return the families of these sample entries, with what they ask for and their priority."""
    cores = entries.cores[samples]
    nodes = entries.nodes[samples]
    choice = entries.choice[samples]
    task = np.maximum(entries.task_cores[samples], 1)
    widest = (entries.allowed_kinds * layout.capacity[:, CORES]).max(axis=1)[choice] // task * task
    spread_over = np.maximum(nodes, 1)
    even_share = -(-cores // spread_over)
    least_offer = np.where(nodes > 0, np.maximum(cores - (nodes - 1) * widest, task), task)
    tiers = np.array([partition.tier for partition in layout.partitions])
    reservation = entries.reservation[samples]
    tier_rank = np.unique(-tiers, return_inverse=True)[1][entries.partition[samples]]
    table = table_of(
        Family,
        len(samples),
        cores=cores,
        nodes=nodes,
        task_cores=task,
        fewest_cores=np.where(even, cores // spread_over, task),
        least_offer=np.where(even, even_share, least_offer),
        most_offer=np.where(even, even_share, cores - (spread_over - 1) * task),
        whole_nodes=entries.asked.whole_nodes[samples],
        choice=choice,
        reservation=reservation,
        rank=tier_rank + len(tiers) * (reservation == NONE),
    )
    if order == WEIGHTED:
        table["key"] = priorities.family_keys(entries, samples, layout)
        table["billing"], table["billing_per_byte"] = priorities.billing_rates(entries, samples, layout)
    return table


def _classes(family: Array, owner: Array, band: Array, counting: Counting) -> tuple[Table[RequestClass], Array]:
    """Return the table of these classes, and each one's row. After it comes one for each lapse of its owner's caps."""
    lapses = np.full((len(counting.broad_sets), 2 + max(map(len, counting.lapses.values()), default=0)), np.inf)
    lapses[:, 0] = -1
    for each, seconds in counting.lapses.items():
        lapses[each, 1 : 1 + len(seconds)] = seconds
    stages = np.isfinite(lapses).sum(axis=1)[owner]
    firsts = np.cumsum(stages) - stages
    original = np.repeat(np.arange(len(owner)), stages)
    stage = np.arange(len(original)) - firsts[original]
    table = table_of(
        RequestClass,
        len(original),
        family=family[original],
        owner=owner[original],
        band=band[original],
        waited=lapses[owner[original], stage],
        next_lapse=lapses[owner[original], stage + 1],
    )
    return table, firsts
