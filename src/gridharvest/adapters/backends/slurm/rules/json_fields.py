"""Where each setting stands in Slurm's JSON, and how to word its value as scontrol and sacctmgr do.

A path has its steps joined by slashes. Where a setting has several paths, the first is that of the newest release.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

# None stands for a setting that the tools would not print at all.
Wording = Callable[[Any], str | None]
Fields = Mapping[str, tuple[str, Wording]]

# Slurm's codes for "not set" and "unlimited", which some releases write as they are.
_NO_NUMBER = (-1, 2**32 - 2, 2**32 - 1)
_SHARES_OF_PARENT = 2**31 - 1
_FORCED_SHARING = 0x8000
# In the order in which sacctmgr prints them.
_QOS_FLAGS = {
    "DENY_LIMIT": "DenyOnLimit",
    "ENFORCE_USAGE_THRESHOLD": "EnforceUsageThreshold",
    "NO_RESERVE": "NoReserve",
    "PARTITION_MAXIMUM_NODE": "PartitionMaxNodes",
    "PARTITION_MINIMUM_NODE": "PartitionMinNodes",
    "OVERRIDE_PARTITION_QOS": "OverPartQOS",
    "PARTITION_TIME_LIMIT": "PartitionTimeLimit",
    "REQUIRED_RESERVATION": "RequiresReservation",
    "NO_DECAY": "NoDecay",
    "RELATIVE": "Relative",
    "USAGE_FACTOR_SAFE": "UsageFactorSafe",
}


def plain(value: Any) -> str:
    """Return a value as text, which is empty if it is not set. Since 23.02, a number may be an object."""
    if isinstance(value, dict):
        value = value["number"] if value["set"] and not value["infinite"] else None
    if isinstance(value, list):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return str(int(value))
    return "" if value is None or value in _NO_NUMBER else str(value)


def _fraction(value: Any) -> str:
    text = plain(value)
    return text and f"{float(text):f}"


def _clock(value: Any, unit_s: int = 1) -> str:
    if not plain(value):
        return ""
    minutes, seconds = divmod(int(plain(value)) * unit_s, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return f"{f'{days}-' if days else ''}{hours:02}:{minutes:02}:{seconds:02}"


def _minutes_as_clock(value: Any) -> str:
    return _clock(value, 60)


def _resources(amounts: Any) -> str:
    """Return a list of TRES as 'cpu=4,gres/gpu=2'. Memory is in mebibytes."""
    names = ("/".join(filter(None, [amount["type"], amount.get("name")])) for amount in amounts or ())
    counts = (plain(amount["count"]) for amount in amounts or ())
    return ",".join(sorted(f"{name}={count}" for name, count in zip(names, counts, strict=True) if count))


def _usable_cpus(value: Any) -> str:
    """Return a node's CPUs less the specialised ones. Up to v0.0.38, only its list of TRES has that count."""
    found = re.search(r"\bcpu=(\d+)", value) if isinstance(value, str) else None
    return found[1] if found else plain(value)


def _if_listed(*flags: str) -> Wording:
    return lambda listed: "YES" if set(flags) & {flag.upper() for flag in listed} else "NO"


def _if_any(value: Any) -> str | None:
    return "YES" if value else None


def _preempt_mode(modes: Any) -> str:
    """Return the mode of a partition or of the cluster."""
    words = {"DISABLED": "OFF", "CLUSTER_GLOBAL": "cluster"}
    return ",".join(words.get(mode, mode) for mode in modes)


def _qos_preempt_mode(modes: Any) -> str:
    """Return the mode of a QOS, for which "disabled" means the cluster's."""
    return ",".join(mode for mode in modes if mode != "DISABLED")


def _qos_flags(flags: Any) -> str:
    known = [word for flag, word in _QOS_FLAGS.items() if flag in flags]
    return ",".join([*known, *(flag for flag in flags if flag not in (*_QOS_FLAGS, "NOT_SET"))])


def _reservation_flags(flags: Any) -> str:
    # The last only sums up DAILY, WEEKLY and the like.
    return ",".join(flag for flag in flags if flag != "REOCCURRING")


def _selection(flags: Any) -> str:
    return ",".join(flag for flag in flags if flag != "NONE")


def _sharing(value: Any) -> str:
    """Return OverSubscribe, which is a code up to v0.0.44."""
    if isinstance(value, str):
        return value
    jobs = value & ~_FORCED_SHARING
    if jobs == 0:
        return "EXCLUSIVE"
    if value & _FORCED_SHARING:
        return f"FORCE:{jobs}"
    return "NO" if jobs == 1 else f"YES:{jobs}"


def _shares(value: Any) -> str:
    return "parent" if value == _SHARES_OF_PARENT else plain(value)


NODE: Fields = {
    "NodeName": ("name", plain),
    "CPUTot": ("cpus", plain),
    "CPUEfctv": ("effective_cpus tres", _usable_cpus),
    "RealMemory": ("real_memory", plain),
    "MemSpecLimit": ("specialized_memory", plain),
    "Features": ("features", plain),
    "Gres": ("gres", plain),
    "Comment": ("comment", plain),
    "Weight": ("weight", plain),
    "State": ("state", plain),
    "StateFlags": ("state_flags", plain),
    "ReasonTime": ("reason_changed_at", plain),
}
PARTITION: Fields = {
    "PartitionName": ("name", plain),
    "Nodes": ("nodes/configured nodes", plain),
    "Default": ("flags", _if_listed("DEFAULT")),
    "PriorityTier": ("priority/tier priority_tier", plain),
    "PriorityJobFactor": ("priority/job_factor priority_job_factor", plain),
    # The `preemption_mode` of earlier versions is left alone: it shows both CANCEL and the cluster's mode wrongly.
    "PreemptMode": ("preempt_mode", _preempt_mode),
    "QoS": ("qos/assigned qos", plain),
    "OverSubscribe": ("partition/oversubscribe maximums/shares", _sharing),
    "Exclusive": ("partition/exclusive", plain),
    "MaxTime": ("maximums/time max_time_limit", plain),
    "TRESBillingWeights": ("tres/billing_weights billing_weights", plain),
    "State": ("partition/state state", plain),
    "AllowGroups": ("groups/allowed allowed_groups", plain),
    "AllowAccounts": ("accounts/allowed allowed_accounts", plain),
    "AllowQos": ("qos/allowed allowed_qos", plain),
    "DenyAccounts": ("accounts/deny denied_accounts", plain),
    "DenyQos": ("qos/deny denied_qos", plain),
    "ExclusiveUser": ("flags", _if_listed("EXCLUSIVE_USER")),
    "LLN": ("flags", _if_listed("LLN", "LEAST_LOADED_NODES")),
    "ReqResv": ("flags", _if_listed("REQ_RESV", "RESERVATION_REQUIRED")),
    "GraceTime": ("grace_time preemption_grace_time", plain),
    "MaxCPUsPerNode": ("maximums/cpus_per_node maximum_cpus_per_node", plain),
    "MaxCPUsPerSocket": ("maximums/cpus_per_socket", plain),
    "OverTimeLimit": ("maximums/over_time_limit over_time_limit", plain),
    "SelectTypeParameters": ("select_type", _selection),
    "Alternate": ("alternate alternative", plain),
}
RESERVATION: Fields = {
    "ReservationName": ("name", plain),
    "StartTime": ("start_time", plain),
    "EndTime": ("end_time", plain),
    "Nodes": ("node_list", plain),
    "TRES": ("tres", plain),
    "Accounts": ("accounts", plain),
    "Users": ("users", plain),
    "Flags": ("flags", _reservation_flags),
    "Licenses": ("licenses", plain),
    "MaxStartDelay": ("max_start_delay", _clock),
    "CoreIDs": ("core_specializations core_spec_cnt", _if_any),
}
LICENCE: Fields = {"LicenseName": ("LicenseName name", plain), "Total": ("Total total", plain)}
QOS: Fields = {
    "Name": ("name", plain),
    "Priority": ("priority", plain),
    "Preempt": ("preempt/list", plain),
    "PreemptMode": ("preempt/mode", _qos_preempt_mode),
    "PreemptExemptTime": ("preempt/exempt_time", _clock),
    "UsageFactor": ("usage_factor", plain),
    "UsageThres": ("usage_threshold", _fraction),
    "Flags": ("flags", _qos_flags),
    "GraceTime": ("limits/grace_time", _clock),
    "LimitFactor": ("limits/factor", _fraction),
    "MinPrioThres": ("limits/min/priority_threshold", plain),
    "GrpJobs": ("limits/max/active_jobs/count", plain),
    "GrpJobsAccrue": ("limits/max/active_jobs/accruing", plain),
    "GrpSubmit": ("limits/max/jobs/count", plain),
    "GrpTRES": ("limits/max/tres/total", _resources),
    "GrpTRESMins": ("limits/max/tres/minutes/total", _resources),
    "GrpTRESRunMins": ("limits/max/tres/minutes/per/qos", _resources),
    "GrpWall": ("limits/max/wall_clock/per/qos", _minutes_as_clock),
    "MaxJobsPU": ("limits/max/jobs/active_jobs/per/user", plain),
    "MaxJobsPA": ("limits/max/jobs/active_jobs/per/account", plain),
    "MaxJobsAccruePU": ("limits/max/accruing/per/user", plain),
    "MaxJobsAccruePA": ("limits/max/accruing/per/account", plain),
    "MaxSubmitPU": ("limits/max/jobs/per/user", plain),
    "MaxSubmitPA": ("limits/max/jobs/per/account", plain),
    "MaxTRESPU": ("limits/max/tres/per/user", _resources),
    "MaxTRESPA": ("limits/max/tres/per/account", _resources),
    "MaxTRESRunMinsPU": ("limits/max/tres/minutes/per/user", _resources),
    "MaxTRESRunMinsPA": ("limits/max/tres/minutes/per/account", _resources),
}
ASSOCIATION: Fields = {
    "Cluster": ("cluster", plain),
    "Account": ("account", plain),
    "User": ("user", plain),
    "Partition": ("partition", plain),
    "ParentName": ("parent_account", plain),
    "Share": ("shares_raw", _shares),
    "GrpJobs": ("max/jobs/per/count", plain),
    "GrpJobsAccrue": ("max/jobs/per/accruing", plain),
    "GrpSubmit": ("max/jobs/per/submitted", plain),
    "GrpTRES": ("max/tres/total", _resources),
    "GrpTRESMins": ("max/tres/group/minutes", _resources),
    "GrpTRESRunMins": ("max/tres/group/active", _resources),
    "GrpWall": ("max/per/account/wall_clock", _minutes_as_clock),
    "MaxJobs": ("max/jobs/active", plain),
    "MaxJobsAccrue": ("max/jobs/accruing", plain),
    "MaxSubmit": ("max/jobs/total", plain),
    "MinPrioThres": ("min/priority_threshold", plain),
}
# The configuration has scontrol's own names. Only these are worded differently.
SETTINGS: Fields = {
    "PreemptMode": ("PreemptMode", _preempt_mode),
    "PreemptExemptTime": ("PreemptExemptTime", _clock),
    "SelectTypeParameters": ("SelectTypeParameters", _selection),
}
