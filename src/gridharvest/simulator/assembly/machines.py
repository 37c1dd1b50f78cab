"""The machine's tables."""

from collections.abc import Sequence

import numpy as np

from gridharvest.simulator.engine.state import NODE, PIECE, POOL, TOTALS, Machine, Table
from gridharvest.simulator.jobs import Jobs
from gridharvest.simulator.model.pools import Pool, kinds_of

_ANY_MEMORY = 2**62


def pool_choices(pools: Sequence[Pool], jobs: Jobs) -> tuple[Table, Table]:
    """Rows of pools that jobs may use, and each queue's row. Row N is pool N's node type, for policies that choose."""
    kinds = kinds_of(pools)
    rows = [np.flatnonzero(kinds == kind).tolist() for kind in kinds]
    by_queue = []
    # The code of a job with no queue is -1, which finds the last entry.
    for queue in [*jobs.queue.categories, None]:
        allowed = [index for index, (_, nodes) in enumerate(pools) if nodes.queues is None or queue in nodes.queues]
        if allowed not in rows:
            rows.append(allowed)
        by_queue.append(rows.index(allowed))
    choices = np.full((len(rows), len(pools)), -1, np.int32)
    for index, row in enumerate(rows):
        choices[index, : len(row)] = row
    return choices, np.array(by_queue, np.int32)


def build_machine(pools: Sequence[Pool], choices: Table, job_count: int) -> Machine:
    table, empty = np.zeros(len(pools), POOL), np.zeros((3, len(pools) + 1), np.int64)
    spare: list[Table] = []
    tree, table["kind"] = 0, kinds_of(pools)
    table["closes_at"] = table["stops_at"] = table["saves_at"] = np.inf
    counts = np.bincount(table["kind"], [nodes.count for _, nodes in pools])
    for index, (site, nodes) in enumerate(pools):
        pool, pooled = table[index], nodes.placement == "pooled"
        pool["site"], pool["speed"] = site, nodes.speed
        pool["cores"] = 1 if pooled else nodes.cores
        pool["memory"] = _ANY_MEMORY if pooled or nodes.memory_gib is None else round(nodes.memory_gib * 2**30)
        pool["shared"] = nodes.placement == "shared" and nodes.cores > 1
        pool["watts_per_core"] = (nodes.power.busy_w - nodes.power.idle_w) / nodes.cores if nodes.power else np.nan
        empty[:, index] = nodes.count * nodes.cores if pooled else nodes.count
        if pool["kind"] < index:
            pool["tree"], pool["width"] = table[pool["kind"]][["tree", "width"]]
            continue
        width = 1 << (min(int(counts[index]), job_count) - 1).bit_length() if pool["shared"] else 1
        pool["tree"], pool["width"], pool["spares"] = tree, width, width
        spare.append(np.arange(2 * width, dtype=np.int32)[::-1])
        tree += 2 * width

    cores = sum(nodes.count * nodes.cores for _, nodes in pools)
    totals, scratch = np.zeros(1, TOTALS), 3 * (len(pools) + 1)
    totals["fastest"], totals["slowest"] = table["speed"].max(), table["speed"].min()
    totals["usable"], totals["sites"], totals["free_piece"] = cores, table["site"].max() + 1, scratch
    pieces = np.zeros(scratch + min(cores, job_count * (len(pools) + 1)) + 1, PIECE)
    paces = np.append(np.ones(len(pools)), np.inf)[None]
    return Machine(totals, table, choices, empty, np.zeros((2, tree), NODE), np.concatenate(spare), pieces, paces)
