"""How the negotiator hands out slots. Defaults are those of HTCondor 23."""

import re
from collections.abc import Iterator

from gridharvest.adapters.backends.htcondor.rules.configuration import Settings
from gridharvest.adapters.rules import Listing, Scheduler, Unmodelled

# Only the settings named in this package are ever stored, so no password or path of the configuration can be.
# Each of these is named if it differs from its default. Its value is left out, since an expression may name people.
_EXPRESSIONS = {
    "PREEMPTION_REQUIREMENTS": "False",
    "NEGOTIATOR_JOB_CONSTRAINT": "",
    "NEGOTIATOR_SLOT_CONSTRAINT": "",
    "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT": "",
    "NEGOTIATOR_SUBMITTER_CONSTRAINT": "",
    "NEGOTIATOR_PRE_JOB_RANK": "(10000000*My.Rank)+(1000000*(RemoteOwner=?=UNDEFINED))-(100000*Cpus)-Memory",
    "NEGOTIATOR_POST_JOB_RANK": (
        "(RemoteOwner=?=UNDEFINED)*(ifThenElse(isUndefined(KFlops),1000,KFlops)-SlotID-1.0e10*(Offline=?=True))"
    ),
    "GROUP_SORT_EXPR": (
        'ifThenElse(AccountingGroup=?="<none>",3.4e+38,ifThenElse(GroupQuota>0,GroupResourcesInUse/GroupQuota,3.3e+38))'
    ),
    "PREEMPT": "False",
    "SUSPEND": "False",
    "FLOCK_TO": "",
    "FLOCK_FROM": "",
    "DedicatedScheduler": "",
}
# These are named with their values.
_SWITCHES = {
    "ALLOW_PSLOT_PREEMPTION": "False",
    "CONSUMPTION_POLICY": "False",
    "NEGOTIATOR_DEPTH_FIRST": "False",
    "NEGOTIATOR_IGNORE_USER_PRIORITIES": "False",
    "NEGOTIATOR_STRICT_ENFORCE_QUOTA": "True",
    "USE_GLOBAL_JOB_PRIOS": "False",
    "GROUP_QUOTA_ROUND_ROBIN_RATE": "1.0e100",
    "CONCURRENCY_LIMIT_DEFAULT": "2308032",
    "JOB_START_DELAY": "0",
    "MAX_JOBS_PER_OWNER": "100000",
    "MAX_JOBS_SUBMITTED": "2147483647",
}
# A concurrency limit is any setting called NAME_LIMIT, apart from HTCondor's own.
_CONCURRENCY_LIMIT = re.compile(r"(?!ARC_GAHP_|DETECTED_|CGROUP_)[\w.]+_LIMIT|CONCURRENCY_LIMIT_DEFAULT_\w+")


def scheduler_listing(settings: Settings) -> Listing:
    """Return the scheduler's rule, and those of its settings that are not modelled."""
    interval_s = max(settings.number("NEGOTIATOR_INTERVAL") or 60.0, 1.0)
    scheduler = Scheduler(
        backend="htcondor",
        topics=("accounts", "users"),
        backfill="greedy",
        backfill_interval_s=interval_s,
        weights={"fair_share": 1.0},
        fair_share_formula="fair_tree",
        half_life_s=settings.number("PRIORITY_HALFLIFE") or 86400.0,
        priority_period_s=interval_s,
        shares_by_user=True,
        keep_node_counts=True,
    )
    return Listing("scheduler", settings.origin, [scheduler, *_unmodelled(settings)])


def _unmodelled(settings: Settings) -> Iterator[Unmodelled]:
    yield Unmodelled(setting="jobs' own priorities and requirements")
    if (worklife := settings.text("CLAIM_WORKLIFE") or "1200") != "0":
        yield Unmodelled(setting="CLAIM_WORKLIFE", value=worklife)
    for name, default in (_EXPRESSIONS | _SWITCHES).items():
        text = settings.text(name)
        if "".join(text.lower().split()) not in ("", default.lower()):
            yield Unmodelled(setting=name, value=text if name in _SWITCHES else None)
    for name in sorted(filter(_CONCURRENCY_LIMIT.fullmatch, settings.values)):
        if settings.text(name).isdecimal():
            yield Unmodelled(setting=name, value=settings.text(name))
    # It holds for each schedd, and its default is an expression.
    if settings.text("MAX_JOBS_RUNNING").isdecimal():
        yield Unmodelled(setting="MAX_JOBS_RUNNING", value=settings.text("MAX_JOBS_RUNNING"))
    if "DEFRAG" in map(str.upper, settings.words("DAEMON_LIST")):
        yield Unmodelled(setting="DAEMON_LIST", value="DEFRAG")
    for template in settings.policy_templates:
        yield Unmodelled(setting="use POLICY", value=template)
    yield from unevaluated(settings)


def unevaluated(settings: Settings) -> Iterator[Unmodelled]:
    """Yield each setting that could not be worked out since the last call."""
    names = sorted(settings.unevaluated)
    settings.unevaluated.clear()
    for name in names:
        yield Unmodelled(setting=f"{name} (it is no plain number or truth value)")
