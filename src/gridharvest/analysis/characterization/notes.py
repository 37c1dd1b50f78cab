"""What a characterization assumed or left out."""

from typing import Any

import pandas as pd

from gridharvest.analysis.characterization.figures import FEWEST_ARRIVALS, FEWEST_DAYS
from gridharvest.analysis.characterization.tallies import Tallies
from gridharvest.analysis.jobs.capacity import PEAK_BASIS
from gridharvest.analysis.presenting.readable import listed


def notes_on(tallies: Tallies, by_site: pd.DataFrame, together: bool | None) -> list[str]:
    """Return the notes that apply. `by_site` is from `site_figures`. A note names its sites unless it is about all."""
    figures = by_site.set_index(by_site["site"].fillna(""))
    sites = tallies.sites.set_index("site")
    mix = tallies.mix.groupby("site")
    dated = figures["start"].notna()
    untimed = figures["observed_days"].isna()
    lifetimes = tallies.mix["kind"].isin(["vm", "pilot"]).groupby(tallies.mix["site"]).any()
    of_sites: dict[str, Any] = {
        "The records have no timestamps, so arrivals, utilization and downtime are unknown": untimed,
        "The log gives no dates, so its days count from 1970-01-01 (assumed), and weekdays and hours are unknown": (
            sites["has_dates"] == 0
        ),
        "No time zone is stated, so hours are in UTC (assumed)": sites["timezone"].isna() & (sites["has_dates"] == 1),
        "No size is stated, so it is the most cores seen in use at once (assumed), which overstates utilization; "
        "`cores` under `sites` in the configuration gives it": sites["capacity_basis"] == PEAK_BASIS,
        "No GPUs are listed, so their number is the most seen in use at once (assumed); `import-rules` or "
        "`import-hosts` gives it": sites["gpus_assumed"] == 1,
        "Utilization is not judged: over a tenth of the run time has no core count or no start": sites["placed"] == 0,
        "The jobs used more than the size given, so that is too small or cores are shared": (
            figures["whole_load_utilization"] > 1.01
        ),
        "The log seems to hold only jobs that ran after some date, so rates and utilization start at the first end": (
            sites["head_cut"] == 1
        ),
        "The log's last jobs run on long after its last arrival, so utilization ends there": sites["tail_cut"] == 1,
        f"The weekly pattern is not judged: it needs {FEWEST_DAYS} days and {FEWEST_ARRIVALS} jobs": (
            dated & figures["weekday_jobs_per_day"].isna()
        ),
        "The records have no submission times, so jobs arrive when they start (assumed)": (
            dated & (mix["submitted"].sum() == 0)
        ),
        "Jobs with no core count were imported as using one core (assumed); they count in core time, and not among "
        "the sizes": figures["size_assumed_jobs"] > 0,
        "Every job has the state failed and none has an exit code, so the states are taken to be unknown": (
            mix["state_ignored"].any()
        ),
        "No staff groups are stated, so staff's jobs are not left out": (
            (mix["staff"].count() == 0) & (mix["group_name"].count() > 0) & tallies.selection.not_staff
        ),
        "Some records are virtual machines or pilots, whose run time is a lifetime": lifetimes,
    }
    notes = _on_the_selection(tallies.selection.partial_by, together, figures)
    for note, applies in of_sites.items():
        names = [site or "the unnamed site" for site in applies.index[applies]]
        if names:
            notes.append(
                f"{note}." if len(names) == len(figures) else f"At {listed(names)}: {note[0].lower()}{note[1:]}."
            )
    return notes


def _on_the_selection(partial_by: str | None, together: bool | None, figures: pd.DataFrame) -> list[str]:
    notes = {
        f"These jobs were chosen by {partial_by}: they are not the whole load.": partial_by,
        "Utilization is their part of the whole site, whose period, size and downtime come from all of its jobs.": (
            partial_by and figures["utilization"].notna().any()
        ),
        "The sites did not all run at the same time, so their sizes, utilization and arrivals are not added up.": (
            together is False
        ),
        "Some sites have no dates, so the sites' sizes, utilization and arrivals are not added up.": (
            together is None and figures["start"].notna().any()
        ),
    }
    return [note for note, applies in notes.items() if applies]
