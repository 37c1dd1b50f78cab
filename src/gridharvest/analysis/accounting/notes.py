"""What a statement of usage assumed or lacks."""

from collections.abc import Collection, Mapping
from datetime import datetime

import duckdb

from gridharvest.analysis.accounting.amounts import KNOWN_FOR, Row
from gridharvest.analysis.accounting.site_clocks import SiteClocks
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.jobs.synthetic import SYNTHETIC_NOTE

_MISSING = "Running jobs are missing"
_LACKING = {
    "core_hours": "Core-hours leave out the {} of the run time that has no core count.",
    "billing_hours": "Billing hours leave out the {} of the run time that has no billing.",
    "energy_kwh": "Energy leaves out the {} of the run time that is neither measured nor estimated.",
    "co2_kg": "CO2 leaves out the {} of the run time that has no energy or no carbon figure.",
    "cost": "Cost leaves out the {} of the run time that has no price.",
}
_MOST_NAMED = 5


def notes_on_running_jobs(
    connection: duckdb.DuckDBPyConnection, sites: Collection[str | None], until: datetime | None = None
) -> list[str]:
    """Return notes on the `sites` whose running jobs are missing, and on up to when the others' are counted.

    The latter is left out for a period that was over, `until`, before the queues were read.
    """
    seen = dict(connection.execute("SELECT site, max(seen_at) FROM live_queues GROUP BY site").fetchall())
    lacking = set(sites) - seen.keys()
    if lacking:
        # Virtual machines are stored while they run, and a grid's queue does not name the sites that have no job now.
        watched = "UNION SELECT site FROM jobs WHERE source IN (SELECT source FROM live_queues)" if seen else ""
        known = connection.execute(f"SELECT DISTINCT site FROM jobs WHERE ended_at IS NULL AND kind = 'vm' {watched}")
        lacking -= {site for (site,) in known.fetchall()}
    notes = []
    if lacking or not (sites or seen):
        names = sorted(site or "the unnamed site" for site in lacking)
        where = f" at {_listed(names)}" if len(lacking) < len(sites) else ""
        notes.append(f"{_MISSING}{where}: the store has only jobs that have ended, so recent usage will still grow.")
    oldest = min((at for site, at in seen.items() if site in sites), default=None)
    if oldest and (until is None or until > oldest):
        notes.append(f"Running jobs are counted up to when they were last seen, {oldest:%Y-%m-%d %H:%M} UTC.")
    return notes


def notes_on_utilization(connection: duckdb.DuckDBPyConnection, rows: list[Row], selection: Selection) -> list[str]:
    """Return the notes on running jobs for the `rows` that `utilization` gave for the `selection`."""
    notes = notes_on_running_jobs(connection, {row["site"] for row in rows}, selection.period[1])
    return [f"{note} Their time shows as idle." if note.startswith(_MISSING) else note for note in notes]


def notes_on_amounts(total: Row) -> list[str]:
    """Return a note on each of the total's amounts that only some jobs have, and on what was not measured."""
    notes = []
    for name in KNOWN_FOR:
        lacking_s = (total["run_s"] or 0) - (total[f"{name}_known_s"] or 0)
        if total[name] is not None and lacking_s >= 1:
            notes.append(_LACKING[name].format(_percent(lacking_s, total["run_s"])))
    if reserved := total["reserved_core_hours"]:
        notes.append(f"{reserved:,.2f} of the core-hours are reservations' idle time, charged to their holders.")
    if total["apportioned_kwh"]:
        notes.append(
            f"{_percent(total['apportioned_kwh'], total['energy_kwh'])} of the energy is apportioned on shared nodes."
        )
    if total["estimated_kwh"]:
        notes.append(
            f"{_percent(total['estimated_kwh'], total['energy_kwh'])} of the energy is estimated, not measured."
        )
    return notes + [SYNTHETIC_NOTE] * bool(total["synthetic"])


def notes_on_times(
    connection: duckdb.DuckDBPyConnection, selection: Selection, clocks: SiteClocks, sites: Mapping[str | None, Row]
) -> list[str]:
    """Return notes on the clocks of the `sites`, and on the jobs that no period can hold."""
    zones = sorted({clocks.stated.get(site, "UTC (assumed)") for site in sites})
    notes = [f"Days, and times given without a zone, are on each site's clock: {_listed(zones)}."] if zones else []
    undated = "ended_at IS NULL AND started_at IS NULL AND submitted_at IS NULL"
    if any(selection.period) and selection.whole_sites.any(connection, undated):
        notes.append("Some jobs have no times, and are in no period.")
    return notes


def notes_on_reservations(connection: duckdb.DuckDBPyConnection, sites: Mapping[str | None, Row]) -> list[str]:
    """Return a note on the `sites`, each with its total, whose jobs ran in reservations that the store lacks."""
    using = [site for site, total in sites.items() if total["in_reservations"]]
    known = connection.execute("SELECT DISTINCT site FROM rule_holders").fetchall() if using else []
    if lacking := sorted(site or "the unnamed site" for site in using if (site,) not in known):
        return [
            f"Reservations' idle time is missing at {_listed(lacking)}: the store lacks their rules (`import-rules`)."
        ]
    return []


def _percent(part: float, whole: float) -> str:
    share = part / whole
    return "<0.1%" if share < 0.001 else ">99.9%" if 0.999 < share < 1 - 1e-9 else f"{100 * share:.3g}%"


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
