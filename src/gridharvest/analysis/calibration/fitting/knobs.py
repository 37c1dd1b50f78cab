"""A site's rules as independent choices, which the search makes one at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gridharvest.analysis.presenting.readable import significant
from gridharvest.simulator.model.scheduler import Priority, Scheduler
from gridharvest.simulator.model.site import Site

Option = dict[str, Any]
"""Some keys of the `scheduler` section, or the `placement` of all nodes."""

_BASIS = {
    "capacity": "fitted: the share of the cores that jobs could use",
    "limits": "fitted: caps on running jobs; a single user's may be a habit, such as chained jobs",
    "holds": "fitted: waiting that no rule explains",
}


@dataclass(frozen=True)
class Knob:
    """One setting and the values worth trying. It may also be left off."""

    name: str
    options: Sequence[Option]
    ordered: bool = True
    """Neighbouring options act alike, so the search can stop once they keep getting worse."""
    early: bool = False
    """It is basic, or the log shows it outright, so it is tried before any guess can take its credit."""
    needs_gain: float = 0.02
    """The share of the loss that it must remove."""
    of_machine: bool = False
    """It describes the machine, and is no rule about who may run."""
    is_cause: bool = True
    """It claims to say which jobs waited and why, and is held to that."""


def site_with(site: Site, options: Iterable[Option]) -> Site:
    """Return a copy of the site with these options over plain EASY and its own caps.

    Lists and tables under one key add up.
    """
    settings: dict[str, Any] = {"policy": "easy"}
    basis = dict(_BASIS)
    if site.scheduler.limits:
        settings["limits"] = site.scheduler.limits
        basis["limits"] = site.scheduler.basis.get("limits", "")
    for option in options:
        for key, value in option.items():
            if isinstance(value, list):
                settings[key] = settings.get(key, []) + value
            elif isinstance(value, dict):
                settings[key] = settings.get(key, {}) | value
            else:
                settings[key] = value
    if "priority" in settings:
        factors = {"fair_share_s": 0, **settings["priority"]}
        priority = Priority(**factors, basis=dict.fromkeys(factors, "fitted"))
        settings |= {"policy": "multifactor", "priority": priority}
    nodes = site.nodes
    if placement := settings.pop("placement", None):
        nodes = [
            n.model_copy(update={"placement": placement, "basis": n.basis | {"placement": "fitted"}}) for n in nodes
        ]
    scheduler = Scheduler(**settings, basis=dict.fromkeys(settings, "fitted") | basis)
    return site.model_copy(update={"nodes": nodes, "scheduler": scheduler})


def rounded(value: float) -> int:
    """Round to two significant digits: the fit is no finer, and the file reads better."""
    return round(significant(value, 2))
