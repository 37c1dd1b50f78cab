"""Cluster queues, with their slots on each host."""

from collections.abc import Iterator

from gridharvest.adapters.backends.sge.rules.objects import Cell, Object
from gridharvest.adapters.rules import Limit, Listing, Partition, Rule, Unmodelled

Slots = dict[str, dict[str, int]]
"""For each queue, its slots on each host that has any."""

_UNMODELLED = ("load_thresholds", "suspend_thresholds", "calendar")
# Their values may name people.
_UNMODELLED_UNSHOWN = ("user_lists", "xuser_lists", "projects", "xprojects")


def slots_by_queue(cell: Cell) -> Slots:
    slots = {}
    for name, queue in cell.named("queue").items():
        counts = {host: int(queue.number("slots", text)) for host, text in _by_host(cell, queue, "slots").items()}
        slots[name] = {host: count for host, count in counts.items() if count}
    return slots


def subordinate_queues(cell: Cell) -> set[str]:
    """Return the queues whose jobs are suspended for those of another."""
    return {name for queue in cell.named("queue").values() for name in _subordinates(cell, queue)}


def partition_listing(origin: str, cell: Cell, slots: Slots, cores: dict[str, int]) -> Listing:
    """Return a partition for each queue. `cores` are those of each node, as far as the nodes are known."""
    subordinate = subordinate_queues(cell)
    rules: list[Rule] = []
    for name, queue in cell.named("queue").items():
        times = [queue.seconds("h_rt", text) for text in _by_host(cell, queue, "h_rt").values()]
        partition = Partition(
            queue=name,
            hosts=tuple(slots[name]),
            tier=2 if subordinate and name not in subordinate else 1,
            preempt_mode="suspend" if name in subordinate else None,
            max_time_s=None if None in times else max(filter(None, times), default=None),
        )
        rules += [partition, *_unmodelled(cell, queue)]
        if not cores or any(count < cores.get(host, 0) for host, count in slots[name].items()):
            rules.append(Limit(queue=name, resource="cores", most=sum(slots[name].values())))
            rules.append(Unmodelled(setting="slots on each host (only their total is a cap)", queue=name))
    if len(slots) > 1:
        rules.append(Unmodelled(setting="the choice among queues (each job stays in the one where it ran)"))
    return Listing("partitions", origin, rules)


def _by_host(cell: Cell, queue: Object, key: str) -> dict[str, str]:
    """Return a value such as `8,[@big=16],[node1=4]` for each host. A host's own value overrules its group's."""
    words = queue.words(key)
    usual = next((word for word in words if not word.startswith("[")), "")
    values = dict.fromkeys(cell.hosts(queue.words("hostlist"), queue), usual)
    exceptions = [word[1:-1].partition("=") for word in words if word.startswith("[")]
    for name, _, text in sorted(exceptions, key=lambda exception: not exception[0].startswith("@")):
        values |= {host: text.strip() for host in cell.hosts([name], queue) if host in values}
    return values


def _subordinates(cell: Cell, queue: Object) -> set[str]:
    """Return the queues in a value such as `low.q=1` or `slots=8(low.q:1:sr)`."""
    text = queue.text("subordinate_list")
    for mark in "[]()=:,":
        text = text.replace(mark, " ")
    return set(text.split()) & cell.named("queue").keys()


def _unmodelled(cell: Cell, queue: Object) -> Iterator[Unmodelled]:
    for key in (*_UNMODELLED, *_UNMODELLED_UNSHOWN):
        if words := queue.words(key):
            yield Unmodelled(setting=key, value=",".join(words)[:100] if key in _UNMODELLED else None, queue=queue.name)
    if queue.words("complex_values"):
        yield Unmodelled(setting="complex_values of a queue", queue=queue.name)
    if _subordinates(cell, queue):
        yield Unmodelled(setting="subordinate_list (here jobs are suspended only to make room)", queue=queue.name)
