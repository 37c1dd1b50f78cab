"""Replace users' names, also where they are part of another name."""

import re

import duckdb
import pandas as pd

_MAY_HOLD_NAMES = ("workload", "host", "job_id")
_SHORTEST_PART = 3
# The common names in a certificate's subject, and the start of an address.
_PARTS = re.compile(r"(?<=CN=)[^/,]+|^[^@]+(?=@)")


class Pseudonyms:
    """Users are numbered by falling job count, so that a number says nothing of the name."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        users = connection.execute("""
            SELECT user_name FROM jobs WHERE user_name IS NOT NULL GROUP BY user_name
            ORDER BY count(*) DESC, sum(wall_s), min(submitted_at), hash(user_name)""").fetchall()
        self._of_user = {name: f"anon-{number}" for number, (name,) in enumerate(users, 1)}
        self._of_part: dict[str, str] = {}
        for name, alias in self._of_user.items():
            for found in _PARTS.findall(name):
                words = [word for word in found.split() if len(word) >= _SHORTEST_PART]
                self._of_part |= {part.lower(): alias for part in (found, *words)}
        self._of_part |= {name.lower(): alias for name, alias in self._of_user.items()}
        # A number in a label is not the user who happens to have that number.
        self._of_part = {part: alias for part, alias in self._of_part.items() if part.strip("0123456789")}
        self._lengths = sorted({len(part) for part in self._of_part}, reverse=True)

    def applied(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Job names are free text, so they are blanked."""
        changed = {name: frame[name].map(self._scrubbed, "ignore") for name in _MAY_HOLD_NAMES if name in frame}
        if "user_name" in frame:
            changed["user_name"] = frame["user_name"].map(self._of_user)
        if "job_name" in frame:
            changed["job_name"] = pd.Series(None, frame.index, "str")
        return frame.assign(**changed)

    def _scrubbed(self, label: str) -> str:
        parts, place = [], 0
        while place < len(label):
            for length in self._lengths:
                alias = self._of_part.get(label[place : place + length].lower())
                around = label[max(place - 1, 0) : place] + label[place + length : place + length + 1]
                if alias and (length >= _SHORTEST_PART or not any(map(str.isalpha, around))):
                    parts.append(alias)
                    place += length
                    break
            else:
                parts.append(label[place])
                place += 1
        return "".join(parts)
