"""Which jobs can be published. A summary replaces the one before it, so a wrong one is worse than none."""

from collections.abc import Collection

import duckdb
import pandas as pd

from gridharvest.common.errors import AnalysisError

_MOST_LISTED = 5


def screen(tallies: pd.DataFrame, *, skip_incomplete: bool, zero_cpu: bool) -> tuple[pd.DataFrame, list[str]]:
    """Return the tallies to publish, and a sentence on each kind of job that is left out or doubtful.

    Raises `AnalysisError` for jobs that lack what APEL requires, unless the caller has said what to do with them.
    """
    notes = []
    if never_started := tallies.loc[~tallies["has_run"], "jobs"].sum():
        notes.append(f"Left out {_jobs(never_started)} that never started.")
        tallies = tallies[tallies["has_run"]]
    if (machines := tallies["is_vm"]).any():
        notes.append(f"Left out {_amount(tallies[machines])}: virtual machines belong in APEL's cloud accounting.")
        tallies = tallies[~machines]

    lacks = [
        ("site", tallies["site"].isna(), "name it with --site-name"),
        ("run time", tallies["lacks_wall"], "import records that have it"),
        ("number of cores", tallies["cores"].isna(), "import records that have it"),
        (
            "HS23 score",
            tallies["lacks_score"],
            "give their hosts an hs23 with import-hosts, or assume one with --hs23",
        ),
        ("CPU time", tallies["lacks_cpu"] & (not zero_cpu), "publish them with none through --zero-cpu"),
    ]
    problems = []
    is_left_out = pd.Series(False, tallies.index)
    for what, is_lacking, remedy in lacks:
        if is_lacking.any():
            problems.append(f"No {what} for {_amount(tallies[is_lacking])}{_places(tallies[is_lacking])}: {remedy}.")
        if (newly := is_lacking & ~is_left_out).any():
            notes.append(f"Left out {_amount(tallies[newly])} with no {what}{_places(tallies[newly])}.")
        is_left_out |= is_lacking
    if problems and not skip_incomplete:
        raise AnalysisError(
            "\n".join(["some jobs lack what APEL requires.", *problems, "--skip-incomplete leaves such jobs out."])
        )
    tallies = tallies[~is_left_out]
    if tallies.empty:
        raise AnalysisError("\n".join(["no job is left to publish.", *notes]))
    return tallies, notes + _doubts(tallies)


def refuse_personal_vos(connection: duckdb.DuckDBPyConnection, vos: Collection[str], meant: Collection[str]) -> None:
    """Raise `AnalysisError` if one of the `vos` is also a user's name, unless it is among those `meant` as VOs."""
    unconfirmed = sorted({vo.lower() for vo in vos} - {name.lower() for name in meant})
    query = "SELECT DISTINCT lower(user_name) AS name FROM (SELECT DISTINCT user_name FROM jobs) WHERE name IN ?"
    if unconfirmed and (personal := sorted(name for (name,) in connection.execute(query, [unconfirmed]).fetchall())):
        raise AnalysisError(
            f"these groups have the names of users, which would be published as VOs: {_some(personal)}. "
            "Choose the groups with --group, leave these out with --not-group, or name their VO with --vo"
        )


def _doubts(tallies: pd.DataFrame) -> list[str]:
    counts = {
        "The score is assumed for {}.": tallies["assumed_jobs"].sum(),
        "The CPU time is too low, since it is unknown for {}.": tallies.loc[tallies["lacks_cpu"], "jobs"].sum(),
        "No VO is known for {}; --vo names one.": tallies.loc[tallies["vo"].isna(), "jobs"].sum(),
        "For {} inside pilots, the pilots' idle time is not counted.": tallies["payloads"].sum(),
        "The times of {} are `suspect`, and are published as recorded.": tallies["suspect_jobs"].sum(),
    }
    return [sentence.format(_jobs(count)) for sentence, count in counts.items() if count]


def _amount(tallies: pd.DataFrame) -> str:
    core_s = (tallies["wall_s"] * tallies["cores"]).astype(float).sum(skipna=False)
    return _jobs(tallies["jobs"].sum()) + ("" if pd.isna(core_s) else f" ({core_s / 3600:,.1f} core-hours)")


def _jobs(count: int) -> str:
    return "1 job" if count == 1 else f"{count:,} jobs"


def _places(tallies: pd.DataFrame) -> str:
    sites = sorted(tallies["site"].dropna().unique())
    hosts = sorted(tallies["example_host"].dropna().unique())
    return (f" at {_some(sites)}" if sites else "") + (f", for example on {hosts[0]}" if hosts else "")


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
