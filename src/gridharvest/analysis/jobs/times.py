"""When jobs arrived and ran, from whichever of their times the records give. All are Unix seconds."""

from gridharvest.analysis.jobs.selection import Selection
from gridharvest.simulator.jobs import Floats

_SHORTEST_DOWNTIME_S = 7200
# Times outside these years are errors in the records, and would stretch the timeline beyond use.
_FIRST_S = -86400
_LAST_S = 4_102_444_800
ARRIVED = f"arrival_s BETWEEN {_FIRST_S} AND {_LAST_S}"
RAN = f"start_s >= {_FIRST_S} AND end_s BETWEEN start_s AND {_LAST_S}"


def dated_jobs(selection: Selection) -> str:
    """Return a subquery of the selected jobs with the added columns `arrival_s`, `start_s` and `end_s`."""
    submitted, started, ended = (f"epoch_us({name}_at) / 1e6" for name in ("submitted", "started", "ended"))
    unqueued = f"CASE WHEN wall_s IS NOT NULL THEN {submitted} + coalesce(wait_s, 0) END"
    return f"""(
        SELECT *, coalesce({ended}, start_s + wall_s) AS end_s, coalesce({submitted}, start_s) AS arrival_s FROM (
            SELECT *, coalesce({started}, {ended} - wall_s, {unqueued}) AS start_s
            FROM {selection.jobs}))"""


def peak_use(spans: str) -> str:
    """Return a query for the `peak` of `cores` in use in each `place`, given one for spans from `start` to `finish`.

    At one instant, ends count before starts.
    """
    return f"""
        SELECT place, max(busy) AS peak FROM (
            SELECT place, sum(sum(change)::BIGINT) OVER (PARTITION BY place ORDER BY instant) AS busy FROM (
                SELECT place, start AS instant, cores AS change FROM ({spans})
                UNION ALL SELECT place, finish, -cores FROM ({spans})
            ) GROUP BY place, instant
        ) GROUP BY place"""


def downtime_among(idle_from: Floats, idle_to: Floats) -> tuple[Floats, Floats]:
    """Return the starts and ends of those idle spans that are long enough to count as downtime."""
    long = idle_to - idle_from >= _SHORTEST_DOWNTIME_S
    return idle_from[long], idle_to[long]
