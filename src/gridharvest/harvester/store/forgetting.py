"""Keep a removed or pseudonymized user out of the store, however often the records arrive again.

The store holds only a salted digest of the name, and its length, by which the name is found inside other text.
"""

import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

import duckdb

from gridharvest.adapters.sql.quoting import literal
from gridharvest.harvester.store.database import first_value, has_rows
from gridharvest.harvester.store.publication import Draft

_REMOVED = "[removed]"
_WORD_START = re.compile(r"(?<![A-Za-z0-9])(?=.)")
_OWN_TEXT = ("group_name", "queue", "job_name", "workload", "failure_reason", "native_state")
# "cancelled by ana" may stand in anyone's record.
_OTHERS_TEXT = ("failure_reason", "native_state")
# The rest of `extra` may hold a uid, a certificate's subject or a mail address.
_LINKS_ONLY = """nullif(json_merge_patch('{}', json_object(
    'local_job_id', extra -> 'local_job_id', 'pilot_reference', extra -> 'pilot_reference')), '{}')"""


def word_pattern(name: str) -> str:
    """SQL for a pattern that finds user17 in /home/user17/ but not in user170."""
    return literal(f"(^|[^A-Za-z0-9]){re.escape(name)}($|[^A-Za-z0-9])")


@dataclass(frozen=True)
class _User:
    name: str
    site: str | None
    pseudonym: str | None

    @property
    def at_site(self) -> str:
        return "true" if self.site is None else f"site IS NOT DISTINCT FROM {literal(self.site)}"

    @property
    def owns(self) -> str:
        return f"(user_name IS NOT DISTINCT FROM {literal(self.name)} AND {self.at_site})"

    @property
    def _word(self) -> str:
        return word_pattern(self.name)

    def named_in(self, *texts: str) -> str:
        return f"({self.at_site} AND regexp_matches(concat_ws(' ', {', '.join(texts)}), {self._word}))"

    def hidden_in(self, text: str, *, own: bool = False) -> str:
        """In a user's own record a name of some length is also found inside a word, in any letter case."""
        stand_in = self.pseudonym or _REMOVED
        if own and len(self.name) > 3:
            return f"regexp_replace({text}, {literal(re.escape(self.name))}, {literal(stand_in)}, 'gi')"
        replacement = literal(rf"\1{stand_in}\2")
        # Two mentions may share the mark between them, which one pass would use up.
        once = f"regexp_replace({text}, {self._word}, {replacement}, 'g')"
        return f"regexp_replace({once}, {self._word}, {replacement}, 'g')"

    def job_columns(self, own_text: Iterable[str] = _OWN_TEXT) -> dict[str, str]:
        own = {name: self.hidden_in(name, own=True) for name in own_text}
        own |= {"user_name": literal(self.pseudonym), "extra": _LINKS_ONLY}
        # A number stands for too much else to be looked for in other people's records.
        others = () if self.name.isdigit() else _OTHERS_TEXT
        return {
            name: f"CASE WHEN {self.owns} THEN {value} "
            + (f"WHEN {self.at_site} THEN {self.hidden_in(name)} " if name in others else "")
            + f"ELSE {name} END"
            for name, value in own.items()
        }


def forget(draft: Draft, name: str, site: str | None, pseudonym: str | None) -> int:
    """Remove the user's jobs, or give them the `pseudonym`, and return how many there were."""
    connection, user = draft.connection, _User(name, site, pseudonym)
    (salt,), *_ = connection.sql("SELECT any_value(salt) FROM forgotten_users").fetchall()
    salt = salt or secrets.token_hex(16)
    connection.execute(
        "INSERT INTO forgotten_users VALUES (?, ?, ?, ?, ?)", [salt, _digest(salt, name), len(name), site, pseudonym]
    )
    jobs: int = first_value(connection, f"SELECT count(*) FROM job_records WHERE {user.owns}")
    if pseudonym is None:
        connection.execute(f"DELETE FROM job_records WHERE {user.owns}")
    columns = user.job_columns((*_OWN_TEXT, "rule_workload"))
    connection.execute(f"""
        UPDATE job_records SET {", ".join(f"{column} = {value}" for column, value in columns.items())}
        WHERE {user.owns} OR {user.named_in(*_OTHERS_TEXT)};
        UPDATE rejects SET text = NULL, job_id = NULL, reason = {user.hidden_in("reason")},
            file = {user.hidden_in("file")}
        WHERE {user.named_in("text", "reason", "file")}""")
    draft.changed = draft.compact = True
    return jobs


def pseudonyms_of(connection: duckdb.DuckDBPyConnection, name: str) -> list[tuple[str | None, str]]:
    """The site and pseudonym of each time that this name was pseudonymized."""
    return [(user.site, user.pseudonym) for user in _find(connection, [name]) if user.name == name and user.pseudonym]


def without_forgotten(connection: duckdb.DuckDBPyConnection, staged: str) -> str:
    """`staged` is a query for staged rows, and so is the result."""
    if not has_rows(connection, "forgotten_users"):
        return staged
    texts = f"SELECT DISTINCT unnest([user_name, raw, problem, {', '.join(_OTHERS_TEXT)}]) FROM ({staged})"
    # Removal comes first, since it may follow an earlier pseudonym.
    found = _find(connection, (text for (text,) in connection.sql(texts).fetchall() if text))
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
    for user in _find(connection, [text]):
        if not user.name.isdigit():
            text = first_value(connection, f"SELECT {user.hidden_in(literal(text))}")
    return text


def _find(connection: duckdb.DuckDBPyConnection, texts: Iterable[str]) -> list[_User]:
    """The forgotten users whose names stand in any of the texts."""
    entries = connection.sql("SELECT salt, digest, length, site, pseudonym FROM forgotten_users").fetchall()
    if not entries:
        return []
    lengths = {entry[2] for entry in entries}
    names: dict[str, str] = {}
    digests = {entry[1] for entry in entries}
    for text in texts:
        for start in (match.start() for match in _WORD_START.finditer(text)):
            for length in lengths:
                if (digest := _digest(entries[0][0], word := text[start : start + length])) in digests:
                    names[digest] = word
    return [_User(names[digest], site, pseudonym) for _, digest, _, site, pseudonym in entries if digest in names]


def _digest(salt: str, name: str) -> str:
    return hashlib.sha256((salt + name).encode()).hexdigest()
