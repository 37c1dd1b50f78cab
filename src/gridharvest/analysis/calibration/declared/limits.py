"""Turn declared limits into a site file's caps."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from gridharvest.analysis.calibration.declared.rules import DeclaredRules, Fields
from gridharvest.simulator.model.caps import Limit

_PER = {"all": "site", "user": "user", "account": "group", "queue": "queue"}
LIMITS_OF_ZERO = "limits of 0, under which no job runs"
# For each key by which a limit chooses jobs and times, that of a cap.
_CONDITIONS = {"account": "group", "qos": "qos", "queue": "queue", "user": "user", "gpu_model": "gpu_model"}
_CONDITIONS |= {key: key for key in ("since", "until", "waived_qos", "waived_queues")}


class DeclaredLimits:
    """The caps of each QOS, partition and account, and the others. A site that enforces no limits has none."""

    def __init__(self, rules: DeclaredRules, partitions: set[str], used_qos: set[str]) -> None:
        """Limits in any other partition than these are left out, since an account may keep them after it is gone.

        `used_qos` are those that jobs have.
        """
        self._rules = rules
        self._is_enforced = rules.scheduler["enforces_limits"]
        self._by_owner: dict[tuple[str, str], list[Fields]] = defaultdict(list)
        self._unowned: list[Fields] = []
        listed = {
            "account": {share["account"] for share in rules["share"] if "account" in share},
            "qos": {qos["qos"] for qos in rules["qos"]},
            "queue": partitions,
        }
        overrides = _Overrides(rules, partitions, used_qos)
        for limit in rules["limit"] if self._is_enforced else ():
            is_gone = rules["partition"] and limit.get("queue") not in (None, *partitions)
            if limit["most"] == 0 or is_gone:
                continue
            if owner := next((key for key, names in listed.items() if limit.get(key) in names), None):
                conditions = {key: value for key, value in limit.items() if key != owner}
                self._by_owner[owner, limit[owner]].append(conditions | overrides.waivers(limit, owner))
            else:
                self._unowned.append(limit)

    def of_site(self) -> list[Limit]:
        """Return the caps that belong to no listed account, QOS or partition."""
        return caps_of(self._unowned)

    def of_qos(self, name: str) -> list[Limit]:
        return caps_of(self._by_owner.get(("qos", name), []))

    def of_partition(self, partition: Fields) -> list[Limit]:
        """Return the partition's own caps, and those of the QOS that it has."""
        of_its_qos = [
            limit | {"waived_queues": None} for limit in self._by_owner.get(("qos", partition.get("qos", "")), [])
        ]
        return caps_of(self._by_owner.get(("queue", partition["queue"]), [])) + caps_of(of_its_qos)

    def of_account(self, name: str, users: set[str], *, is_leaf: bool) -> list[Limit]:
        """Return the account's caps. One that all `users` of an account with none below it have is written once."""
        holders: dict[tuple[Any, ...], list[Fields]] = defaultdict(list)
        for limit in self._by_owner.get(("account", name), []):
            what = [limit.get(key) for key in ("per", "resource", "most", *_CONDITIONS) if key != "user"]
            holders["user" in limit, *what].append(limit)
        limits = []
        for alike in holders.values():
            if is_leaf and {limit.get("user") for limit in alike} == users:
                limits.append(alike[0] | {"user": None, "per": "user"})
            else:
                limits += [limit | {"per": "all"} if "user" in limit else limit for limit in alike]
        return caps_of(limits)

    def unmodelled(self) -> Iterator[str]:
        """Yield in words what the caps leave out."""
        limits = self._rules["limit"]
        if not self._is_enforced:
            if limits:
                yield "the limits of QOS and accounts, which the scheduler does not enforce"
            return
        if any(limit["most"] == 0 for limit in limits):
            yield LIMITS_OF_ZERO
        of_partitions = [partition["qos"] for partition in self._rules["partition"] if "qos" in partition]
        for name in sorted({name for name in of_partitions if of_partitions.count(name) > 1 and self.of_qos(name)}):
            yield f"that several partitions share the limits of the QOS {name} (each has its own here)"


class _Overrides:
    """Finds the jobs that a limit does not hold, since a QOS of theirs has a like one."""

    def __init__(self, rules: DeclaredRules, partitions: set[str], used_qos: set[str]) -> None:
        self._used_qos = used_qos
        self._qos_of = {each["queue"]: each.get("qos") for each in rules["partition"] if each["queue"] in partitions}
        self._having: dict[tuple[Any, ...], set[str]] = defaultdict(set)
        listed = {qos["qos"] for qos in rules["qos"]}
        for limit in rules["limit"]:
            if limit.get("qos") in listed:
                self._having[limit["per"], limit["resource"], limit.get("gpu_model")].add(limit["qos"])

    def waivers(self, limit: Fields, owner: str) -> Fields:
        """Return the keys to add to a limit of an "account", a "qos" or a "queue"."""
        pers = ["user", "account"] if (owner, limit["per"]) == ("account", "user") else [limit["per"]]
        names = {name for per in pers for name in self._having[per, limit["resource"], limit.get("gpu_model")]}
        if owner == "qos":
            names.remove(limit["qos"])
        queues = sorted(queue for queue, qos in self._qos_of.items() if qos in names and owner != "queue")
        of_jobs = sorted(names & self._used_qos) if owner == "account" else []
        return {"waived_queues": tuple(queues) or None, "waived_qos": tuple(of_jobs) or None}


def caps_of(limits: list[Fields]) -> list[Limit]:
    """Return one cap for each set of conditions, with all of its amounts. Of two like limits, the lower holds."""
    amounts: dict[tuple[Any, ...], dict[str, float]] = defaultdict(dict)
    for limit in limits:
        is_memory = limit["resource"] == "memory_bytes"
        key: str = "memory_gib" if is_memory else limit["resource"]
        most: float = limit["most"] / 2**30 if is_memory else limit["most"]
        alike = amounts[_PER[limit["per"]], *map(limit.get, _CONDITIONS)]
        alike[key] = min(alike.get(key, most), most)
    caps = []
    for (per, *conditions), its_amounts in amounts.items():
        stated = {key: value for key, value in zip(_CONDITIONS.values(), conditions, strict=True) if value is not None}
        caps.append(Limit.model_validate({"per": per, **stated, **its_amounts}))
    return caps
