"""Find a scheduling policy by its name."""

import sys
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gridharvest.common.errors import SimulationError
from gridharvest.simulator.cluster import Policy

BUILT_IN = ("fcfs", "easy", "conservative", "sjf", "multifactor")
ENTRY_POINT_GROUP = "gridharvest.policies"


def load_policy(name: str) -> Policy:
    """A new instance of an installed policy or of `module:Class`. The module may be in the current folder."""
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if ":" not in name and name not in installed.names:
        known = ", ".join([*BUILT_IN, *sorted(installed.names)])
        raise SimulationError(f"unknown policy {name!r}; use one of {known}, or module:Class")
    try:
        found = _from_any_module(name) if ":" in name else installed[name].load()
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise SimulationError(f"cannot load the policy {name}: {error}") from error
    if not isinstance(found, type) or not hasattr(found, "schedule"):
        raise SimulationError(f"the policy {name} must be a class with a method schedule(self, cluster)")
    policy: Policy = found()
    return policy


def policy_instance(policy: Policy | type[Policy]) -> Policy:
    """A new instance of a class; an instance as it is."""
    if not hasattr(policy, "schedule"):
        raise SimulationError(f"a policy is a name, or a class with a method schedule(self, cluster), not {policy!r}")
    return policy() if isinstance(policy, type) else policy


def _from_any_module(name: str) -> Any:
    sys.path.append(folder := str(Path.cwd()))
    try:
        return resolve_name(name)
    finally:
        sys.path.remove(folder)
