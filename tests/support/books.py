"""Synthetic Slurm jobs with energy readings, and a configuration to price them."""

from datetime import timedelta

from gridharvest.harvester.configuration.model import load_configuration
from tests.support.store import utc

MIDNIGHT = utc("2026-03-01 00:00")
_HEADER = (
    "JobID|State|User|Account|Partition|QOS|Submit|Start|End|ElapsedRaw|AllocCPUS|NodeList|AllocTRES|TotalCPU"
    "|ConsumedEnergyRaw\n"
)


def job(job_id, start_h=0, end_h=1, *, cores=8, nodes="c1", kwh=None, **more):
    """One line of sacct. Hours count from MIDNIGHT; `more` may have user, account, queue, qos, tres and cpu."""
    given = {"user": "ann", "account": "physics", "queue": "main", "qos": "normal", "tres": "", "cpu": ""} | more
    start, end = (MIDNIGHT + timedelta(seconds=round(hours * 3600)) for hours in (start_h, end_h))
    cells = (
        *(job_id, "COMPLETED", given["user"], given["account"], given["queue"], given["qos"]),
        *(f"{instant:%Y-%m-%dT%H:%M:%S}" for instant in (start, start, end)),
        *(round((end - start).total_seconds()), cores, nodes, f"cpu={cores},{given['tres']}".rstrip(",")),
        *(given["cpu"], "" if kwh is None else round(kwh * 3.6e6)),
    )
    return "|".join(map(str, cells)) + "\n"


def load(store, *jobs, name="sacct.txt", **options):
    return store.load_text(_HEADER + "".join(jobs), name, **options)


def configure(store, text):
    """Write the configuration beside the store, and apply it."""
    (path := store.folder / "gridharvest.yaml").write_text(text)
    load_configuration(path).publish_to(store.path)
    return path


def column(store, name):
    """The value of a column of `jobs` for each job, in the order of their ids."""
    return [row["value"] for row in store.rows(f"SELECT {name} AS value FROM jobs ORDER BY job_id::INTEGER")]
