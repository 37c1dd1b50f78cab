"""Replace users' names and their parts, also where they are part of another name."""

import re
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import duckdb
import pandas as pd

from gridharvest.common.names import WORD, folded, name_parts

Shown = TypeVar("Shown")

_MAY_HOLD_NAMES = ("workload", "host", "job_id", "queue")
_SOMEONE = "anon"
# A shorter part is replaced only where it is a word of its own.
_SHORTEST_INSIDE = 3
_SHORTEST_END = 4
_LONGEST_END = 30
# A home folder names someone, who may be known to the store only by a number.
_HOME = re.compile(r"(/(?:home\d*|homes|users?)/)(?!anon-\d+(/|$))[^/]+", re.IGNORECASE)


class Pseudonyms:
    """Users are numbered by falling job count, so that a number says nothing of the name."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        users = connection.execute("""
            SELECT user_name FROM (
                SELECT user_name, wall_s, submitted_at FROM jobs
                UNION ALL SELECT user_name, wall_s, submitted_at FROM unfinished_jobs
            ) WHERE user_name IS NOT NULL GROUP BY user_name
            ORDER BY count(*) DESC, sum(wall_s), min(submitted_at), hash(user_name)""").fetchall()
        self._of_user = {name: f"{_SOMEONE}-{number}" for number, (name,) in enumerate(users, 1)}
        self._of_part: dict[str, str] = {}
        for name, alias in self._of_user.items():
            for part in map(folded, name_parts(name)):
                self._of_part[part] = alias if self._of_part.get(part, alias) == alias else _SOMEONE
        # Names may be run together or cut short: "garcia" ends mariagarcia.
        self._ends = {
            end
            for part in self._of_part
            for length in range(_SHORTEST_END, min(len(part), _LONGEST_END))
            for end in (part[:length], part[-length:])
        }
        # A number in a label is not the user who happens to have that number.
        self._of_part |= {folded(name): alias for name, alias in self._of_user.items() if name.strip("0123456789")}
        self._lengths = sorted({len(part) for part in self._of_part}, reverse=True)
        places = connection.execute("""
            SELECT DISTINCT unnest([site, source]) FROM jobs UNION SELECT source FROM gaps
            UNION SELECT unnest([site, source]) FROM live_queues""").fetchall()
        place_words = {word for (place,) in places for word in WORD.findall(place or "") if len(word) > 1}
        self._of_place_word = {word: hidden for word in place_words if (hidden := self._scrubbed(word)) != word}

    def applied(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with users' names replaced. Job names are free text, so they are blanked."""
        changed = {name: frame[name].map(self._scrubbed, "ignore") for name in _MAY_HOLD_NAMES if name in frame}
        if "user_name" in frame:
            changed["user_name"] = frame["user_name"].map(self._of_user)
        if "job_name" in frame:
            changed["job_name"] = pd.Series(None, frame.index, "str")
        return frame.assign(**changed)

    def with_places_disguised(self, shown: Shown) -> Shown:
        """Return text, blocks or sections in which the sites and sources that are named after a user are disguised."""
        return self._disguised(shown) if self._of_place_word else shown

    def _disguised(self, shown: Any) -> Any:
        if isinstance(shown, str):
            return WORD.sub(lambda word: self._of_place_word.get(word[0], word[0]), shown)
        if isinstance(shown, pd.DataFrame):
            worded = shown.select_dtypes(["object", "str", "category"])
            return shown.assign(**{name: worded[name].map(self._disguised) for name in worded.columns})
        if isinstance(shown, list):
            return [self._disguised(item) for item in shown]
        if isinstance(shown, dict):
            return {key: self._disguised(value) for key, value in shown.items()}
        if not is_dataclass(shown) or isinstance(shown, type):
            return shown
        parts = {field.name: self._disguised(getattr(shown, field.name)) for field in fields(shown)}
        if "options" in parts:
            parts["options"] = {self._disguised(name): blocks for name, blocks in parts["options"].items()}
        return replace(shown, **parts)

    def _scrubbed(self, label: str) -> str:
        """Return a label with every user's name in it replaced."""
        plain = folded(label)
        parts = []
        place = 0
        while place < len(label):
            alias, length = self._name_at(plain, place)
            parts.append(alias or label[place])
            place += length
        return _HOME.sub(rf"\1{_SOMEONE}", "".join(parts))

    def _name_at(self, plain: str, place: int) -> tuple[str | None, int]:
        """Return the pseudonym and the length of the longest name that starts at `place`, or None and 1."""
        starts_word = not plain[max(place - 1, 0) : place].isalpha()
        word = found[0] if starts_word and (found := WORD.match(plain, place)) else ""
        for length in self._lengths:
            if length < len(word) and word in self._ends:
                break
            alias = self._of_part.get(plain[place : place + length]) if place + length <= len(plain) else None
            stands_alone = starts_word and not plain[place + length : place + length + 1].isalpha()
            if alias and (length >= _SHORTEST_INSIDE or stands_alone):
                return alias, length
        return (_SOMEONE, len(word)) if word in self._ends else (None, 1)
