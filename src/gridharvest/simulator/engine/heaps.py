"""Binary min-heaps of running jobs, from which any can be removed by naming its first piece."""

import numpy as np

from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.state import Heaps


@compiled
def least(heaps: Heaps, heap: int) -> float:
    return heaps.entries[heap, 1].key if heaps.entries[heap, 0].job else np.inf


@compiled
def push(heaps: Heaps, heap: int, job: int, piece: int, key: float) -> None:
    size = heaps.entries[heap, 0]
    size.job += 1
    _settle(heaps, heap, size.job, job, piece, key)


@compiled
def remove(heaps: Heaps, heap: int, piece: int) -> None:
    size = heaps.entries[heap, 0]
    last = heaps.entries[heap, size.job]
    size.job -= 1
    if last.piece != piece:
        _settle(heaps, heap, heaps.places[piece, heap], last.job, last.piece, last.key)
    heaps.places[piece, heap] = 0


@compiled
def _settle(heaps: Heaps, heap: int, place: int, job: int, piece: int, key: float) -> None:
    """Move the hole at `place` up or down to where `key` belongs, and put the job there."""
    entries, size = heaps.entries, heaps.entries[heap, 0].job
    while True:
        other = place >> 1
        if other == 0 or entries[heap, other].key <= key:
            other = 2 * place
            if other < size and entries[heap, other + 1].key < entries[heap, other].key:
                other += 1
            if other > size or entries[heap, other].key >= key:
                break
        entries[heap, place] = entries[heap, other]
        heaps.places[entries[heap, place].piece, heap] = place
        place = other
    entry = entries[heap, place]
    entry.key, entry.job, entry.piece = key, job, piece
    heaps.places[piece, heap] = place
