"""Keep a removed or pseudonymized user out of the store, however often the records arrive again.

The store holds only a salted digest of the name, and its length, by which the name is found inside other text.
A file beside the store repeats these entries, so that they outlast the restoring of an older backup.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import msgspec

from gridharvest.adapters.record import LIVE_COLUMNS
from gridharvest.common.access import keep_access
from gridharvest.common.atomic_files import replace_durably
from gridharvest.common.errors import HarvesterError
from gridharvest.common.names import name_parts
from gridharvest.common.quoting import literal
from gridharvest.store.database import first_value, has_rows
from gridharvest.store.files.sidecars import sidecar

_REMOVED = "[removed]"
# Holds the stand-in's place until all parts of a name are found, since one of them may occur in the stand-in.
_HIDDEN = "\ue000"
_SHORTEST_INSIDE = 4
_WORD_START = re.compile(r"(?<![A-Za-z0-9])(?=.)")
_OWN_TEXT = ("group_name", "queue", "job_name", "workload", "failure_reason", "native_state", "qos", "reservation")
# "cancelled by ana" may stand in anyone's record.
_OTHERS_TEXT = ("failure_reason", "native_state")
# The rest of `extra` may hold a uid, a certificate's subject or a mail address.
_LINKS_ONLY = """nullif(json_merge_patch('{}', json_object(
    'local_job_id', extra -> 'local_job_id', 'pilot_reference', extra -> 'pilot_reference')), '{}')"""
# The fields of a scheduling rule that may be named after a person.
_NAMED_IN_RULES = ("account", "parent", "reservation", "value")


def _word_pattern(name: str) -> str:
    """Return SQL for a pattern that finds `name` as a word: user17 in /home/user17/, but not in user170."""
    return literal(f"(^|[^A-Za-z0-9]){re.escape(name)}($|[^A-Za-z0-9])")


def has_word(text: str, name: str) -> str:
    """Return a condition for `text` having `name` as a word. The plain search spares most rows the slow pattern."""
    return f"if(contains({text}, {literal(name)}), regexp_matches({text}, {_word_pattern(name)}), false)"


class _Entry(NamedTuple):
    """A row of `forgotten_users`."""

    salt: str
    digest: str
    length: int
    site: str | None
    pseudonym: str | None


@dataclass(frozen=True)
class _User:
    """A user to remove or, with a `pseudonym`, to rename. Its methods for jobs take and return SQL."""

    name: str
    site: str | None
    pseudonym: str | None
    # A record that arrives with no site may be the site's. Stored ones were seen by whoever asked for the removal.
    also_without_site: bool = False

    @property
    def at_site(self) -> str:
        """A condition for the rows of the site at which the user is forgotten."""
        if self.site is None:
            return "true"
        return f"((site = {literal(self.site)}) IS {'NOT FALSE' if self.also_without_site else 'TRUE'})"

    @property
    def owns(self) -> str:
        """A condition for the user's own rows."""
        return f"(user_name IS NOT DISTINCT FROM {literal(self.name)} AND {self.at_site})"

    @property
    def _word(self) -> str:
        return _word_pattern(self.name)

    def named_in(self, *texts: str) -> str:
        """Return a condition for the rows in which any of `texts` has the name as a word."""
        return f"({self.at_site} AND ({' OR '.join(has_word(text, self.name) for text in texts)}))"

    def hidden_in(self, text: str) -> str:
        """Return `text` with the name replaced wherever it stands as a word."""
        return _replace_word(text, self._word, self.pseudonym or _REMOVED)

    def wholly_hidden_in(self, text: str) -> str:
        """Return `text` with the name and its parts replaced, in any letter case, and the longer ones even inside
        words.
        """
        parts = sorted({self.name, *name_parts(self.name)}, key=lambda part: (-len(part), part))
        if inside := "|".join(re.escape(part) for part in parts if len(part) >= _SHORTEST_INSIDE):
            text = f"regexp_replace({text}, {literal(inside)}, {literal(_HIDDEN)}, 'gi')"
        if alone := "|".join(re.escape(part) for part in parts if len(part) < _SHORTEST_INSIDE):
            edge = r"[^\pL\pN]" if self.name.isdigit() else r"\PL"
            text = _replace_word(text, literal(f"(?i)(^|{edge})(?:{alone})($|{edge})"), _HIDDEN)
        return f"replace({text}, {literal(_HIDDEN)}, {literal(self.pseudonym or _REMOVED)})"

    def job_columns(self, own_text: Iterable[str] = _OWN_TEXT) -> dict[str, str]:
        """Return the new value of each column of a job that may name the user."""
        own = {name: self.wholly_hidden_in(name) for name in own_text}
        own |= {"user_name": literal(self.pseudonym), "extra": _LINKS_ONLY}
        # A virtual machine is often named after its owner. A number in a host's name is the host's own.
        if not self.name.isdigit():
            own["host"] = self.wholly_hidden_in("host")
            own["hosts"] = f"[{self.wholly_hidden_in('each_host')} FOR each_host IN hosts]"
        # A number stands for too much else to be looked for in other people's records.
        others = () if self.name.isdigit() else _OTHERS_TEXT
        columns = {}
        for name, value in own.items():
            in_others = f"WHEN {self.at_site} THEN {self.hidden_in(name)}" if name in others else ""
            columns[name] = f"CASE WHEN {self.owns} THEN {value} {in_others} ELSE {name} END"
        return columns

    def hidden_in_rule(self, rule: dict[str, Any]) -> dict[str, Any] | None:
        """Return the fields of a scheduling rule without the name, or None for a removed user's own rule."""
        if rule.get("user") == self.name:
            if self.pseudonym is None:
                return None
            rule = rule | {"user": self.pseudonym}
        if self.name.isdigit():
            return rule
        word = f"(?<![A-Za-z0-9]){re.escape(self.name)}(?![A-Za-z0-9])"
        named = (name for name in _NAMED_IN_RULES if self.name in (rule.get(name) or ""))
        return rule | {name: re.sub(word, self.pseudonym or _REMOVED, rule[name]) for name in named}


def _replace_word(text: str, pattern: str, stand_in: str) -> str:
    """Return SQL that puts `stand_in` for a word in `text`.

    `pattern` has a group for the character before the word, and one for the character after it.
    """
    replacement = literal(rf"\1{stand_in}\2")
    # Two mentions may share the mark between them, which one pass would use up.
    once = f"regexp_replace({text}, {pattern}, {replacement}, 'g')"
    return f"regexp_replace({once}, {pattern}, {replacement}, 'g')"


def forget(connection: duckdb.DuckDBPyConnection, name: str, site: str | None, pseudonym: str | None) -> int:
    """Remove the user's jobs, or give them the `pseudonym`, and return how many there were."""
    salt = first_value(connection, "SELECT any_value(salt) FROM forgotten_users") or secrets.token_hex(16)
    _store_entry(connection, _Entry(salt, _digest(salt, name), len(name), site, pseudonym))
    return _scrub(connection, _User(name, site, pseudonym))


def forget_again(connection: duckdb.DuckDBPyConnection, store: Path) -> bool:
    """Apply the removals that are noted beside the store and that it lacks, and return whether there were any."""
    missing = missing_removals(connection, store)
    texts = f"""
        SELECT DISTINCT unnest([user_name, {", ".join(_OTHERS_TEXT)}]) FROM job_records
        UNION SELECT user_name FROM job_readings UNION SELECT user_name FROM live_records
        UNION SELECT user_name FROM forecast_records
        UNION SELECT unnest([text, reason, file]) FROM rejects
        UNION SELECT unnest(facts ->> {["user", *_NAMED_IN_RULES]}) FROM rule_records"""
    # One at a time, since a removal may be that of an earlier entry's pseudonym.
    for entry in missing:
        _store_entry(connection, entry)
        for user in _users_named_in([entry], (text for (text,) in connection.sql(texts).fetchall() if text)):
            _scrub(connection, user)
    return bool(missing)


def missing_removals(connection: duckdb.DuckDBPyConnection, store: Path) -> list[_Entry]:
    """Return the removals that are noted beside the store and that it lacks, as a restored backup does."""
    noted = _sidecar_entries(store)
    stored = _stored_entries(connection) if noted else []
    return [entry for entry in noted if entry not in stored]


def note_removals(connection: duckdb.DuckDBPyConnection, store: Path, folder: Path) -> None:
    """Bring the file beside the store up to date. `folder` is a work folder."""
    entries = _stored_entries(connection)
    if set(entries) - set(_sidecar_entries(store)):
        draft = folder / "forgotten"
        draft.write_bytes(msgspec.json.encode(entries))
        keep_access(store, draft)
        replace_durably(draft, sidecar(store, "forgotten"))


def _sidecar_entries(store: Path) -> list[_Entry]:
    path = sidecar(store, "forgotten")
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[_Entry])
    # Whoever is let into the store later may not be let into this file, and only reads.
    except (FileNotFoundError, PermissionError):
        return []
    except msgspec.DecodeError as error:
        raise HarvesterError(f"{path} is damaged ({error}); delete it, and repeat any later remove-user") from error


def _stored_entries(connection: duckdb.DuckDBPyConnection) -> list[_Entry]:
    return [_Entry(*row) for row in connection.sql("FROM forgotten_users").fetchall()]


def _store_entry(connection: duckdb.DuckDBPyConnection, entry: _Entry) -> None:
    connection.execute("INSERT INTO forgotten_users VALUES (?, ?, ?, ?, ?)", list(entry))


def _scrub(connection: duckdb.DuckDBPyConnection, user: _User) -> int:
    """Delete or rename the user's stored jobs, hide the name in other rows, and return the number of those jobs."""
    # A job is the user's in all its readings, also in those that give a uid or no user.
    for table in ("job_records", "job_readings"):
        connection.execute(f"""
            UPDATE {table} SET user_name = {literal(user.name)}, site = owned.site FROM (
                SELECT job_key, job.site FROM job_records job WHERE {user.at_site} AND job_key IN (
                    SELECT job_key FROM job_readings WHERE user_name = {literal(user.name)}
                )
            ) owned WHERE {table}.job_key = owned.job_key""")
    jobs: int = first_value(connection, f"SELECT count(*) FROM job_records WHERE {user.owns}")
    own_readings = f"job_key IN (SELECT job_key FROM job_records WHERE {user.at_site})"
    for table, rows, own_text in (
        ("job_readings", own_readings, _OWN_TEXT),
        ("job_records", "true", (*_OWN_TEXT, "rule_workload")),
    ):
        if user.pseudonym is None:
            connection.execute(f"DELETE FROM {table} WHERE {rows} AND {user.owns}")
        assignments = ", ".join(f"{column} = {value}" for column, value in user.job_columns(own_text).items())
        connection.execute(
            f"UPDATE {table} SET {assignments} WHERE {rows} AND ({user.owns} OR {user.named_in(*_OTHERS_TEXT)})"
        )
    connection.execute(f"""
        UPDATE rejects SET text = NULL, job_id = NULL, reason = {user.hidden_in("reason")},
            file = {user.hidden_in("file")}
        WHERE {user.named_in("text", "reason", "file")}""")
    _scrub_queues(connection, user)
    _scrub_forecasts(connection, user)
    _scrub_rules(connection, user)
    return jobs


def _scrub_queues(connection: duckdb.DuckDBPyConnection, user: _User) -> None:
    if user.pseudonym is None:
        connection.execute(f"DELETE FROM live_records WHERE {user.owns}")
    columns = user.job_columns(name for name in _OWN_TEXT if name in LIVE_COLUMNS)
    assignments = ", ".join(f"{column} = {value}" for column, value in columns.items())
    connection.execute(f"UPDATE live_records SET {assignments} WHERE {user.owns}")


def _scrub_forecasts(connection: duckdb.DuckDBPyConnection, user: _User) -> None:
    if user.pseudonym is None:
        connection.execute(f"DELETE FROM forecast_records WHERE {user.owns}")
    connection.execute(f"""
        UPDATE forecast_records SET user_name = {literal(user.pseudonym)}, queue = {user.wholly_hidden_in("queue")}
        WHERE {user.owns}""")


def _scrub_rules(connection: duckdb.DuckDBPyConnection, user: _User) -> None:
    query = f"""
        SELECT rowid, facts FROM rule_records
        WHERE {user.at_site} AND contains(array_to_string(facts ->> {["user", *_NAMED_IN_RULES]}, ' '), ?)"""
    for row, facts in connection.execute(query, [user.name]).fetchall():
        if hidden := user.hidden_in_rule(json.loads(facts)):
            connection.execute("UPDATE rule_records SET facts = ? WHERE rowid = ?", [json.dumps(hidden), row])
        else:
            connection.execute("DELETE FROM rule_records WHERE rowid = ?", [row])


def rules_without_forgotten(
    connection: duckdb.DuckDBPyConnection, site: str, rules: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Return the fields of a site's scheduling rules, with forgotten users removed or renamed."""
    texts = {text for rule in rules for name in ("user", *_NAMED_IN_RULES) if (text := rule.get(name))}
    found = [user for user in _users_named_in(_stored_entries(connection), texts) if user.site in (None, site)]
    # Removal comes first, since it may follow an earlier pseudonym.
    for user in sorted(found, key=lambda user: user.pseudonym is not None):
        rules = [hidden for rule in rules if (hidden := user.hidden_in_rule(rule))]
    return rules


def pseudonyms_of(connection: duckdb.DuckDBPyConnection, name: str) -> list[tuple[str | None, str]]:
    """Return the site and the pseudonym for each time that `name` was pseudonymized."""
    return [
        (user.site, user.pseudonym)
        for user in _users_named_in(_stored_entries(connection), [name])
        if user.name == name and user.pseudonym
    ]


def without_forgotten(connection: duckdb.DuckDBPyConnection, staged: str) -> str:
    """Return a query for the rows of the query `staged`, with forgotten users removed or renamed."""
    if not has_rows(connection, "forgotten_users"):
        return staged
    texts = f"SELECT DISTINCT unnest([user_name, raw, problem, {', '.join(_OTHERS_TEXT)}]) FROM ({staged})"
    # Removal comes first, since it may follow an earlier pseudonym.
    found = _users_named_in(_stored_entries(connection), (text for (text,) in connection.sql(texts).fetchall() if text))
    found = [replace(user, also_without_site=True) for user in found]
    for user in sorted(found, key=lambda user: user.pseudonym is not None):
        withheld = f"problem IS NOT NULL AND ({user.owns} OR {user.named_in('raw', 'problem')})"
        columns = user.job_columns() | {
            "raw": f"CASE WHEN {withheld} THEN NULL ELSE raw END",
            "job_id": f"CASE WHEN {withheld} THEN NULL ELSE job_id END",
            "problem": f"CASE WHEN {withheld} THEN {user.hidden_in('problem')} ELSE problem END",
        }
        replaced = ", ".join(f"{value} AS {column}" for column, value in columns.items())
        kept = "true" if user.pseudonym else f"problem IS NOT NULL OR NOT {user.owns}"
        # A table for each user, since DuckDB limits how deeply queries nest.
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE scrubbed AS SELECT * REPLACE ({replaced}) FROM ({staged}) s WHERE {kept}"
        )
        staged = "FROM scrubbed"
    return staged


def without_names(connection: duckdb.DuckDBPyConnection, text: str) -> str:
    """Return `text` with the names of forgotten users replaced."""
    for user in _users_named_in(_stored_entries(connection), [text]):
        if not user.name.isdigit():
            text = first_value(connection, f"SELECT {user.hidden_in(literal(text))}")
    return text


def _users_named_in(entries: list[_Entry], texts: Iterable[str]) -> list[_User]:
    """Return the forgotten users, among `entries`, whose names stand in any of the `texts`."""
    if not entries:
        return []
    shapes = {(entry.salt, entry.length) for entry in entries}
    digests = {entry.digest for entry in entries}
    names: dict[str, str] = {}
    for text in texts:
        for match in _WORD_START.finditer(text):
            start = match.start()
            for salt, length in shapes:
                word = text[start : start + length]
                digest = _digest(salt, word)
                if digest in digests:
                    names[digest] = word
    return [_User(names[entry.digest], entry.site, entry.pseudonym) for entry in entries if entry.digest in names]


def _digest(salt: str, name: str) -> str:
    return hashlib.sha256((salt + name).encode()).hexdigest()
