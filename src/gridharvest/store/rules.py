"""Keep the history of each site's scheduling rules. A listing that says nothing new writes nothing."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import duckdb
import msgspec

from gridharvest.adapters.rules import Listing
from gridharvest.common.errors import HarvesterError
from gridharvest.common.instants import instant_at
from gridharvest.store.database import first_row
from gridharvest.store.forgotten_users import rules_without_forgotten
from gridharvest.store.publication import Draft
from gridharvest.store.small_tables import load_rows

# Each listing has this row too, which tells a topic with no rules from one that was never read.
_LISTED = {"kind": "listing"}
_OF_TOPIC = "source = ? AND site = ? AND topic = ?"
# The fields by which a later listing names the same event.
_EVENT_KEYS = {
    "outage": ("host", "starts_at"),
    "reservation": ("reservation", "starts_at"),
    "holder": ("reservation", "starts_at"),
}


class _Fact(NamedTuple):
    """A rule as it is stored. Equal rules have equal text."""

    kind: str
    text: str

    @classmethod
    def of(cls, rule: Mapping[str, Any]) -> "_Fact":
        stated = {name: value for name, value in rule.items() if value is not None and name != "kind"}
        return cls(rule["kind"], json.dumps(stated, sort_keys=True, ensure_ascii=False))

    @property
    def event(self) -> tuple[Any, ...] | None:
        """What identifies the outage or reservation, or None for any other rule."""
        if self.kind not in _EVENT_KEYS:
            return None
        fields = json.loads(self.text)
        return tuple(fields[name] for name in _EVENT_KEYS[self.kind])


@dataclass(frozen=True)
class _Difference:
    """The `new` rules of a listing, and the rowids of the stored ones that have `ended`."""

    new: list[_Fact]
    ended: list[int]

    def __bool__(self) -> bool:
        return bool(self.new or self.ended)


def rules_have_changed(
    connection: duckdb.DuckDBPyConnection, source: str, site: str, listings: Iterable[Listing]
) -> bool:
    """Return whether `observe_rules` would store anything. The connection may be read-only."""
    return any(_difference(connection, source, site, listing, is_dated=True) for listing in listings)


def observe_rules(draft: Draft, source: str, site: str, listings: Iterable[Listing], now: datetime) -> None:
    """Store the rules that a back end shows `now`. A topic's first listing is assumed to hold for its past too."""
    for listing in listings:
        if difference := _difference(draft.connection, source, site, listing, is_dated=True):
            is_known, last_change = _history(draft.connection, source, site, listing)
            _apply(draft, source, site, listing, difference, max(now, last_change or now) if is_known else None)


def add_rules(draft: Draft, source: str, site: str, listings: Iterable[Listing], valid_from: datetime | None) -> None:
    """Store listings that hold from `valid_from` on. Without it, they correct the latest ones."""
    for listing in listings:
        _, last_change = _history(draft.connection, source, site, listing)
        if valid_from and last_change and valid_from < last_change:
            raise HarvesterError(
                f"{listing.origin}: {site} already has {listing.topic} from {last_change:%Y-%m-%d %H:%M} UTC on; "
                "import dated rules oldest first"
            )
        if difference := _difference(draft.connection, source, site, listing, is_dated=valid_from is not None):
            _apply(draft, source, site, listing, difference, valid_from or last_change)


def _history(
    connection: duckdb.DuckDBPyConnection, source: str, site: str, listing: Listing
) -> tuple[bool, datetime | None]:
    """Return whether the listing's topic is stored, and when it last changed."""
    query = f"SELECT count(*), epoch(max(greatest(valid_from, valid_to))) FROM rule_records WHERE {_OF_TOPIC}"
    rows, last_change_s = first_row(connection, query, source, site, listing.topic)
    return rows > 0, None if last_change_s is None else instant_at(last_change_s)


def _difference(
    connection: duckdb.DuckDBPyConnection, source: str, site: str, listing: Listing, *, is_dated: bool
) -> _Difference:
    """Compare the listing with the rules that are in force.

    Outages that it leaves out stay, since it covers only a period. So do reservations, unless it `is_dated` and
    thereby shows that they were gone by then.
    """
    query = f"SELECT rowid, kind, facts FROM rule_records WHERE {_OF_TOPIC} AND valid_to IS NULL"
    rows = connection.execute(query, [source, site, listing.topic]).fetchall()
    stored = {row: _Fact.of(json.loads(facts) | {"kind": kind}) for row, kind, facts in rows}
    rules = rules_without_forgotten(connection, site, msgspec.json.decode(msgspec.json.encode(listing.rules)))
    if listing.seen_at:
        rules = _with_open_outages(rules, stored.values(), listing.seen_at)
    listed = dict.fromkeys(map(_Fact.of, [_LISTED, *rules]))
    ended = {row: fact for row, fact in stored.items() if fact not in listed}
    if listing.topic == "outages" or (listing.topic == "reservations" and not is_dated):
        events = {fact.event for fact in listed}
        ended = {row: fact for row, fact in ended.items() if fact.event in events}
    known = set(stored.values())
    return _Difference([fact for fact in listed if fact not in known], list(ended))


def _with_open_outages(seen: list[dict[str, Any]], stored: Iterable[_Fact], seen_at: datetime) -> list[dict[str, Any]]:
    """Return the outages `seen` at an instant as the stored ones continue them, and the stored ones that are over."""
    known = (json.loads(fact.text) | {"kind": fact.kind} for fact in stored if fact.kind == "outage")
    still_open = {outage["host"]: outage for outage in known if "ends_at" not in outage}
    going_on = [still_open.pop(rule.get("host"), rule) for rule in seen]
    return going_on + [outage | {"ends_at": msgspec.to_builtins(seen_at)} for outage in still_open.values()]


def _apply(
    draft: Draft, source: str, site: str, listing: Listing, difference: _Difference, since: datetime | None
) -> None:
    connection = draft.connection
    if listing.topic == "outages":
        # An outage has dates of its own, and a later listing only completes it.
        since = None
    among_ended = "rowid IN (SELECT unnest($ended::BIGINT[]))"
    parameters = {"ended": difference.ended, "since": since}
    connection.execute(
        f"DELETE FROM rule_records WHERE {among_ended} AND valid_from IS NOT DISTINCT FROM $since::TIMESTAMPTZ",
        parameters,
    )
    connection.execute(f"UPDATE rule_records SET valid_to = $since WHERE {among_ended}", parameters)
    now = datetime.now(UTC)
    shared = {"source": source, "site": site, "topic": listing.topic, "valid_from": since, "stored_at": now}
    rows = [shared | {"kind": fact.kind, "facts": msgspec.Raw(fact.text)} for fact in difference.new]
    load_rows(connection, rows, like="rule_records", into="new_rules")
    connection.execute("INSERT INTO rule_records FROM new_rules")
    connection.execute(
        f"UPDATE rule_records SET stored_at = ? WHERE {_OF_TOPIC} AND kind = 'listing'",
        [now, source, site, listing.topic],
    )
    draft.changed = True
