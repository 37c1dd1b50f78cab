"""Binary min-heaps of jobs, from which any job can be removed."""

import numpy as np

from gridharvest.simulator.engine.compiling import compiled
from gridharvest.simulator.engine.state import Heaps


@compiled
def least(heaps: Heaps, heap: int) -> float:
    return heaps.entries[heap, 1].key if heaps.entries[heap, 0].job else np.inf


@compiled
def push(heaps: Heaps, heap: int, job: int, key: float) -> None:
    size = heaps.entries[heap, 0]
    size.job += 1
    _settle(heaps, heap, size.job, job, key)


@compiled
def remove(heaps: Heaps, heap: int, job: int) -> None:
    size = heaps.entries[heap, 0]
    last = heaps.entries[heap, size.job]
    size.job -= 1
    if last.job != job:
        _settle(heaps, heap, heaps.places[job, heap], last.job, last.key)
    heaps.places[job, heap] = 0


@compiled
def _settle(heaps: Heaps, heap: int, place: int, job: int, key: float) -> None:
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
        heaps.places[entries[heap, place].job, heap] = place
        place = other
    entries[heap, place].key = key
    entries[heap, place].job = job
    heaps.places[job, heap] = place
