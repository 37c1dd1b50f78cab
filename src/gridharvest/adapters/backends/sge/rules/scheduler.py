"""The scheduler's configuration, as sched_conf(5) and sge_priority(5) explain it."""

from collections.abc import Iterator
from typing import Literal

from gridharvest.adapters.backends.sge.rules.objects import Cell, Object
from gridharvest.adapters.rules import Limit, Listing, Rule, Scheduler, Unmodelled

_USUAL_SLOT_URGENCY = 1000.0
# Grid Engine scales urgency by its range among the jobs of the moment. Ours is fixed: that of a job of so many slots
# that has waited so long.
_ASSUMED_SLOTS = 32
_ASSUMED_WAIT_S = 86400
_MAX_AGE_S = 30 * 86400.0
# Functional tickets follow only the jobs that are there now, which a very short memory resembles.
_FUNCTIONAL_HALF_LIFE_S = 60.0
# For each kind of object, the settings that are named unless they are off.
_UNMODELLED = {
    "scheduler": ("job_load_adjustments", "weight_priority", "reprioritize_interval", "halflife_decay_list", "params"),
    "configuration": ("max_aj_instances", "max_u_jobs", "max_jobs"),
}


def ticket_policy(cell: Cell) -> Literal["share tree", "functional"] | None:
    """Return the policy that has the most tickets, or None if tickets play no part or that is not known."""
    settings = cell.single("scheduler")
    if not settings or not settings.number("weight_ticket"):
        return None
    tree = settings.number("weight_tickets_share")
    functional = settings.number("weight_tickets_functional")
    return "functional" if functional > tree else "share tree" if tree else None


def scheduler_listing(origin: str, cell: Cell) -> Listing:
    """Return the scheduler's rule, its limit on each user's jobs, and those of its settings that are not modelled."""
    settings = cell.named("scheduler")[""]
    interval_s = max(settings.seconds("schedule_interval") or 0, 1.0)
    reservations = int(settings.number("max_reservation"))
    is_functional = ticket_policy(cell) == "functional"
    scheduler = Scheduler(
        backend="sge",
        topics=("partitions", "limits", *(("accounts",) if ticket_policy(cell) else ())),
        backfill="conservative" if reservations else "greedy",
        backfill_interval_s=None if reservations else interval_s,
        backfill_depth=min(reservations, 100_000) or None,
        default_time_limit_s=settings.seconds("default_duration"),
        weights=_weights(cell, settings),
        max_age_s=_MAX_AGE_S,
        fair_share_formula="fair_tree",
        half_life_s=_FUNCTIONAL_HALF_LIFE_S if is_functional else 3600 * settings.number("halftime"),
        priority_period_s=interval_s,
        shares_by_user=True,
        # The record of a parallel job may name only its first host.
        keep_node_counts=False,
        preempt_by="partition",
    )
    rules: list[Rule] = [scheduler, *_unmodelled(cell, settings)]
    if jobs := int(settings.number("maxujobs")):
        rules.append(Limit(per="user", resource="jobs", most=jobs))
    return Listing("scheduler", origin, rules)


def _weights(cell: Cell, settings: Object) -> dict[str, float]:
    slots = cell.named("complex").get("slots")
    slot_urgency = _urgency(slots) if slots else _USUAL_SLOT_URGENCY
    urgency_per_s = settings.number("weight_waiting_time")
    span = _ASSUMED_SLOTS * abs(slot_urgency) + _ASSUMED_WAIT_S * urgency_per_s
    scale = settings.number("weight_urgency") / span if span else 0
    weights = {
        "age": scale * urgency_per_s * _MAX_AGE_S,
        "core": scale * max(slot_urgency, 0),
        "fair_share": settings.number("weight_ticket") if ticket_policy(cell) else 0,
    }
    return {factor: float(f"{weight:.4g}") for factor, weight in weights.items() if weight}


def _urgency(resource: Object) -> float:
    text = resource.text("urgency")
    return resource.number("urgency", text.lstrip("-")) * (-1 if text.startswith("-") else 1)


def _unmodelled(cell: Cell, settings: Object) -> Iterator[Unmodelled]:
    yield Unmodelled(setting="deadlines and override tickets")
    yield Unmodelled(setting="advance reservations")
    yield Unmodelled(setting="queue_sort_method", value=settings.text("queue_sort_method") or None)
    for kind, keys in _UNMODELLED.items():
        if found := cell.single(kind):
            yield from (Unmodelled(setting=key, value=found.text(key)) for key in keys if found.text(key).strip("0.:"))
    if settings.number("max_reservation"):
        yield Unmodelled(setting="that only jobs with -R y get reservations (all do here)")
    if policy := ticket_policy(cell):
        yield from _unmodelled_tickets(settings, policy)
    for name, resource in cell.named("complex").items():
        urgency = _urgency(resource)
        if urgency < 0 or (urgency and name != "slots"):
            yield Unmodelled(setting=f"the urgency of {name}", value=resource.text("urgency"))
        if name != "slots" and cell.is_counted(name) and resource.text("default").strip("0.:"):
            yield Unmodelled(setting=f"the default request of {name}", value=resource.text("default"))
    for name, environment in cell.named("parallel environment").items():
        yield Unmodelled(setting=f"the slots of the parallel environment {name}", value=environment.text("slots"))


def _unmodelled_tickets(settings: Object, policy: str) -> Iterator[Unmodelled]:
    if settings.number("weight_urgency"):
        yield Unmodelled(setting="the range by which urgency is scaled against tickets (assumed here)")
    lesser = "weight_tickets_share" if policy == "functional" else "weight_tickets_functional"
    keys = ["weight_user", "weight_project", "weight_department", "weight_job"]
    if policy == "share tree":
        keys = ["compensation_factor"]
        yield Unmodelled(setting="usage_weight_list (usage is the time of slots here)")
    yield from (Unmodelled(setting=key, value=settings.text(key)) for key in (lesser, *keys) if settings.number(key))
