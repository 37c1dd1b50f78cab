"""Tell which cap held a waiting job, going by the jobs that really ran."""

import numpy as np

from gridharvest.analysis.calibration.causes.moments import Moment, members_of, sums_by
from gridharvest.analysis.presenting.readable import duration, listed, minute
from gridharvest.simulator.assembly.counters import build_counters, find_owners
from gridharvest.simulator.assembly.entries import Entries
from gridharvest.simulator.engine.tables import NONE
from gridharvest.simulator.jobs import Floats, Integers
from gridharvest.simulator.model.caps import Limit
from gridharvest.simulator.model.site import Site

_LABELS = {"user": "user", "group": "account", "queue": "queue", "qos": "QOS", "gpu_model": "GPU model"}
_UNITS = {"jobs": "job", "cores": "core", "nodes": "node", "gpus": "GPU"}


class CapCounts:
    """A site's caps, numbered as in `Site.caps`. Its licences follow, if it has any, and then the limits of arrays."""

    def __init__(self, entries: Entries, needs: Floats, site: Site) -> None:
        """`needs` has a row for each of the entries, and a column for each of their `needs`."""
        caps = site.caps
        self.count = len(caps)
        self.first_array = len(caps) + bool(site.licences)
        owners = find_owners(entries, caps, set())
        counting = build_counters(entries, owners, site)
        self._owner = owners.numbers
        self._starts = counting.starts
        self._holding_ends = counting.holding_ends
        self._tables = counting.caps
        self._needs = needs
        self._submit_s = entries.asked.submit_s

    def switch(self, cap: int, *, in_force: bool) -> None:
        self._tables.caps["in_force"][cap] = in_force

    def holding(self, moment: Moment, asked: Integers) -> Integers:
        """Return for each of the `asked` jobs its array's limit or else the first cap that held it, or NONE."""
        holding = np.full(len(asked), NONE)
        place, member = members_of(self._starts, self._owner[asked])
        may_hold = member < self._holding_ends[self._owner[asked[place]]]
        place, counter = place[may_hold], self._tables.counted_by[member[may_hold]]
        if not len(place):
            return holding
        cap = self._tables.counters["cap"][counter]
        rules = self._tables.caps[cap]
        most = self._tables.most[cap]
        need = self._needs[asked[place]]
        in_use = self._sums(moment.running, self._needs[moment.running])[counter]
        # A job that needs more than a cap allows runs alone.
        is_held = ((need > 0) & (in_use + need > most) & ((in_use > 0) | (most == 0))).any(axis=1)
        is_held &= rules["in_force"].astype(bool) & (moment.at_s - self._submit_s[asked[place]] < rules["lapse"])
        if (rules["most_waiting"] < len(moment.waiting)).any():
            waiting = self._sums(moment.waiting, np.ones((len(moment.waiting), 1)))
            is_held &= waiting[counter, 0] <= rules["most_waiting"]
        place, cap = place[is_held], cap[is_held]
        # Where a job has several, the last one assigned stays.
        order = np.lexsort((-cap, cap >= self.first_array))
        holding[place[order]] = cap[order]
        return holding

    def _sums(self, jobs: Integers, amounts: Floats) -> Floats:
        """Return by counter the sum of the rows of `amounts`, which has one for each of the jobs."""
        place, member = members_of(self._starts, self._owner[jobs])
        return sums_by(self._tables.counted_by[member], amounts[place], len(self._tables.counters))


def cap_in_words(cap: Limit, *, nameless: bool = False) -> str:
    """Describe a cap, as in "8 jobs per user for QOS normal". `nameless` leaves out whom or what it names."""
    most = [
        f"{count:,} {unit}{'' if count == 1 else 's'}"
        for key, unit in _UNITS.items()
        if (count := getattr(cap, key)) is not None
    ]
    most += [f"{cap.memory_gib:,g} GiB"] if cap.memory_gib else []
    most += [f"{count:,} {name}" for name, count in cap.resources.items()]
    words = listed(most, len(most)) + ("" if cap.per == "site" else f" per {_LABELS[cap.per]}")

    names = {word: name for key, word in _LABELS.items() if (name := getattr(cap, key)) is not None}
    whose = [f"one {word}" if nameless else f"{word} {name}" for word, name in names.items()]
    whose += [f"jobs of {cap.min_cores:,} cores or more"] if cap.min_cores else []
    whose += [f"jobs of up to {cap.max_cores:,} cores"] if cap.max_cores else []
    whose += [f"jobs longer than {duration(cap.longer_than_s)}"] if cap.longer_than_s is not None else []
    if whose:
        words += f" for {listed(whose, len(whose))}"
    if cap.days:
        words += f" on {listed([day.title() for day in cap.days], 7)}"
    if cap.hours:
        words += f" from {cap.hours[0]:g} to {cap.hours[1]:g} h"
    if cap.since:
        words += f" since {minute(cap.since)}"
    if cap.until:
        words += f" until {minute(cap.until)}"
    return words
