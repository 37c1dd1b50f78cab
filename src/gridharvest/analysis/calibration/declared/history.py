"""Follow the rules that changed while the selected jobs ran: when each node served, and the earlier priorities."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from gridharvest.analysis.calibration.declared.rules import IDENTITIES, DeclaredRules, Fields
from gridharvest.simulator.model.rules import EarlierPriorities
from gridharvest.simulator.model.site import MAX_EARLIER_PRIORITIES, Site

_DAWN = datetime.min.replace(tzinfo=UTC)
_DOOM = datetime.max.replace(tzinfo=UTC)
_NODE_SIZE = ("cores", "gpus", "gpu_model")
# The fields whose changes a site file can state.
_FOLLOWED = {
    "scheduler": ("weights",),
    "node": _NODE_SIZE,
    "partition": ("hosts", "priority"),
    "qos": ("priority",),
    "share": ("shares",),
}
_NO_RULES = ("valid_from", "valid_to", "since", "until", "max_time_s", "unstated", "topics")
_PLURALS = {"scheduler": "the scheduler", "qos": "QOS", "share": "accounts"}
_FACTORS = ("age", "fair_share", "size", "qos", "partition")


class Service(NamedTuple):
    """A span in which a node kept its size and its partitions. None is an open end."""

    node: Fields
    queues: tuple[str, ...]
    since: datetime | None
    until: datetime | None


def node_services(rules: DeclaredRules) -> dict[str, list[Service]]:
    """Return each host's spans of service, in order. Each has the last version of the node that it covers."""
    nodes = rules.histories("node")
    memberships = defaultdict(list)
    for (queue,), versions in rules.histories("partition").items():
        # A partition has no jobs before or after its time, so its first and last nodes may as well be in it then.
        edges = [_DAWN, *(version["since"] for version in versions[1:]), _DOOM]
        for version, span in zip(versions, pairwise(edges), strict=True):
            for host in version.get("hosts", [host for (host,) in nodes]):
                memberships[host].append((queue, *span))
    return {host: _services(versions, memberships[host]) for (host,), versions in nodes.items()}


def _services(versions: list[Fields], memberships: list[tuple[str, datetime, datetime]]) -> list[Service]:
    services: list[Service] = []
    changes = {time for _, *span in memberships for time in span}
    for node in versions:
        first, last = node["since"] or _DAWN, node["until"] or _DOOM
        for start, end in pairwise([first, *sorted(time for time in changes if first < time < last), last]):
            queues = tuple(queue for queue, joined, left in memberships if joined <= start < left)
            service = Service(node, queues, None if start == _DAWN else start, None if end == _DOOM else end)
            if services and _goes_on(services[-1], service):
                service = service._replace(since=services.pop().since)
            services.append(service)
    return services


def _goes_on(earlier: Service, later: Service) -> bool:
    same_size = all(earlier.node.get(key) == later.node.get(key) for key in _NODE_SIZE)
    return same_size and (earlier.until, earlier.queues) == (later.since, later.queues)


def earlier_priorities(rules: DeclaredRules, site: Site) -> list[EarlierPriorities]:
    """Return the weights, priorities and shares that differed from those of the `site`, for each span in order."""
    values = [each for each in _earlier_values(rules, site) if each[0]["until"]]
    edges = sorted({time for version, *_ in values for time in (version["since"], version["until"]) if time})
    spans = []
    for until in edges[-MAX_EARLIER_PRIORITIES:]:
        keys: dict[str, Any] = {"until": until}
        for version, (*sections, name), value in values:
            if (version["since"] or _DAWN) < until <= version["until"]:
                section = keys
                for key in sections:
                    section = section.setdefault(key, {})
                section[name] = value
        spans.append(EarlierPriorities.model_validate(keys))
    return spans


def _earlier_values(rules: DeclaredRules, site: Site) -> Iterator[tuple[Fields, tuple[str, ...], float]]:
    """Yield each value that is not the site's, with its rule and its keys in `EarlierPriorities`."""
    for version in rules.versions["scheduler"]:
        for factor in _FACTORS:
            weight = version["weights"].get(factor, 0)
            if weight != rules.scheduler["weights"].get(factor, 0):
                yield version, ("weights", factor), weight
    present: dict[tuple[str, ...], float] = {("qos", each.name): each.priority for each in site.qos}
    present |= {("partitions", each.name): each.priority for each in site.partitions}
    present |= {("users", user): shares for user, shares in (site.users or {}).items()}
    for account in site.accounts:
        present["accounts", account.name] = account.shares
        present |= {("account_users", account.name, user): shares for user, shares in account.users.items()}
    stated: list[tuple[Fields, tuple[str, ...], float]]
    stated = [(each, ("qos", each["qos"]), each["priority"]) for each in rules.versions.get("qos", [])]
    stated += [(each, ("partitions", each["queue"]), each["priority"]) for each in rules.versions.get("partition", [])]
    stated += [(each, _keys_of_share(each), each.get("shares", 1)) for each in rules.versions.get("share", [])]
    yield from ((version, keys, value) for version, keys, value in stated if present.get(keys, value) != value)


def _keys_of_share(share: Fields) -> tuple[str, ...]:
    if "user" not in share:
        return "accounts", share["account"]
    return ("account_users", share["account"], share["user"]) if "account" in share else ("users", share["user"])


def changes_left_out(rules: DeclaredRules) -> Iterator[str]:
    """Yield in words the changes since the first job that the site file does not follow."""
    for kind in sorted(rules.restless):
        yield f"changes to {_PLURALS.get(kind, kind + 's')}, which are too many to follow (the latest rules apply)"
    for kind in IDENTITIES:
        changed = {
            field
            for versions in rules.histories(kind).values()
            for earlier, later in pairwise(versions)
            for field in earlier.keys() | later.keys()
            if earlier.get(field) != later.get(field)
        }
        if fields := sorted(changed - {*_NO_RULES, *_FOLLOWED.get(kind, ())}):
            whose = _PLURALS.get(kind, kind + "s")
            yield f"changes to {', '.join(fields)} of {whose} since the first job (the latest values apply)"
