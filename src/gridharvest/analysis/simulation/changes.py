"""Change a site or a scenario as one would edit its file, by dotted keys such as `nodes.standard.count`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypeVar

from pydantic import ValidationError

from gridharvest.analysis.presenting.readable import counted, listed
from gridharvest.analysis.simulation.contrast import service_dates
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.node_names import NodeNames
from gridharvest.simulator.model.parts import Part
from gridharvest.simulator.model.site import NodeType, Site

Settings = Mapping[str, Any]
Model = TypeVar("Model", bound=Part)

_SHORT_FOR = {"policy": "scheduler.policy", "method": "windows.method"}
_CHOICES = (".method", ".placement", ".per")
# A window's depth is one or the other.
_REPLACES = {"share": "cap_w", "cap_w": "share"}
# These are settled when the files and the store are read, which is done once.
_FIXED_KEYS = ("name", "format", "recorded_speeds")
_FIXED_PREFIXES = ("accept.file", "accept.extra")
_MOST_NAMED = 12


@dataclass(frozen=True)
class Changes:
    """Numbers of nodes to `add` and to `retire` by their type, and values to put in the site file by dotted key."""

    add: Mapping[str, int] = field(default_factory=dict)
    retire: Mapping[str, int] = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.add or self.retire or self.settings)

    def applied_to(self, site: Site, policy: object = None) -> Site:
        """Return the changed site. `policy` is the one that the caller has named in place of the site's, if any."""
        settings = dict(in_full(key, value) for key, value in self.settings.items())
        for key in settings:
            if key.split(".")[0] not in Site.model_fields:
                raise AnalysisError(f"unknown setting {key}; name one such as accounts.ml.shares or nodes.gpu.gpus")
        if policy is None and not settings.keys() & {"scheduler", "scheduler.policy"}:
            # The changed site no longer knows that its policy came from a file.
            site.scheduler.trusted_policy()
        site = changed(site, settings)
        for sign, numbers in ((1, self.add), (-1, self.retire)):
            for name, count in numbers.items():
                if not isinstance(count, Integral) or count < 0:
                    raise AnalysisError(f"{name}={count}: nodes are added and retired in whole numbers, such as 2")
                nodes = node_type_named(site, name)
                if sign < 0 and count > nodes.count:
                    raise AnalysisError(f"cannot retire {count:,} of the {nodes.count:,} nodes of {nodes.name}")
                site = with_count(site, nodes.name, nodes.count + sign * int(count))
        return site


def node_type_named(site: Site, name: str) -> NodeType:
    """Return the node type of this name, or else the only one in the partition of this name."""
    types = {nodes.name: nodes for nodes in site.nodes}
    if name in types:
        return types[name]
    for partition in site.partitions:
        if partition.name == name:
            own = {each.node_type for each in NodeNames(site.nodes).ranges(partition.nodes)}
            if len(own) == 1:
                return types[own.pop()]
            choice = _described([nodes for nodes in site.nodes if nodes.name in own] or site.nodes)
            raise AnalysisError(f"the partition {name} has {counted(len(own), 'node type')}; name one of {choice}")
    no_gpus = "" if any(nodes.gpus for nodes in site.nodes) else ", none with GPUs"
    raise AnalysisError(f"the site file has no node type {name!r}; it has {_described(site.nodes)}{no_gpus}")


def _described(types: list[NodeType]) -> str:
    words = []
    for nodes in types:
        gpus = f" and {counted(nodes.gpus, 'GPU')}" if nodes.gpus else ""
        dates = f", {service_dates(nodes)}" if nodes.since or nodes.until else ""
        words.append(f"{nodes.name} ({nodes.count:,} with {counted(nodes.cores, 'core')}{gpus}{dates})")
    return listed(words, _MOST_NAMED)


def with_count(site: Site, node_type: str, count: int) -> Site:
    """Return the site with so many nodes of this type."""
    document = site.model_dump()
    for nodes in document["nodes"]:
        if nodes["name"] == node_type:
            nodes["count"] = count
    return _validated(Site, document, {f"nodes.{node_type}.count": count})


def in_full(key: str, value: Any) -> tuple[str, Any]:
    """Return a setting as its file would have it. Raises `AnalysisError` for one that must stay as it is."""
    key = _SHORT_FOR.get(key.lower(), key)
    if key.split(".")[0] in _FIXED_KEYS or key.startswith(_FIXED_PREFIXES):
        raise AnalysisError(f"{key} cannot be varied")
    return key, value.lower() if key.endswith(_CHOICES) and isinstance(value, str) else value


def changed(model: Model, settings: Settings) -> Model:
    """Return the site or scenario with these settings put in. Raises `AnalysisError` for one that cannot be."""
    if not settings:
        return model
    document = model.model_dump()
    for key, value in settings.items():
        _assign(document, key.split("."), value, key)
    return _validated(type(model), document, settings)


def _validated(kind: type[Model], document: dict[str, Any], settings: Settings) -> Model:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        tried = ", ".join(f"{key}={value}" for key, value in settings.items())
        raise AnalysisError(f"{tried}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None


def _assign(place: Any, steps: list[str], value: Any, key: str) -> None:
    """Put `value` at the path `steps` in a document.

    In a list, a step is an item's name or number; any other step applies to every item.
    """
    step, *rest = steps
    if isinstance(place, list) and place and all(isinstance(item, dict) for item in place):
        named = [item for number, item in enumerate(place) if rest and step in (item.get("name"), str(number))]
        if not named and rest and step not in place[0] and "name" in place[0]:
            names = listed([item["name"] for item in place], _MOST_NAMED)
            raise AnalysisError(f"cannot change {key}: the file has nothing at {'.'.join(steps)}; it names {names}")
        for item in named or place:
            _assign(item, rest if named else steps, value, key)
    elif not isinstance(place, dict) or (rest and step not in place):
        raise AnalysisError(f"cannot change {key}: the file has nothing at {'.'.join(steps)}")
    elif step == "limits" and len(rest) == 1:
        _assign_to_caps(place["limits"], rest[0], value)
    elif rest:
        _assign(place[step], rest, value, key)
    else:
        place[step] = value
        if key.startswith("windows") and step in _REPLACES and value is not None:
            place[_REPLACES[step]] = None


def _assign_to_caps(caps: list[dict[str, Any]], name: str, value: Any) -> None:
    """Give the value to the caps that have such a key, or else to all. Where there is no cap, make one."""
    if not caps:
        caps.append({})
    for cap in [cap for cap in caps if cap.get(name) is not None] or caps:
        cap[name] = value
