"""Import a site's scheduling rules into the store."""

import difflib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import msgspec

from gridharvest.adapters.inputs import Input
from gridharvest.adapters.registry import discover
from gridharvest.adapters.rules import Holder, Listing, Partition, Rule, RulesFormat, Unmodelled
from gridharvest.common.errors import HarvesterError, InputError, UnrecognisedInput
from gridharvest.common.zones import known_zone
from gridharvest.harvester.user_files.instants import given_instant
from gridharvest.store.database import first_value
from gridharvest.store.derived.books.filling import changing_rules
from gridharvest.store.derived.hardware import add_hosts
from gridharvest.store.location import DEFAULT_STORE, StorePath
from gridharvest.store.publication import publishing
from gridharvest.store.rules import add_rules

FileName = str | os.PathLike[str]

# Each listing of these covers only a period or an instant, so several add up.
_EVENT_TOPICS = ("reservations", "outages")


@dataclass(frozen=True)
class ImportedRules:
    """How many `rules` of each kind were read, for which `topics`, and the names of the `unmodelled` settings."""

    site: str
    topics: list[str]
    rules: dict[str, int]
    unmodelled: list[str]
    notes: list[str]


def import_rules(
    paths: FileName | Iterable[FileName],
    store: StorePath = DEFAULT_STORE,
    *,
    site: str,
    timezone: str | None = None,
    cluster: str | None = None,
    valid_from: datetime | str | None = None,
) -> ImportedRules:
    """Store a site's scheduling rules from its scheduler's configuration or saved output, or from a folder of those.

    Files are recognised by content, in any order, and nothing is stored unless all can be read. Without `valid_from`
    they correct the latest import; with it, the rules changed then. `timezone` is that of times that state none, by
    default the site's. `cluster` chooses among several in one table.
    """
    if not site.strip():
        raise HarvesterError("the site's name is empty")
    try:
        timezone = timezone and known_zone(timezone)
    except ValueError as error:
        raise HarvesterError(str(error)) from None
    since = given_instant(valid_from, "valid_from") if valid_from else None
    inputs, notes = _inputs(paths)
    with publishing(Path(store)) as draft:
        zone = timezone or first_value(draft.connection, "SELECT max(timezone) FROM sites WHERE site = ?", site)
        found = [each for format, files in inputs.items() for each in format.read(files, zone or "UTC", cluster)]
        listings = _one_for_each_topic(_of_site(found, site))
        with changing_rules(draft):
            add_rules(draft, "import", site, listings, since)
        if hosts := [replace(host, site=site, valid_from=since) for listing in listings for host in listing.hosts]:
            add_hosts(draft, "import", hosts)
        has_jobs = first_value(draft.connection, "SELECT count(*) FROM job_records WHERE site = ?", site)

    if not has_jobs:
        notes.append(f"the store has no jobs of the site {site!r} yet")
    if not zone and any(listing.has_local_times for listing in found):
        notes.append("times with no zone were read as UTC; --timezone names another zone")
    rules = [rule for listing in listings for rule in listing.rules]
    return ImportedRules(
        site=site,
        topics=[listing.topic for listing in listings],
        rules=dict(Counter(type(rule).__name__.lower() for rule in rules if not isinstance(rule, Unmodelled | Holder))),
        unmodelled=sorted({rule.setting for rule in rules if isinstance(rule, Unmodelled)}),
        notes=notes,
    )


def _inputs(paths: FileName | Iterable[FileName]) -> tuple[dict[RulesFormat, list[Input]], list[str]]:
    """Return the files by format, and a note on each file in a folder that has no rules. A named one must have some."""
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    files = {file for path in given for file in (path.glob("[!.]*") if path.is_dir() else [path]) if not file.is_dir()}
    formats: list[RulesFormat] = list(discover("rules"))
    inputs: dict[RulesFormat, list[Input]] = {}
    refusals = {}
    for file in sorted(files):
        source = Input(str(file), file)
        try:
            format = _format_of(source, formats)
        except UnrecognisedInput as refusal:
            if file in given:
                raise
            refusals[file] = refusal
        else:
            inputs.setdefault(format, []).append(source)
    if not inputs:
        raise next(iter(refusals.values()), InputError("there are no files to read rules from"))
    return inputs, [f"passed over {str(refusal).partition('; expected')[0]}" for refusal in refusals.values()]


def _format_of(source: Input, formats: Sequence[RulesFormat]) -> RulesFormat:
    if not source.head.strip():
        raise UnrecognisedInput(f"{source.name}: the file is empty")
    format = next((format for format in formats if format.recognises(source)), None)
    if format is None:
        # The text is not quoted, since a configuration file may begin with a password.
        expected = ", or ".join(format.name for format in formats)
        raise UnrecognisedInput(f"{source.name}: no rules were recognised; expected {expected}, as in docs/rules.md")
    return format


def _of_site(found: Sequence[Listing], site: str) -> list[Listing]:
    """Return the listings less those of other sites. Raises `InputError` if all that name a site name another."""
    named = sorted({listing.site for listing in found if listing.site})
    if named and site not in named:
        closest = ", ".join(difflib.get_close_matches(site, named, cutoff=0))
        origin = next(listing.origin for listing in found if listing.site)
        raise InputError(f"{origin}: it has no site {site!r}; the closest are {closest}")
    return [listing for listing in found if listing.site in (None, site)]


def _one_for_each_topic(found: Sequence[Listing]) -> list[Listing]:
    """Return the listings to store, whatever their order. Raises `InputError` if two contradict each other."""
    chosen = []
    for topic in sorted({listing.topic for listing in found}):
        listings = [listing for listing in found if listing.topic == topic]
        first, *others = [listing for listing in listings if not listing.from_configuration] or listings
        if topic in _EVENT_TOPICS:
            rules = _by_text(rule for listing in (first, *others) for rule in listing.rules)
            first = replace(first, rules=list(rules.values()))
        elif other := next((o for o in others if _by_text(o.rules).keys() != _by_text(first.rules).keys()), None):
            raise InputError(
                f"{first.origin} and {other.origin} differ on the {topic}; "
                "give only one, or import each with its own --valid-from"
            )
        chosen.append(_filled_in(first, listings))
    return chosen


def _filled_in(listing: Listing, listings: Sequence[Listing]) -> Listing:
    """Return the listing with what it cannot state of its partitions, where another of `listings` states it."""
    whole = {r.queue: r for each in listings for r in each.rules if isinstance(r, Partition) and not r.unstated}
    rules = []
    for rule in listing.rules:
        if isinstance(rule, Partition) and rule.unstated and rule.queue in whole:
            stated = {name: getattr(whole[rule.queue], name) for name in rule.unstated}
            rule = msgspec.structs.replace(rule, unstated=None, **stated)
        rules.append(rule)
    return replace(listing, rules=rules)


def _by_text(rules: Iterable[Rule]) -> dict[bytes, Rule]:
    return {msgspec.json.encode(rule): rule for rule in rules}
