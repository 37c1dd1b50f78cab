"""Each site's limits on running jobs, from DIRAC's configuration."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Literal

from gridharvest.adapters.backends.dirac.configuration import Section, read_tree
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Limit, Listing, Rule, RulesFormat, Unmodelled
from gridharvest.common.errors import InputError

_SIGNS = re.compile(r"^(?:DIRAC|Operations|Registry|Resources|Systems|WebApp)\s*\{", re.MULTILINE)
# For each attribute of a job, the field by which a limit chooses it. A job's type is stored as its QOS.
_SCOPES = {"JobType": "qos", "Owner": "user", "OwnerGroup": "account"}


def recognises(source: Input) -> bool:
    return bool(_SIGNS.search(source.head))


def read(sources: Sequence[Input], zone: str, cluster: str | None) -> list[Listing]:
    """Return a listing for each site that the configuration has. It may be in several files."""
    origin = ", ".join(source.name for source in sources)
    tree = reduce(Section.overlaid, map(read_tree, sources))
    paths = _operations_paths(tree)
    scheduling = reduce(Section.overlaid, (tree[f"Operations/{path}/JobScheduling"] for path in paths))
    others = {path: section for path, section in _scheduling_sections(tree) if path not in paths}
    resources = {name: site for _, grid in tree["Resources/Sites"] for name, site in grid}
    limited = {name for section in (scheduling, *others.values()) for name, _ in section["RunningLimit"]}
    if not (resources or limited):
        raise InputError(f"{origin}: it has no site; save the whole configuration, not a client's dirac.cfg")

    listings = []
    for site in sorted({*resources, *limited}):
        rules = [*_running_limits(scheduling, site), *_pilot_limits(resources.get(site) or Section())]
        rules += _unmodelled_order(tree, scheduling, site)
        for path, section in others.items():
            if site in section["RunningLimit"].sections:
                rules.append(Unmodelled(setting=f"RunningLimit in Operations/{path}, which binds only some pilots"))
        listings.append(Listing("limits", origin, rules, site=site))
    return listings


def _operations_paths(tree: Section) -> list[str]:
    """Return the sections of Operations that hold for every pilot. A later one overrules an earlier one."""
    setup = tree["DIRAC"].text("Setup") or _only([name for name, _ in tree["DIRAC/Setups"]])
    of_groups = [group.text("VO") for _, group in tree["Registry/Groups"]]
    vo = tree["DIRAC"].text("VirtualOrganization") or _only([*of_groups, *tree["Registry/VO"].sections])
    # Version 8 has sections for each set-up, and version 9 has none.
    plain = ["Defaults", setup] if setup else ["Defaults"]
    return [*plain, *(f"{vo}/{name}" for name in plain), vo] if vo else plain


def _only(names: list[str]) -> str:
    """Return the one name that is not empty, or nothing if there are several."""
    distinct = set(names) - {""}
    return distinct.pop() if len(distinct) == 1 else ""


def _scheduling_sections(tree: Section) -> Iterator[tuple[str, Section]]:
    """Yield every JobScheduling section with its path under Operations."""
    for name, section in tree["Operations"]:
        yield name, section["JobScheduling"]
        yield from ((f"{name}/{inner}", below["JobScheduling"]) for inner, below in section)


def _running_limits(scheduling: Section, site: str) -> Iterator[Rule]:
    """Yield the limits that DIRAC's matcher applies: at most so many of the site's jobs with an attribute's value."""
    if not scheduling.is_on("CheckJobLimits", default=True):
        return
    for attribute, limits in scheduling["RunningLimit"][site]:
        if attribute not in (*_SCOPES, "Site"):
            yield Unmodelled(setting="RunningLimit", value=attribute)
            continue
        for value in limits.options:
            most = limits.count(value)
            if most is not None and attribute in _SCOPES:
                yield Limit(resource="jobs", most=most, per="all", **{_SCOPES[attribute]: value})
            elif most is not None and value == site:
                yield Limit(resource="jobs", most=most)


def _queues(site: Section) -> Iterator[tuple[str, Section]]:
    """Yield the queues of all the site's CEs, each with the options that it inherits."""
    for _, element in site["CEs"]:
        for name, queue in element["Queues"]:
            yield name, Section(options=site["CEs"].options | element.options | queue.options)


def _pilot_cores(queue: Section) -> int | None:
    """Return the cores that one pilot fills with jobs, or None if it takes whatever its node has."""
    cores = queue.count("NumberOfProcessors")
    if queue.is_on("WholeNode") or "WholeNode" in queue.text("Tag"):
        return None
    return cores or (None if "Pool" in queue.text("LocalCEType") else 1)


def _pilot_limits(site: Section) -> Iterator[Rule]:
    """Yield what the site's pilots can run at most: in all, and in the queues of each name."""
    queues = list(_queues(site))
    totals: Counter[str] = Counter()
    unbounded = set()
    for name, queue in queues:
        pilots, cores = queue.count("MaxTotalJobs"), _pilot_cores(queue)
        if pilots is None or cores is None:
            unbounded.add(name)
            why = "which is not set" if pilots is None else "as the cores of a pilot are not stated"
            yield Unmodelled(setting=f"MaxTotalJobs, {why}", queue=name)
        else:
            totals[name] += pilots * cores
        if queue.text("MaxWaitingJobs"):
            yield Unmodelled(setting="MaxWaitingJobs", queue=name)
    # A pilot of one core runs one job at a time, and a wider one as many as fit.
    resource: Literal["jobs", "cores"] = "jobs" if all(_pilot_cores(queue) == 1 for _, queue in queues) else "cores"
    if totals and not unbounded:
        yield Limit(resource=resource, most=totals.total())
    if len({*totals, *unbounded}) > 1:
        for name in sorted(totals.keys() - unbounded):
            yield Limit(resource=resource, most=totals[name], queue=name)


def _unmodelled_order(tree: Section, scheduling: Section, site: str) -> Iterator[Unmodelled]:
    """Yield the settings that decide which waiting job is matched, and when."""
    if scheduling["MatchingDelay"][site].sections and scheduling.is_on("CheckMatchingDelay", default=True):
        yield Unmodelled(setting="MatchingDelay")
    if scheduling.is_on("EnableSharesCorrection"):
        yield Unmodelled(setting="EnableSharesCorrection")
    if any(group.text("JobShare") for _, group in tree["Registry/Groups"]):
        yield Unmodelled(setting="JobShare")


RULES = [RulesFormat("DIRAC's configuration", recognises, read)]
