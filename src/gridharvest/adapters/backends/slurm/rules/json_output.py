"""Read rules from the replies of slurmrestd, and from `scontrol --json` and `sacctmgr --json`, which are the same."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec

from gridharvest.adapters.backends.slurm.rules import accounting, json_fields
from gridharvest.adapters.backends.slurm.rules.entries import Entry
from gridharvest.adapters.backends.slurm.rules.json_fields import Fields
from gridharvest.adapters.backends.slurm.rules.topics import topic_listings
from gridharvest.adapters.backends.slurm.sacct_json import require_success
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.json_documents import DOCUMENT_START, json_values
from gridharvest.adapters.rules import Listing, Partition, Rule, Unmodelled
from gridharvest.common.errors import InputError

# For each list of a reply: its topic, what an item is called, and the item's fields.
_LISTS: dict[str, tuple[str, str, Fields]] = {
    "nodes": ("nodes", "node", json_fields.NODE),
    "partitions": ("partitions", "partition", json_fields.PARTITION),
    "reservations": ("reservations", "reservation", json_fields.RESERVATION),
    "licenses": ("licences", "licence", json_fields.LICENCE),
    "qos": ("qos", "QOS", json_fields.QOS),
    "QOS": ("qos", "QOS", json_fields.QOS),
    "associations": ("accounts", "association", json_fields.ASSOCIATION),
}
_SIGNS = re.compile(rf'"(?:{"|".join(_LISTS)})"\s*:\s*\[\s*[{{\]]|"slurm_conf"\s*:')
_JOBS = re.compile(r'"jobs"\s*:\s*\[')
# Settings that every release has, and that some versions of the JSON leave out.
_OFTEN_LEFT_OUT = {
    "nodes": ("MemSpecLimit",),
    "partitions": ("ExclusiveUser", "LLN", "ReqResv"),
    "qos": ("GrpSubmit", "GrpTRESMins"),
}
# The same for the fields of a partition's rule, which another listing can fill in.
_OF_PARTITION = {"Default": "is_default", "PreemptMode": "preempt_mode", "OverSubscribe": "whole_nodes"}
_ABSENT = object()


def recognises(source: Input) -> bool:
    return bool(DOCUMENT_START.search(source.head) and _SIGNS.search(source.head)) and not _JOBS.search(source.head)


def read(sources: Sequence[Input], zone: str, cluster: str | None, now: datetime | None = None) -> list[Listing]:
    """Return the listings in all `sources`. Associations are those of `cluster`, or else of the one that answered.

    If the sources were fetched `now`, their nodes also tell the outages that are in progress.
    """
    listings: list[Listing] = []
    for source in sources:
        found = [each for reply in json_values(source) for each in _listings(source.name, reply, cluster, now)]
        if not found:
            raise InputError(f"{source.name}: this JSON states none of Slurm's rules")
        listings += found
    return listings


def _listings(origin: str, reply: Any, cluster: str | None, now: datetime | None) -> Iterator[Listing]:
    if not isinstance(reply, dict):
        raise InputError(f"{origin}: expected Slurm's whole JSON, not a part of it")
    require_success(origin, reply.get("errors") or ())
    if cluster is None and isinstance(answered := _at(reply, "meta/slurm/cluster"), str):
        cluster = answered or None
    if isinstance(reply.get("slurm_conf"), dict):
        yield from topic_listings(origin, "scheduler", [_settings(origin, reply["slurm_conf"])], "UTC", cluster)
    for key, (topic, unit, fields) in _LISTS.items():
        if isinstance(reply.get(key), list):
            entries = [_entry(Entry(origin, n, unit=unit), item, fields) for n, item in enumerate(reply[key], 1)]
            for listing in topic_listings(origin, topic, entries, "UTC", cluster):
                yield _with_gaps_named(listing, entries[0]) if entries else listing
            if topic == "nodes" and now:
                yield accounting.present_outages(origin, entries, now)


def _at(item: Any, path: str) -> Any:
    """Return the value at `path`, or `_ABSENT`."""
    for step in path.split("/"):
        if not isinstance(item, dict) or step not in item:
            return _ABSENT
        item = item[step]
    return item


def _entry(entry: Entry, item: Any, fields: Fields) -> Entry:
    """Add to `entry` those of the `fields` that the `item` has, and return it."""
    for name, (paths, wording) in fields.items():
        for path in paths.split():
            if (value := _at(item, path)) is _ABSENT:
                continue
            try:
                if (text := wording(value)) is not None:
                    entry.set(name, text)
            except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
                raise InputError(f"{entry.place}: {path} has a form that Slurm does not write") from None
            break
    return entry


def _settings(origin: str, configuration: dict[str, Any]) -> Entry:
    """Return the configuration of Slurm 26.05 or later as `scontrol show config` words it."""
    numbers = {name for name, value in configuration.items() if isinstance(value, dict) and "infinite" in value}
    simple = {name for name, value in configuration.items() if not isinstance(value, dict)} | numbers
    fields = {name: (name, json_fields.plain) for name in simple} | dict(json_fields.SETTINGS)
    settings = _entry(Entry(origin, 1, unit="configuration"), configuration, fields)
    # The JSON names Fair Tree where it is on, and scontrol where it is off.
    if "fair_tree" not in settings.flags("PriorityFlags"):
        settings.set("PriorityFlags", ",".join([*settings.words("PriorityFlags"), "NO_FAIR_TREE"]))
    return settings


def _with_gaps_named(listing: Listing, sample: Entry) -> Listing:
    """Return the listing with what its version of the JSON leaves out, of which one entry is a fair `sample`."""
    unstated = tuple(field for name, field in _OF_PARTITION.items() if name not in sample) or None
    rules: list[Rule] = [
        msgspec.structs.replace(rule, unstated=unstated) if isinstance(rule, Partition) else rule
        for rule in listing.rules
    ]
    if names := [name for name in _OFTEN_LEFT_OUT.get(listing.topic, ()) if name not in sample]:
        rules.append(Unmodelled(setting=f"any {' or '.join(names)} of a {sample.unit}, which Slurm's JSON leaves out"))
    return replace(listing, rules=rules)
