"""Read the rules that a site has declared from the store."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import duckdb

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs
from gridharvest.common.instants import instant_at

Fields = dict[str, Any]

# Each topic comes from the source that last stored a change to it. Before its first listing, that one holds.
_IN_FORCE = """
    WITH listed AS (
        SELECT topic, source, greatest(epoch(valid_from), $instant_s) AS instant_s
        FROM rule_records WHERE site = $site AND kind = 'listing'
        QUALIFY row_number() OVER (
            PARTITION BY topic ORDER BY coalesce(epoch(valid_from) > $instant_s, false), stored_at DESC, source
        ) = 1
    )
    SELECT topic, kind, facts, epoch(valid_from), epoch(valid_to), coalesce(epoch(valid_from) <= instant_s, true)
        AND coalesce(epoch(valid_to) > instant_s, true)
    FROM rule_records JOIN listed USING (topic, source) WHERE site = $site ORDER BY valid_from NULLS FIRST, facts"""
_EVENTS = ("reservation", "outage")
_END_OF_TIME_S = 1e12


@dataclass(frozen=True)
class DeclaredRules:
    """A site's rules at the end of a selection, with all its reservations and outages.

    Each rule has the fields of its view in the store, and `valid_from` and `valid_to`; `user_name` is `user`.
    """

    site: str
    by_kind: dict[str, list[Fields]]
    topics: set[str]
    changed_topics: set[str]
    """The topics whose rules changed while the selected jobs ran."""
    first: datetime | None
    last: datetime | None
    """The first submission and the last end of the selected jobs."""

    def __getitem__(self, kind: str) -> list[Fields]:
        return self.by_kind.get(kind, [])

    @property
    def scheduler(self) -> Fields:
        return self["scheduler"][0]


def read_rules(connection: duckdb.DuckDBPyConnection, selection: Selection, site: str | None) -> DeclaredRules | None:
    """Return the site's rules, or None if they lack its scheduler or nodes, or belong to several clusters."""
    query = """
        SELECT count(DISTINCT kind) FILTER (kind IN ('scheduler', 'node')) = 2
            AND count(DISTINCT facts ->> 'cluster') FILTER (kind = 'scheduler' AND valid_to IS NULL) <= 1
        FROM rule_records WHERE site = ?"""
    ((is_usable,),) = connection.execute(query, [site]).fetchall()
    if site is None or not is_usable:
        return None
    query = f"SELECT min(least(epoch(submitted_at), start_s)), max(start_s + wall_s) FROM {dated_jobs(selection)}"
    ((first_s, last_s),) = connection.execute(query).fetchall()
    until = selection.period[1]
    instant_s = until.timestamp() if until else _END_OF_TIME_S

    by_kind: dict[str, list[Fields]] = {}
    topics = set()
    changed = set()
    rows = connection.execute(_IN_FORCE, {"site": site, "instant_s": instant_s}).fetchall()
    for topic, kind, facts, from_s, to_s, is_in_force in rows:
        topics.add(topic)
        if is_in_force or kind in _EVENTS:
            bounds = {"valid_from": _instant(from_s), "valid_to": _instant(to_s)}
            by_kind.setdefault(kind, []).append(json.loads(facts) | bounds)
    _fill_in(connection, site, by_kind.get("partition", []))
    listed_from = {topic: from_s for topic, kind, _, from_s, _, _ in rows if kind == "listing"}
    for topic, _, _, from_s, to_s, _ in rows:
        changes = [bound for bound in (from_s, to_s) if bound is not None and bound != listed_from[topic]]
        if first_s is not None and any(first_s < bound <= instant_s for bound in changes):
            changed.add(topic)
    return DeclaredRules(site, by_kind, topics, changed - {"reservations"}, _instant(first_s), _instant(last_s))


def _fill_in(connection: duckdb.DuckDBPyConnection, site: str, partitions: list[Fields]) -> None:
    """Give the partitions what their own source cannot state, where another source has stated it."""
    query = """
        SELECT facts ->> 'queue', arg_max(facts, stored_at) FROM rule_records
        WHERE site = ? AND kind = 'partition' AND valid_to IS NULL AND (facts -> 'unstated') IS NULL GROUP BY ALL"""
    whole = dict(connection.execute(query, [site]).fetchall())
    for partition in partitions:
        if "unstated" in partition and partition["queue"] in whole:
            stated = json.loads(whole[partition["queue"]])
            partition |= {name: stated[name] for name in partition.pop("unstated") if name in stated}


def _instant(seconds: float | None) -> datetime | None:
    return None if seconds is None else instant_at(seconds)
