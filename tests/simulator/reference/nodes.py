"""The nodes, when they are closed, and which of them a job gets."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby

from tests.simulator.reference.requests import PACKED, SCATTERED


@dataclass(eq=False)
class Node:
    name: str
    type: object
    has: dict
    number: int
    slot: int | None = None
    """Its place among its type's partly used nodes."""


@dataclass(eq=False)
class Closure:
    name: str | None
    """That of a reservation, or None for downtime."""
    start: float
    end: float
    known_from: float
    nodes: list
    running_jobs: str = "finish"


class Machine:
    def __init__(self, site, by_node):
        self.site = site
        self.by_node = by_node
        self.stated = {name for each in site.nodes for name in each.amounts}
        self.nodes = []
        for each in sorted(site.nodes, key=lambda each: (each.weight, -each.speed)):
            has = Counter({"memory": 2**62} | each.amounts)
            split = each.cores if each.placement == "pooled" and not by_node else 1
            if each.placement == "pooled":
                has = Counter(cores=each.cores // split, memory=2**62)
            for number in range(each.count * split):
                self.nodes.append(Node(f"{each.name}-{number // split + 1}", each, has, len(self.nodes)))
        self.slowest = min(node.type.speed for node in self.nodes)
        self.spare_slots = {each.name: list(range(each.count))[::-1] for each in site.nodes}

        self.delay = site.scheduler.dispatch_delay_s
        self.reservations = [self._closure(each.name, each, each.known_from) for each in site.reservations]
        self.outages = [
            self._closure(None, each) for each in site.downtime if each.nodes or each.running_jobs != "finish"
        ]

    def _closure(self, name, span, known_from=None):
        start = span.start.timestamp()
        if name is None:
            known = start - self.delay
        elif known_from:
            known = min(known_from.timestamp(), start)
        else:
            known = -math.inf
        return Closure(
            name, start, span.end.timestamp(), known, self.named(span.nodes), getattr(span, "running_jobs", "finish")
        )

    def named(self, names):
        return [node for node in self.nodes if names is None or node.name in names or node.type.name in names]

    def closed_spans(self, node_type):
        """When nothing starts on a type: the site's downtime, and before and after its service."""
        spans = [(each.start.timestamp(), each.end.timestamp()) for each in self.site.downtime if not each.nodes]
        spans += [(-math.inf, node_type.since.timestamp())] if node_type.since else []
        spans += [(node_type.until.timestamp(), math.inf)] if node_type.until else []
        merged = []
        for start, end in sorted(spans):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def closes_at(self, node_type, now):
        """Return the start of the type's next closed span, once it drains for it."""
        for begin, end in self.closed_spans(node_type):
            if begin - self.delay <= now < end:
                return -math.inf
            if begin - self.site.scheduler.drain_s <= now < end:
                return begin
        return math.inf

    def open_until(self, request, node, now, start):
        """Return by when a job that starts at `start` must have left the node, as far as is known now."""
        times = [self.closes_at(node.type, now)]
        # Nobody foresees the end of an outage.
        times += [
            each.start for each in self.outages if node in each.nodes and each.known_from <= now < each.end - self.delay
        ]
        own = request.reservation
        if own and start < own.end:
            return min(times) if node in own.nodes and start >= own.start else -math.inf
        times += [
            each.start
            for each in self.reservations
            if node in each.nodes and each.known_from <= now and start < each.end
        ]
        return min(times)

    def place(self, request, holdings, is_open):
        """Return what the job would hold of each node, or None if it has no room.

        `holdings` are those of the other jobs. `is_open(node, speed)` says whether it may use the node at that speed.
        """
        used = in_use(holdings)
        if request.nodes != PACKED:
            nodes = []
            for _, alike in self._by_type():
                nodes += self._partly_used(alike, used) + [node for node in alike if not used[node]["cores"]]
            return self.spread(request, nodes, used, is_open)
        for node_type, alike in self._by_type():
            plan = {}
            if not self._take(
                request, request.cores, alike, used, plan, lambda node, own=node_type: is_open(node, own.speed)
            ):
                return plan
        # No one type has room, so it spans several, and its limit is judged at the slowest speed.
        plan = {}
        missing = request.cores
        for _, alike in self._by_type():
            missing = self._take(request, missing, alike, used, plan, lambda node: is_open(node, self.slowest))
            if not missing:
                return plan
        return None

    def _by_type(self):
        return [
            (nodes[0].type, nodes)
            for nodes in (list(each) for _, each in groupby(self.nodes, lambda node: node.type.name))
        ]

    def _partly_used(self, nodes, used):
        partly_used = [node for node in nodes if 0 < used[node]["cores"] < node.has["cores"]]
        # Only a plan that is being tried has nodes with no slot yet, and then their order does not matter.
        return partly_used if self.by_node else sorted(partly_used, key=lambda node: node.slot or 0)

    def _take(self, request, missing, nodes, used, plan, is_open):
        """Add whole nodes of one type to the plan, and a shared one for the rest. Return the cores still missing."""
        nodes = [node for node in nodes if node in request.usable and is_open(node)]
        each = min(nodes[0].has["cores"], nodes[0].has["memory"] // max(request.memory, 1)) if nodes else 0
        idle = [node for node in nodes if not used[node]["cores"]]
        while each and missing > each and idle:
            plan[idle.pop(0)] = Counter(cores=nodes[0].has["cores"], asked=each)
            missing -= each
        if missing > each:
            return missing
        with_room = [node for node in self._partly_used(nodes, used) if self._offer(request, node, used) >= missing]
        for node in (with_room + idle)[:1]:
            plan[node] = self._holding(request, node, missing)
            return 0
        return missing

    def spread(self, request, nodes, used, is_open):
        """Take the first nodes that hold the job. Once it has its number, a larger offer replaces the smallest."""
        count = math.inf if request.nodes == SCATTERED else request.nodes
        offers = {}
        for node in nodes:
            speed = node.type.speed if count == 1 else self.slowest
            cores = self._offer(request, node, used) if node in request.usable and is_open(node, speed) else 0
            if request.even:
                share = math.ceil(request.cores / count)
                cores = share if cores >= share else 0
            if cores and len(offers) == count and cores > min(offers.values()):
                del offers[min(reversed(offers), key=offers.get)]
            if cores and len(offers) < count:
                offers[node] = cores
            if sum(offers.values()) >= request.cores and count in (len(offers), math.inf):
                return self._deal_out(request, offers)
        return None

    def _deal_out(self, request, offers):
        """Each node gives all the cores it can but leaves enough for the others. Other resources are dealt evenly."""
        plan = {}
        missing = request.cores
        fewest = request.cores // len(offers) if request.even else request.task_cores
        for place, (node, offer) in enumerate(offers.items()):
            cores = min(offer, missing - fewest * (len(offers) - place - 1))
            missing -= cores
            plan[node] = self._holding(request, node, cores)
            for name, total in request.resources.items():
                plan[node][name] = total // len(offers) + (place < total % len(offers))
        return plan

    def _offer(self, request, node, used):
        """Return how many cores the node could give the job."""
        free = {name: amount - used[node][name] for name, amount in node.has.items()}
        if used[node]["cores"] and (request.whole_nodes or node.type.placement == "whole"):
            return 0
        if any(free[name] < math.ceil(total / request.nodes) for name, total in request.resources.items()):
            return 0
        cores = min(free["cores"], free["memory"] // request.memory) if request.memory else free["cores"]
        return cores - cores % request.task_cores

    def _holding(self, request, node, cores):
        alone = request.whole_nodes or node.type.placement == "whole"
        return Counter(cores=node.has["cores"] if alone else cores, asked=cores, memory=cores * request.memory)

    def note_slots(self, holding, holdings):
        """A node that becomes partly used takes the slot that was given up last, and gives it up when it is idle."""
        used = in_use(holdings)
        for node in holding if not self.by_node else ():
            if node.slot is None and 0 < used[node]["cores"] < node.has["cores"]:
                node.slot = self.spare_slots[node.type.name].pop()
            elif node.slot is not None and not used[node]["cores"]:
                self.spare_slots[node.type.name].append(node.slot)
                node.slot = None


def in_use(holdings):
    """Return by node the sum of what is held of it."""
    used = defaultdict(Counter)
    for holding in holdings:
        for node, amounts in holding.items():
            used[node].update(amounts)
    return used


def without_cores(holding):
    """Return what a job keeps while it is suspended."""
    return {node: Counter({**amounts, "cores": 0, "asked": 0}) for node, amounts in holding.items()}


def busy_cores(holdings):
    return sum(amounts["asked"] for holding in holdings for amounts in holding.values())
