"""What slurmdbd knows: QOS, associations and node events, for which the nodes' states can stand in."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

from gridharvest.adapters.backends.slurm.rules.entries import Entry
from gridharvest.adapters.rules import Limit, Listing, Outage, Qos, Rule, Share, Unmodelled

_RESOURCES: dict[str, Literal["cores", "nodes", "gpus"]] = {"cpu": "cores", "node": "nodes", "gres/gpu": "gpus"}
_LIMITS_OF_QOS = {
    "all": ("GrpJobs", "GrpTRES"),
    "user": ("MaxJobsPU", "MaxTRESPU"),
    "account": ("MaxJobsPA", "MaxTRESPA"),
}
# Limits on one job's size and length are left out: a job that broke them has not run.
_UNMODELLED_OF_BOTH = "GrpTRESMins GrpTRESRunMins GrpWall GrpSubmit GrpJobsAccrue MinPrioThres"
_UNMODELLED_OF_QOS = f"""{_UNMODELLED_OF_BOTH} GraceTime PreemptExemptTime Flags UsageThres LimitFactor MaxSubmitPU
    MaxSubmitPA MaxJobsAccruePU MaxJobsAccruePA MaxTRESRunMinsPU MaxTRESRunMinsPA"""
_UNMODELLED_OF_ASSOCIATION = f"{_UNMODELLED_OF_BOTH} MaxSubmit MaxJobsAccrue"
# Not POWERED_DOWN, in which a node still takes jobs.
_OUT_OF_SERVICE = re.compile(r"\b(?:DOWN|DRAIN|DRNG|FAIL|INVAL)")


def qos_listing(origin: str, rows: Sequence[Entry]) -> Listing:
    rules: list[Rule] = []
    for row in rows:
        name = row.name("Name")
        qos = Qos(
            qos=name,
            priority=row.number("Priority", 0),
            preempts=tuple(sorted(row.words("Preempt"))),
            preempt_mode=row.preempt_mode(),
            usage_factor=row.number("UsageFactor", 1),
        )
        rules += [qos, *row.unmodelled(_UNMODELLED_OF_QOS, qos=name)]
        if "within" in row.flags("PreemptMode"):
            rules.append(Unmodelled(setting="PreemptMode", value="within", qos=name))
        for per, (jobs, resources) in _LIMITS_OF_QOS.items():
            rules += _limits(row, jobs, resources, per, qos=name)
    return Listing("qos", origin, rules)


def account_listing(origin: str, rows: Sequence[Entry]) -> Listing:
    """Return the account tree with its shares and limits. sacctmgr shows each user the limits that they inherit."""
    rules: list[Rule] = []
    for row in rows:
        account = row.name("Account")
        user = row.text("User")
        scope = {"account": account, "user": user, "queue": row.text("Partition")}
        uses_parent = row.text("Share") == "parent"
        if uses_parent:
            rules.append(Unmodelled(setting="Share", value="parent", **scope))
        if scope["queue"]:
            rules.append(Unmodelled(setting="shares for one partition", **scope))
        shares = None if uses_parent else row.number("Share", 1)
        rules.append(Share(account=account, parent=None if user else row.text("ParentName"), user=user, shares=shares))
        rules += _limits(row, "GrpJobs", "GrpTRES", "all", **scope)
        if user and row.text("MaxJobs"):
            rules.append(Limit(resource="jobs", most=row.count("MaxJobs", 0), per="user", **scope))
        rules += row.unmodelled(_UNMODELLED_OF_ASSOCIATION, **scope)
    if rows and "ParentName" not in rows[0]:
        rules.append(Unmodelled(setting="the accounts' parents, as the listing has no column ParentName"))
    return Listing("accounts", origin, rules)


def _limits(row: Entry, jobs: str, resources: str, per: Any, **scope: Any) -> Iterator[Rule]:
    """Yield the limits in the row's columns that are called `jobs` and `resources`."""
    if row.text(jobs):
        yield Limit(resource="jobs", most=row.count(jobs, 0), per=per, **scope)
    amounts = row.options(resources)
    for name in amounts.values:
        amount, power = amounts.scaled(name)
        kind, _, gpu_model = name.partition(":")
        if name == "mem":
            yield Limit(resource="memory_bytes", most=round(amount * 1024 ** (power or 2)), per=per, **scope)
        elif kind in _RESOURCES:
            most = round(amount * 1024 ** (power or 0))
            yield Limit(resource=_RESOURCES[kind], gpu_model=gpu_model or None, most=most, per=per, **scope)
        else:
            yield Unmodelled(setting=resources, value=f"{name}={amounts.text(name)}", **scope)


def outage_listing(origin: str, rows: Sequence[Entry], zone: str) -> Listing:
    """Return the events in which a node took no jobs. Their reasons are free text, and are not kept."""
    rules = []
    has_local_times = False
    for row in rows:
        host = row.text("NodeName")
        state = _outage_state(row)
        if not host or not state:
            continue
        starts_at = row.instant("TimeStart", zone)
        if not starts_at:
            raise row.missing("TimeStart")
        ends_at = row.instant("TimeEnd", zone)
        rules.append(Outage(host=host, starts_at=starts_at, ends_at=ends_at, state=state))
        has_local_times |= row.has_local_time("TimeStart")
    return Listing("outages", origin, rules, has_local_times=has_local_times)


def present_outages(origin: str, nodes: Sequence[Entry], now: datetime) -> Listing:
    """Return an outage for each of the `nodes` that takes no jobs `now`, from when it was given its reason."""
    rules: list[Rule] = [Unmodelled(setting="outages that no harvest saw, since slurmrestd lists no events")]
    for node in nodes:
        if state := _outage_state(node):
            since = node.instant("ReasonTime", "UTC") if node.count("ReasonTime", 0) else None
            rules.append(Outage(host=node.name("NodeName"), starts_at=min(since or now, now), state=state))
    return Listing("outages", origin, rules, seen_at=now)


def _outage_state(entry: Entry) -> Literal["down", "drained"] | None:
    state = f"{entry.text('State') or ''},{entry.text('StateFlags') or ''}".upper()
    if not _OUT_OF_SERVICE.search(state):
        return None
    return "down" if state.startswith("DOWN") else "drained"
