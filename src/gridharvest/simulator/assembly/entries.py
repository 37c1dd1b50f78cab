"""Give each job an entry in each partition that it names, and work out what the entry asks for, and where."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gridharvest.simulator.assembly.alike import alike, constant, looked_up
from gridharvest.simulator.assembly.features import has_features
from gridharvest.simulator.assembly.layout import Layout
from gridharvest.simulator.engine.state import CORES, MEMORY, PACKED, PLENTY, SCATTERED
from gridharvest.simulator.engine.tables import NONE, Array
from gridharvest.simulator.jobs import Jobs, labelled
from gridharvest.simulator.model.site import NodeType

NOWHERE = 0
"""The choice that allows no node."""
_MOST_CORES = np.iinfo(np.int32).max


class Entries:
    """Columns with one row for each entry. A job's entries follow one another."""

    def __init__(self, jobs: Jobs, layout: Layout) -> None:
        self._layout = layout
        rules = layout.rules
        self.job, self.partition = _partitions_named(jobs, layout)
        self.asked = jobs if len(self.job) == len(jobs) else jobs.take(self.job)
        """Each entry's job, with its one partition as `queue` and the default QOS filled in."""
        if rules.partitions:
            names = [partition.name for partition in rules.partitions]
            self.asked = replace(self.asked, queue=labelled(self.partition, names))
        if any(partition.whole_nodes for partition in rules.partitions):
            is_whole = np.array([partition.whole_nodes for partition in rules.partitions])[self.partition]
            self.asked = replace(self.asked, whole_nodes=self.asked.whole_nodes | is_whole)
        if default := next((qos.name for qos in rules.qos if qos.default), None):
            qos = self.asked.qos
            names = list(dict.fromkeys([*qos.categories, default]))
            codes = np.where(qos.codes < 0, names.index(default), qos.codes.astype(np.int32))
            self.asked = replace(self.asked, qos=labelled(codes, names))
        self.cores = np.minimum(self.asked.cores, _MOST_CORES)
        self.limit_s = self.asked.time_limits(rules.scheduler.default_time_limit_s)
        self.reservation = self._reservations()
        self.task_cores = self._task_cores()

        self._list_resources()
        self._choose_nodes()
        self._count_nodes()

    def __len__(self) -> int:
        return len(self.job)

    def _reservations(self) -> Array:
        """Return each entry's closure. One that names a reservation which the site lacks is like any other."""
        closures = {closing.reservation: index for index, closing in enumerate(self._layout.closings)}
        labels = self.asked.reservation
        return looked_up([*(closures.get(name, NONE) for name in labels.categories), NONE], labels.codes)

    def _task_cores(self) -> Array:
        """Return the cores that each entry takes together on a node, or 0 where its tasks are unknown or ignored."""
        asked = self.asked
        if not (self._layout.by_node and asked.task_cores.any()):
            return constant(0, len(self))
        is_in_tasks = (self.cores % np.maximum(asked.task_cores, 1) == 0) & ~(asked.even & (asked.nodes > 0))
        return np.where(is_in_tasks, asked.task_cores, 0)

    def _list_resources(self) -> None:
        """Set `needs`: what each entry needs of the nodes' resources, and then of what only caps and bills count."""
        layout = self._layout
        rules = layout.rules
        counted = [name for cap in rules.caps for name in cap.amounts]
        billed = [name for partition in rules.partitions for name in partition.billing]
        counted += ["gpus" if name.startswith("gpus:") else name.removesuffix("_gib") for name in billed]
        # Memory is kept for each core, apart from the other needs.
        given = {"cores": self.cores, "jobs": constant(1, len(self)), "gpus": self.asked.gpus, **self.asked.resources}
        none = constant(0, len(self))
        names = dict.fromkeys([*layout.resources, "jobs", "nodes", *rules.licences, *counted])
        self.needs = {name: none if name == "memory" else given.get(name, none) for name in names}
        self.counts_nodes = "nodes" in counted or rules.ever_weighs("size")
        self.memory = none
        if layout.counts_memory or "memory" in counted:
            # More than any node has, yet so little that no product with a count of cores overflows.
            most = PLENTY // (np.maximum(self.cores, layout.capacity[:, CORES].max()) + 1)
            self.memory = np.clip(np.nan_to_num(self.asked.memory_bytes) // self.cores, 0, most).astype(np.int64)

    def _choose_nodes(self) -> None:
        """Set `choice`, each entry's row in `allowed_zones`; and `partition_choices`, the rows of whole partitions."""
        layout = self._layout
        asked = self.asked
        rows = {bytes(len(layout.kind_of_zone)): NOWHERE}
        self.partition_choices = [rows.setdefault(bytes(zones), len(rows)) for zones in layout.partition_zones]
        wanted = {name: self.needs[name] > 0 for name in layout.resources[MEMORY + 1 :]}
        unlicensed = [self.needs[name] > stock for name, stock in layout.rules.licences.items()]
        traits = [self.partition, asked.features.codes, asked.gpu_model.codes, *wanted.values(), *unlicensed]
        requests = alike(traits, len(self))
        has_features_at_all = any(nodes.features for site in layout.sites for nodes in site.nodes)
        choices = []
        for sample in requests.samples:
            if self.partition[sample] == NONE or any(too_many[sample] for too_many in unlicensed):
                choices.append(NOWHERE)
                continue
            resources = [name for name, wants in wanted.items() if wants[sample]]
            features = _label(asked.features, sample) if has_features_at_all else None
            gpu_model = _label(asked.gpu_model, sample)
            suits = np.array([_suits(nodes, resources, gpu_model, features) for _, nodes in layout.kinds])
            zones = layout.partition_zones[self.partition[sample]] & suits[layout.kind_of_zone]
            choices.append(rows.setdefault(bytes(zones), len(rows)))
        self.choice = looked_up(choices, requests.numbers)
        self.allowed_zones = np.array([list(row) for row in rows], bool)
        self.allowed_kinds = self.allowed_zones @ (layout.kind_of_zone[:, None] == np.arange(len(layout.kinds)))

    def _count_nodes(self) -> None:
        """Set `nodes`, which is a number, PACKED or SCATTERED, and the number that caps and priorities count."""
        layout = self._layout
        others = [self.needs[name] for name in layout.resources[MEMORY + 1 :]]
        self.nodes = constant(PACKED, len(self))
        if not (layout.by_node or others or self.counts_nodes or self.asked.nodes.any()):
            return
        fewest = self._fewest_nodes(others)
        tasks = self.cores // np.maximum(self.task_cores, 1)
        given = np.minimum(self.asked.nodes, tasks)
        needs_more = np.any([need > 0 for need in others], axis=0) if others else np.False_
        if not layout.by_node:
            # A pooled type has no nodes to count.
            pooled = [nodes.placement == "pooled" for _, nodes in layout.kinds]
            given = np.where((self.allowed_kinds & pooled).any(axis=1)[self.choice], 0, given)
        stays_together = np.where(self.task_cores > 0, tasks, fewest) == 1
        plain = np.where(stays_together, 1, SCATTERED) if layout.by_node else PACKED
        self.nodes = np.where(given > 0, given, np.where(needs_more, fewest, plain))
        self.choice = np.where(self.nodes > np.minimum(tasks, layout.node_count), NOWHERE, self.choice)
        self.nodes = np.minimum(self.nodes, layout.node_count)
        if self.counts_nodes:
            self.needs["nodes"] = np.where(self.nodes > 0, self.nodes, fewest)

    def _fewest_nodes(self, others: list[Array]) -> Array:
        """Return for each entry the fewest nodes of one type that could hold it."""
        requests = alike([self.choice, self.cores, self.task_cores, self.memory, *others], len(self))
        samples = requests.samples
        cores = self.cores[samples]
        memory = np.maximum(self.memory[samples], 1)
        task = np.maximum(self.task_cores[samples], 1)
        fewest = np.full(len(samples), _MOST_CORES)
        for kind, capacity in enumerate(self._layout.capacity):
            each = np.minimum(capacity[CORES], capacity[MEMORY] // memory) // task * task
            nodes = -(-cores // np.maximum(each, 1))
            for need, stock in zip(others, capacity[MEMORY + 1 :], strict=True):
                nodes = np.maximum(nodes, -(-need[samples] // max(stock, 1)))
            usable = self.allowed_kinds[self.choice[samples], kind] & (each > 0)
            fewest[usable] = np.minimum(fewest, nodes)[usable]
        return looked_up(fewest, requests.numbers)


def _partitions_named(jobs: Jobs, layout: Layout) -> tuple[Array, Array]:
    """Return each entry's job and partition. A job that names none which the site has gets one entry, with NONE."""
    numbers = {partition.name: index for index, partition in enumerate(layout.partitions)}
    queues = [str(queue) for queue in jobs.queue.categories]
    if layout.rules.partitions:
        default = next((index for index, each in enumerate(layout.partitions) if each.default), 0)
        named = [dict.fromkeys(name.strip() for name in queue.split(",")) for queue in queues]
        lists = [[numbers[name] for name in names if name in numbers] or [NONE] for names in named] + [[default]]
    else:
        lists = [[numbers.get(queue, 0)] for queue in queues] + [[0]]
    lengths = np.array([len(each) for each in lists])
    if lengths.max() == 1:
        return np.arange(len(jobs), dtype=np.int32), looked_up([each[0] for each in lists], jobs.queue.codes)
    counts = lengths[jobs.queue.codes]
    job = np.repeat(np.arange(len(jobs), dtype=np.int32), counts)
    place_in_list = np.arange(len(job)) - (np.cumsum(counts) - counts)[job]
    return job, np.concatenate(lists)[(np.cumsum(lengths) - lengths)[jobs.queue.codes[job]] + place_in_list]


def _label(labels: pd.Categorical, row: int) -> str | None:
    return str(labels.categories[labels.codes[row]]) if labels.codes[row] >= 0 else None


def _suits(nodes: NodeType, resources: list[str], gpu_model: str | None, features: str | None) -> bool:
    if not all(nodes.amounts.get(name) for name in resources):
        return False
    if "gpus" in resources and gpu_model and nodes.gpu_model and gpu_model.lower() != nodes.gpu_model.lower():
        return False
    return not features or has_features(features, nodes.features)
