"""When jobs arrived and ran, from whichever of their times the records give."""

from gridharvest.analysis.jobs.selection import Selection

# Times outside these years are errors in the records, and would stretch the timeline beyond use.
_FIRST_S, _LAST_S = -86400, 4_102_444_800


def dated_jobs(selection: Selection) -> str:
    """A subquery of the jobs that have `arrival_s`, `start_s` and `end_s` too, in Unix seconds."""
    submitted, started, ended = (f"epoch_ms({name}_at) / 1000" for name in ("submitted", "started", "ended"))
    unqueued = f"CASE WHEN wall_s IS NOT NULL THEN {submitted} + coalesce(wait_s, 0) END"
    return f"""(
        SELECT *, coalesce({ended}, start_s + wall_s) AS end_s, coalesce({submitted}, start_s) AS arrival_s FROM (
            SELECT *, coalesce({started}, {ended} - wall_s, {unqueued}) AS start_s
            FROM {selection.jobs}))"""


ARRIVED = f"arrival_s BETWEEN {_FIRST_S} AND {_LAST_S}"
RAN = f"start_s >= {_FIRST_S} AND end_s BETWEEN start_s AND {_LAST_S}"
