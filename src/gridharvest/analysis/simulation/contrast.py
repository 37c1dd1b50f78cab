"""Say in words how two site files differ."""

from collections.abc import Iterator
from typing import Any

from gridharvest.analysis.presenting.readable import counted, minute, short
from gridharvest.analysis.simulation.cases import Case
from gridharvest.simulator.model.caps import Limit
from gridharvest.simulator.model.site import NodeType, Site

_MOST_CHANGES = 8
_LONGEST_VALUE = 80
_NO_EFFECT = {"name", "trust", "work", "synthetic"}


def changes_between(before: Case, after: Case) -> list[str]:
    """Return a phrase for each difference, such as "2 more nodes of gpu (2 to 4)", or for the first few."""
    if len(before.sites) == len(after.sites) == 1:
        changes = list(_site_changes(before.sites[0], after.sites[0]))
    else:
        old, new = (", ".join(site.name for site in case.sites) for case in (before, after))
        changes = [f"the sites {new} in place of {old}"] if before.sites != after.sites else []
    if len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES:] = [counted(len(changes) - _MOST_CHANGES, "other change")]
    if after.policy is not None and isinstance(before.policy, str | None) and after.policy != before.policy:
        name = after.policy if isinstance(after.policy, str) else "that was given"
        changes.append(f"the policy {name}")
    if before.growth != after.growth:
        changes.append(f"{after.growth.load:g} times the load")
    return changes


def cap_in_words(cap: Limit) -> str:
    """Return the cap as a site file would have it, as in "{qos: normal, per: user, jobs: 8}"."""
    return _written(cap.model_dump(mode="json", exclude_defaults=True))


def service_dates(part: NodeType | Limit) -> str:
    """Return when nodes serve or a cap holds, as in "from 2026-09-01 00:00"."""
    bounds = (("from", part.since), ("until", part.until))
    return " ".join(f"{word} {minute(time)}" for word, time in bounds if time)


def _site_changes(before: Site, after: Site) -> Iterator[str]:
    old, new = (site.model_dump(mode="json", exclude=_NO_EFFECT) for site in (before, after))
    for path, was, now in _differences((), old, new):
        if len(path) == 3 and path[::2] == ("nodes", "count"):
            more = counted(abs(now - was), "more node" if now > was else "fewer node")
            yield f"{more} of {path[1]} ({was:,} to {now:,})"
        elif was is None and isinstance(now, dict):
            yield f"a new {'.'.join(path)}"
        elif now is None and isinstance(was, dict):
            yield f"no {'.'.join(path)}"
        else:
            yield f"{'.'.join(path)} from {_written(was)} to {_written(now)}"


def _differences(path: tuple[str, ...], old: Any, new: Any) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Yield the path and the two values of each place in which two documents differ."""
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list) and all(isinstance(item, dict) for item in old + new):
        old, new = ({item.get("name", str(place)): item for place, item in enumerate(each)} for each in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences((*path, key), old.get(key), new.get(key))
    else:
        yield path, old, new


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return short(f"[{', '.join(map(_written, value))}]", _LONGEST_VALUE)
    if isinstance(value, float):
        return f"{value:.10g}"
    return "none" if value is None else str(value)
