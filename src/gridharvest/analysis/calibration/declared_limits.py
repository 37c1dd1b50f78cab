"""Turn declared limits into a site file's caps."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from gridharvest.analysis.calibration.declared_rules import DeclaredRules, Fields
from gridharvest.simulator.model.caps import Limit

_PER = {"all": "site", "user": "user", "account": "group"}


class DeclaredLimits:
    """The caps of each QOS, partition and account. A site that enforces no limits has none."""

    def __init__(self, rules: DeclaredRules, partitions: set[str]) -> None:
        """Limits in any other partition than these are left out, since an account may keep them after it is gone."""
        self._rules = rules
        self._is_enforced = rules.scheduler["enforces_limits"]
        self._by_owner: dict[tuple[str, str], list[Fields]] = defaultdict(list)
        for limit in rules["limit"]:
            owner = next(key for key in ("account", "qos", "queue") if key in limit)
            if self._is_enforced and limit["most"] > 0 and limit.get("queue") in (None, *partitions):
                self._by_owner[owner, limit[owner]].append(limit)

    def of_qos(self, name: str) -> list[Limit]:
        return _caps(self._by_owner.get(("qos", name), []))

    def of_partition(self, partition: Fields) -> list[Limit]:
        """Return the partition's own caps, and those of the QOS that it has."""
        return _caps(self._by_owner.get(("queue", partition["queue"]), [])) + self.of_qos(partition.get("qos", ""))

    def of_account(self, name: str, users: set[str], *, is_leaf: bool) -> list[Limit]:
        """Return the account's caps. One that all `users` of an account with none below it have is written once."""
        holders: dict[tuple[Any, ...], list[Fields]] = defaultdict(list)
        for limit in self._by_owner.get(("account", name), []):
            what = [limit.get(key) for key in ("queue", "resource", "gpu_model", "most")]
            holders["user" in limit, *what].append(limit)
        limits = []
        for alike in holders.values():
            if is_leaf and {limit.get("user") for limit in alike} == users:
                limits.append(alike[0] | {"user": None, "per": "user"})
            else:
                limits += [limit | {"per": "all"} for limit in alike]
        return _caps(limits, by_queue=True)

    def unmodelled(self) -> Iterator[str]:
        """Yield in words what the caps leave out."""
        limits = self._rules["limit"]
        if not self._is_enforced:
            if limits:
                yield "the limits of QOS and accounts, which the scheduler does not enforce"
            return
        if any(limit["most"] == 0 for limit in limits):
            yield "limits of 0, under which no job runs"
        of_partitions = [partition["qos"] for partition in self._rules["partition"] if "qos" in partition]
        levels = defaultdict(set)
        for limit in limits:
            level = "account" if "account" in limit else "partition" if limit.get("qos") in of_partitions else "qos"
            levels[limit["per"], limit["resource"], limit.get("gpu_model")].add(level)
        if any(len(found) > 1 for found in levels.values()):
            yield "that a QOS's limit overrides a like one of an account or another QOS (all apply here)"
        for name in sorted({name for name in of_partitions if of_partitions.count(name) > 1 and self.of_qos(name)}):
            yield f"that several partitions share the limits of the QOS {name} (each has its own here)"


def _caps(limits: list[Fields], *, by_queue: bool = False) -> list[Limit]:
    """Return one cap for each set of conditions, with all of its amounts."""
    amounts: dict[tuple[Any, ...], Fields] = defaultdict(dict)
    for limit in limits:
        conditions = (limit.get("user"), limit.get("queue") if by_queue else None, limit.get("gpu_model"), limit["per"])
        if limit["resource"] == "memory_bytes":
            amounts[conditions]["memory_gib"] = limit["most"] / 2**30
        else:
            amounts[conditions][limit["resource"]] = limit["most"]
    return [
        Limit.model_validate({"user": user, "queue": queue, "gpu_model": gpu_model, "per": _PER[per], **most})
        for (user, queue, gpu_model, per), most in amounts.items()
    ]
