"""Label values: few enough for Prometheus, and naming nobody."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import duckdb
import pandas as pd

from gridharvest.common.names import WORD, folded, name_parts

OTHER = "(other)"
PERSONAL = "(personal)"
# Prometheus takes an empty value for a missing label.
NONE = "(none)"
_LONGEST_LABEL = 100
_TOKEN = re.compile(r"[^\W_]+")
# A word in the names of this many users is a pool of accounts, such as atlas001, and no person.
_USERS_OF_A_POOL = 3


class UserNames:
    """Tells the accounts, queues and hosts that are named after a user. Those in `public` never are."""

    def __init__(self, users: Iterable[str], public: Collection[str] = ()) -> None:
        # Some logs number their users and groups, each from 1.
        named = list(filter(WORD.search, users))
        self._whole = set(map(folded, named))
        users_by_part = Counter(part for user in named for part in name_parts(user))
        self._parts = {part for part, count in users_by_part.items() if count < _USERS_OF_A_POOL}
        self._public = {folded(name) for name in public}

    @classmethod
    def of(cls, connection: duckdb.DuckDBPyConnection, public: Collection[str]) -> "UserNames":
        """Return those of every user in the store."""
        users = connection.execute("SELECT user_name FROM jobs UNION SELECT user_name FROM unfinished_jobs").fetchall()
        return cls((user for (user,) in users if user), public)

    def are_in(self, name: str) -> bool:
        name = folded(name)
        if name in self._public:
            return False
        return not (
            self._whole.isdisjoint([name, *_TOKEN.findall(name)]) and self._parts.isdisjoint(WORD.findall(name))
        )


class Labels:
    """Gives names their labels. `sites` are the largest sites, and each has `most_names` of a kind named."""

    def __init__(self, sites: Collection[str], most_names: int, hidden: UserNames) -> None:
        self._sites = set(sites)
        self._most_names = most_names
        self._hidden = hidden

    def of_sites(self, sites: pd.Series) -> pd.Series:
        sites = _as_text(sites)
        return _shown(sites).where(sites.isin(self._sites), OTHER)

    def of_names(self, rows: pd.DataFrame, column: str, size: str) -> pd.Series:
        """Return a label for each row's `column`. A site's names are ranked by their sums of `size`."""
        places = pd.DataFrame({"site": _as_text(rows["site"]), "name": _as_text(rows[column])})
        is_personal = places["name"].isin(list(filter(self._hidden.are_in, places["name"].unique())))
        may_be_named = places["site"].isin(self._sites) & ~is_personal
        sizes = rows.loc[may_be_named, size].astype(float).groupby([places["site"], places["name"]]).sum()
        largest = sizes.sort_values(ascending=False, kind="stable").groupby("site").head(self._most_names)
        is_named = pd.MultiIndex.from_frame(places).isin(largest.index)
        return _shown(places["name"]).where(is_named, OTHER).mask(is_personal, PERSONAL)


def _as_text(names: pd.Series) -> pd.Series:
    return names.astype("str").fillna("")


def _shown(names: pd.Series) -> pd.Series:
    return names.str.slice(stop=_LONGEST_LABEL).replace("", NONE)
