"""Propose `--column` options for the columns that were not read. They are guesses, for the user to check."""

import re
import shlex
from collections.abc import Collection, Mapping

from gridharvest.adapters.tables.header import column_key

# Parts of names, for each of our columns. The first that fits a name wins.
_HINTS = {
    "submitted_at": r"subm|arriv|creat|queued(at|time|date)|^timestamp$|^qtime$",
    "started_at": r"start|begin|launch",
    "ended_at": r"^end|end(ed)?(at|time|date)?$|finish|stop",
    "time_limit_s": r"limit|(time|wall\w*)req|req\w*(time|wall)",
    "wait_s": r"wait|queuetime",
    "cpu_s": r"cpu(time|sec)",
    "wall_s": r"^(?!.*(cpu|gpu|core|node)).*(run|durat|elaps|wall)",
    "power_per_node_w": r"power.*node|node.*power",
    "power_w": r"power|watt",
    "energy_j": r"energy|joule",
    "requested_memory_bytes": r"mem.*req|req.*mem",
    "gpus": r"gpus|gpu(n|count)|gpu$",
    "nodes": r"nodes|node(n|count)",
    "cores": r"cores|cpus|procs|processors|slots|threads|cpu$",
    "job_id": r"job.*(id|nr|num)|^(id|nr)$",
    "user_name": r"user|owner",
    "state": r"state|status",
}
# The name says nothing of these columns' units, so the proposal shows where one goes.
_USUAL_UNITS = {"time_limit_s": "s", "wall_s": "s", "requested_memory_bytes": "MiB"}
_A_TIME = re.compile(r"\s*(\d{4}[-/]\d\d?[-/]\d|\d\d?[./]\d\d?[./]\d\d|1\d{9}(\d{3}|\.\d*)?\s*$)")
_A_CLOCK = re.compile(r"\s*(\d+-)?\d+:\d\d:\d\d\s*$")


def propose(unread: Mapping[str, str], read: Collection[str]) -> dict[str, str]:
    """Return, for some of our columns that are not `read`, the name of a column of the table that may be it.

    `unread` has the first cell of each column that the table has to spare.
    """
    proposed: dict[str, str] = {}
    unhinted = []
    for name in unread:
        hinted = [target for target, hint in _HINTS.items() if re.search(hint, column_key(name))]
        # Beside a run time, the wall time is what was asked for.
        if "wall" in column_key(name):
            hinted.append("time_limit_s")
        if free := [target for target in hinted[:1] + hinted[-1:] if target not in {*read, *proposed}]:
            proposed[free[0]] = name
        elif not hinted:
            unhinted.append(name)

    times = [name for name in unhinted if _A_TIME.match(unread[name])]
    events = [event for event in ("submitted_at", "started_at", "ended_at") if event not in {*read, *proposed}]
    if len(events) == 3 or len(times) == len(events):
        # With fewer times than events, the submission is the likeliest to be missing.
        if len(times) < len(events):
            events = events[1:]
        proposed |= zip(events, times, strict=False)
    clocks = [name for name in unhinted if _A_CLOCK.match(unread[name])]
    if clocks and "wall_s" not in {*read, *proposed}:
        proposed["wall_s"] = clocks[0]
    return proposed


def column_option(name: str, target: str, unit: str | None = None) -> str:
    """Return the `--column` option that maps `name` to `target`, quoted for a shell."""
    return "--column " + shlex.quote(f"{name}={target}:{unit}" if unit else f"{name}={target}")


def column_options(proposed: Mapping[str, str]) -> str:
    """Return the `--column` options for what `propose` returned."""
    return " ".join(column_option(name, target, _USUAL_UNITS.get(target)) for target, name in proposed.items())


def mapping_advice(unread: Mapping[str, str], read: Collection[str] = ()) -> str:
    """Return what to tell the user of a table that cannot be read as it is. The arguments are those of `propose`."""
    if proposed := propose(unread, read):
        return f"say what its columns mean, perhaps (check each one and its unit): {column_options(proposed)}"
    example = "--column NAME=started_at --column NAME=wall_s --column NAME=cores"
    return f"say what its columns mean, as in {example}" + (f"; it has {', '.join(unread)}" if unread else "")
