"""Read the rules that a site has declared from the store."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import duckdb

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.times import dated_jobs
from gridharvest.common.instants import instant_at

Fields = dict[str, Any]

IDENTITIES = {
    "scheduler": (),
    "node": ("host",),
    "partition": ("queue",),
    "qos": ("qos",),
    "share": ("account", "user"),
    "licence": ("licence",),
}
"""For each kind of rule that has versions, the fields that they have in common."""

# Each topic comes from the source that last stored a change to it, and its first listing holds for the past too.
# Outages and limits alone add up over the sources.
_VERSIONS = """
    WITH listed AS (
        SELECT topic, source, greatest(epoch(valid_from), $first_s) AS first_s,
            greatest(epoch(valid_from), $until_s) AS until_s
        FROM rule_records WHERE site = $site AND kind = 'listing'
        QUALIFY topic IN ('outages', 'limits') OR row_number() OVER (
            PARTITION BY topic ORDER BY coalesce(epoch(valid_from) > $until_s, false), stored_at DESC, source
        ) = 1
    )
    SELECT topic, kind, facts, epoch(valid_from), epoch(valid_to),
        CASE WHEN epoch(valid_from) > first_s THEN epoch(valid_from) END,
        CASE WHEN epoch(valid_to) <= until_s THEN epoch(valid_to) END
    FROM rule_records JOIN listed USING (topic, source)
    WHERE site = $site AND (
        kind IN ('reservation', 'outage')
        OR coalesce(epoch(valid_from) <= until_s, true) AND coalesce(epoch(valid_to) > first_s, true)
    )
    ORDER BY valid_from NULLS FIRST, facts"""
_END_OF_TIME_S = 1e12
# Rules that change more often than this, as the nodes of a cloud do, would make a site file that nobody can read.
_MOST_SPANS = 300


@dataclass(frozen=True)
class DeclaredRules:
    """A site's rules from the first selected job to the selection's end, with all its reservations and outages.

    Each rule has the fields of its view in the store; `user_name` is `user`. It also has `since` and `until`, which
    are None unless it began or ended within that time.
    """

    site: str
    versions: dict[str, list[Fields]]
    """By kind, oldest first."""
    topics: set[str]
    restless: set[str]
    """The kinds that changed too often to follow. Only their latest rules are here, with no dates."""
    first: datetime | None
    last: datetime | None
    """The first submission and the last end of the selected jobs."""

    def __getitem__(self, kind: str) -> list[Fields]:
        """Return the latest version of each rule of this kind, including those that are gone."""
        if kind in IDENTITIES:
            return [versions[-1] for versions in self.histories(kind).values()]
        return self.versions.get(kind, [])

    def histories(self, kind: str) -> dict[tuple[Any, ...], list[Fields]]:
        """Return the versions of each rule of this kind, oldest first, by the values of its `IDENTITIES`."""
        histories = defaultdict(list)
        for version in self.versions.get(kind, []):
            histories[tuple(map(version.get, IDENTITIES[kind]))].append(version)
        return histories

    @property
    def scheduler(self) -> Fields:
        return self.versions["scheduler"][-1]


def has_rules(connection: duckdb.DuckDBPyConnection, site: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM rule_records WHERE site = ? LIMIT 1", [site]).fetchall())


def read_rules(connection: duckdb.DuckDBPyConnection, selection: Selection, site: str | None) -> DeclaredRules | None:
    """Return the site's rules, or None if they lack its scheduler or nodes, or belong to several clusters."""
    query = """
        SELECT count(DISTINCT kind) FILTER (kind IN ('scheduler', 'node')) = 2
            AND count(DISTINCT facts ->> 'cluster') FILTER (kind = 'scheduler' AND valid_to IS NULL) <= 1
        FROM rule_records WHERE site = ?"""
    ((is_usable,),) = connection.execute(query, [site]).fetchall()
    return stored_rules(connection, selection, site) if site is not None and is_usable else None


def stored_rules(
    connection: duckdb.DuckDBPyConnection, selection: Selection, site: str, only_topic: str | None = None
) -> DeclaredRules:
    """Return the site's rules of every topic, or of only one."""
    query = f"SELECT min(least(epoch(submitted_at), start_s)), max(start_s + wall_s) FROM {dated_jobs(selection)}"
    ((first_s, last_s),) = connection.execute(query).fetchall()
    until = selection.period[1]
    until_s = until.timestamp() if until else _END_OF_TIME_S
    period = {"site": site, "first_s": until_s if first_s is None else first_s, "until_s": until_s}

    versions = defaultdict(list)
    topics = set()
    for topic, kind, facts, *bounds in connection.execute(_VERSIONS, period).fetchall():
        if only_topic in (None, topic):
            topics.add(topic)
            dates = zip(("valid_from", "valid_to", "since", "until"), map(_instant, bounds), strict=True)
            versions[kind].append(json.loads(facts) | dict(dates))
    _fill_in(connection, site, versions["partition"])
    _undate_comings_and_goings(versions["share"], versions["limit"])
    restless = {kind for kind in ("limit", *IDENTITIES) if len(set(map(span_of, versions[kind]))) > _MOST_SPANS}
    for kind in restless:
        versions[kind] = [rule | {"since": None} for rule in versions[kind] if rule["until"] is None]
    return DeclaredRules(site, dict(versions), topics, restless, _instant(first_s), _instant(last_s))


def span_of(rule: Fields) -> tuple[datetime | None, datetime | None]:
    return rule["since"], rule["until"]


def _undate_comings_and_goings(shares: list[Fields], limits: list[Fields]) -> None:
    """Drop the dates that only say when a user or account came or went. It had no jobs before or after."""
    lives: dict[tuple[Any, Any], tuple[datetime | None, datetime | None]] = {}
    for share in shares:
        owner = share.get("account"), share.get("user")
        lives[owner] = lives.get(owner, span_of(share))[0], share["until"]
    for rule in (*shares, *limits):
        came, went = lives.get((rule.get("account"), rule.get("user")), (None, None))
        if rule["since"] == came:
            rule["since"] = None
        if rule["until"] == went:
            rule["until"] = None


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
