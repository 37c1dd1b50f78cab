"""The built-in policies, each an order plus a backfill rule, and how a policy is found by its name."""

import sys
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.engine import state

ORDERS = {
    "submission": state.BY_SUBMISSION,
    "shortest": state.SHORTEST_FIRST,
    "multifactor": state.MULTIFACTOR,
    "weighted": state.WEIGHTED,
}
BACKFILL_RULES = {
    "none": state.NO_BACKFILL,
    "greedy": state.GREEDY,
    "easy": state.EASY,
    "conservative": state.CONSERVATIVE,
    "periodic": state.PERIODIC,
}
BUILT_IN = {
    "fcfs": "submission+none",
    "easy": "submission+easy",
    "conservative": "submission+conservative",
    "sjf": "shortest+easy",
    "multifactor": "multifactor+easy",
    "slurm": "weighted+periodic",
}
ENTRY_POINT_GROUP = "gridharvest.policies"


class Rule(NamedTuple):
    """A built-in policy, by the engine's numbers for its two halves."""

    order: int
    backfill: int


class Policy(Protocol):
    def schedule(self, cluster: Any) -> object:
        """Start any of the waiting jobs of the `Cluster`. Called whenever jobs wait and something has changed."""


def built_in(name: str) -> Rule | None:
    """Return the policy that has this name or is written ORDER+BACKFILL, or None if it is not built in."""
    order, _, backfill = (part.strip() for part in BUILT_IN.get(name.lower(), name.lower()).partition("+"))
    if order in ORDERS and backfill in BACKFILL_RULES:
        return Rule(ORDERS[order], BACKFILL_RULES[backfill])
    return None


def load_policy(name: str) -> Policy:
    """Return a new instance of an installed policy or of `module:Class`. The module may be in the current folder."""
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if ":" not in name and name not in installed.names:
        known = ", ".join([*BUILT_IN, *sorted(installed.names)])
        raise SimulationError(
            f"unknown policy {name!r}; use one of {known}, or module:Class, or ORDER+BACKFILL with an order from "
            f"{', '.join(ORDERS)} and a backfill rule from {', '.join(BACKFILL_RULES)}"
        )
    try:
        found = _from_any_module(name) if ":" in name else installed[name].load()
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise SimulationError(f"cannot load the policy {name}: {error}") from error
    if not isinstance(found, type) or not hasattr(found, "schedule"):
        raise SimulationError(f"the policy {name} must be a class with a method schedule(self, cluster)")
    policy: Policy = found()
    return policy


def resolved(policy: str | Policy | type[Policy]) -> Rule | Policy:
    """Return the built-in policy or the instance that a name or a class stands for, and an instance as it is."""
    if isinstance(policy, str):
        return built_in(policy) or load_policy(policy)
    if not hasattr(policy, "schedule"):
        raise SimulationError(f"a policy is a name, or a class with a method schedule(self, cluster), not {policy!r}")
    return policy() if isinstance(policy, type) else policy


def _from_any_module(name: str) -> Any:
    sys.path.append(folder := str(Path.cwd()))
    try:
        return resolve_name(name)
    finally:
        sys.path.remove(folder)
