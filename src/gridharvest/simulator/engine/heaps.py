"""Binary heaps of numbered items, from which any item can be removed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.tables import Array, Index, Table, table_of


@dataclass
class HeapRow:
    """The lowest `rank` is on top, then the lowest `key`, then the lowest `turn`."""

    rank: Index
    key: float
    turn: int
    item: Index


class Heap(NamedTuple):
    rows: Table[HeapRow]
    """From row 1 on. The `turn` of row 0 is the number of items."""
    places: Array
    """By item, its row, or 0."""


def new_heap(items: int) -> Heap:
    """Return an empty heap for the items 0 to `items - 1`."""
    return Heap(table_of(HeapRow, items + 2), np.zeros(items, np.int32))


@compiled
def precedes(rank: int, key: float, turn: int, other: HeapRow) -> bool:
    """Return whether something with these values comes before `other`."""
    if rank != other.rank:
        return rank < other.rank
    return key < other.key or (key == other.key and turn < other.turn)


@compiled
def least_key(heap: Heap) -> float:
    """Return the key on top, or infinity if the heap is empty."""
    return heap.rows[1].key if heap.rows[0].turn else np.inf


@compiled
def push(heap: Heap, item: int, rank: int, key: float, turn: int) -> None:
    heap.rows[0].turn += 1
    _settle(heap, heap.rows[0].turn, item, rank, key, turn)


@compiled
def discard(heap: Heap, item: int) -> None:
    """Remove the item, if the heap holds it."""
    place = heap.places[item]
    if place:
        last = heap.rows[heap.rows[0].turn]
        heap.rows[0].turn -= 1
        if last.item != item:
            _settle(heap, place, last.item, last.rank, last.key, last.turn)
        heap.places[item] = 0


@compiled
def pop(heap: Heap) -> int:
    """Remove the item on top, and return it."""
    item = heap.rows[1].item
    discard(heap, item)
    return item


@compiled
def _settle(heap: Heap, hole: int, item: int, rank: int, key: float, turn: int) -> None:
    """Move the hole up or down to where the item belongs, and put the item there."""
    rows = heap.rows
    size = rows[0].turn
    while True:
        other = hole >> 1
        if other == 0 or not precedes(rank, key, turn, rows[other]):
            other = 2 * hole
            if other > size:
                break
            right = rows[other + 1]
            if other < size and precedes(right.rank, right.key, right.turn, rows[other]):
                other += 1
            child = rows[other]
            if precedes(rank, key, turn, child) or (key == child.key and turn == child.turn and rank == child.rank):
                break
        rows[hole] = rows[other]
        heap.places[rows[hole].item] = hole
        hole = other
    row = rows[hole]
    row.item = item
    row.rank = rank
    row.key = key
    row.turn = turn
    heap.places[item] = hole
