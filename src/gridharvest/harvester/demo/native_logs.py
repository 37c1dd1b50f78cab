"""Write synthetic jobs as each back end would have logged them."""

import json
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from gridharvest.harvester.demo.facilities import WORKLOADS, Facility

PANDA_TASKS = {workload.name: 9001 + place for place, workload in enumerate(WORKLOADS)}


def _clock(seconds: "pd.Series[int]", separator: str = " ") -> "pd.Series[str]":
    return pd.to_datetime(seconds, unit="s").dt.strftime(f"%Y-%m-%d{separator}%H:%M:%S")


def _duration(seconds: "pd.Series[int]") -> "pd.Series[str]":
    return seconds.map(lambda total: f"{total // 3600:02}:{total // 60 % 60:02}:{total % 60:02}")


def _either(jobs: pd.DataFrame, good: object, failed: object) -> "pd.Series[str]":
    """Return `good` or `failed` as text, for each job by its outcome."""
    return jobs["failed"].map({False: str(good), True: str(failed)})


def _job_names(jobs: pd.DataFrame) -> "pd.Series[str]":
    return jobs["name"] + "_" + jobs["id"].astype(str)


def _dirac(facility: Facility, jobs: pd.DataFrame, folder: Path) -> list[Path]:
    attributes = {
        "Site": facility.site,
        "Status": _either(jobs, "Done", "Failed"),
        "MinorStatus": _either(jobs, "Execution Complete", "Application Finished With Errors"),
        "Owner": jobs["user"],
        "OwnerGroup": jobs["group"],
        "JobGroup": jobs["name"],
        "SubmissionTime": _clock(jobs["submitted"]),
        "StartExecTime": _clock(jobs["started"]),
        "EndExecTime": _clock(jobs["ended"]),
        "HostName": jobs["host"],
        "ModelName": jobs["cpu_model"].str.replace(" ", ""),
        "CPUNormalizationFactor": jobs["db12"],
        "TotalCPUTime(s)": jobs["cpu_s"],
        "WallClockTime(s)": jobs["wall_s"] * jobs["cores"],
    }
    path = folder / f"{facility.site}.dirac.json"
    path.write_text(json.dumps(pd.DataFrame(attributes).astype(str).set_axis(jobs["id"]).to_dict("index")))
    return [path]


def _panda(facility: Facility, jobs: pd.DataFrame, folder: Path) -> list[Path]:
    columns = {
        "pandaid": jobs["id"],
        "jeditaskid": jobs["name"].map(PANDA_TASKS),
        "computingsite": facility.site,
        "jobstatus": _either(jobs, "finished", "failed"),
        "produsername": jobs["user"],
        "workinggroup": jobs["group"],
        "jobname": _job_names(jobs),
        "creationtime": _clock(jobs["submitted"]),
        "starttime": _clock(jobs["started"]),
        "endtime": _clock(jobs["ended"]),
        "actualcorecount": jobs["cores"],
        "cpuconsumptiontime": jobs["cpu_s"],
        "cpuconsumptionunit": "s+" + jobs["cpu_model"] + " 512 KB+AVX2",
        "modificationhost": "slot1@" + jobs["host"],
        "maxrss": jobs["rss_bytes"] // 1024,
    }
    path = folder / f"{facility.site}.panda.csv"
    pd.DataFrame(columns).to_csv(path, index=False)
    return [path]


def _sacct(facility: Facility, jobs: pd.DataFrame, folder: Path) -> list[Path]:
    allocations = pd.DataFrame(
        {
            "JobID": jobs["id"].astype(str),
            "JobName": _job_names(jobs),
            "User": jobs["user"],
            "Account": jobs["group"],
            "Partition": "main",
            "State": _either(jobs, "COMPLETED", "FAILED"),
            "ExitCode": _either(jobs, "0:0", "1:0"),
            "Submit": _clock(jobs["submitted"], "T"),
            "Start": _clock(jobs["started"], "T"),
            "End": _clock(jobs["ended"], "T"),
            "Elapsed": _duration(jobs["wall_s"]),
            "Timelimit": _duration(jobs["limit_s"]),
            "NCPUS": jobs["cores"],
            "NodeList": jobs["host"],
            "ReqMem": (4 * jobs["cores"]).astype(str) + "G",
            "TotalCPU": _duration(jobs["cpu_s"]),
        }
    )
    steps = allocations.drop(columns=["User", "Partition", "Timelimit", "ReqMem"]).assign(
        JobID=allocations["JobID"] + ".batch", JobName="batch", MaxRSS=(jobs["rss_bytes"] // 1024).astype(str) + "K"
    )
    path = folder / f"{facility.site}.sacct"
    pd.concat([allocations, steps]).sort_index(kind="stable").to_csv(path, sep="|", index=False)
    return [path]


def _pbs(facility: Facility, jobs: pd.DataFrame, folder: Path) -> list[Path]:
    attributes = {
        "user": jobs["user"],
        "group": jobs["group"],
        "jobname": _job_names(jobs),
        "queue": "main",
        "ctime": jobs["submitted"],
        "qtime": jobs["submitted"],
        "start": jobs["started"],
        "end": jobs["ended"],
        "exec_host": jobs["host"] + "/0*" + jobs["cores"].astype(str),
        "Resource_List.walltime": _duration(jobs["limit_s"]),
        "Exit_status": _either(jobs, 0, 1),
        "resources_used.cput": _duration(jobs["cpu_s"]),
        "resources_used.mem": (jobs["rss_bytes"] // 1024).astype(str) + "kb",
        "resources_used.walltime": _duration(jobs["wall_s"]),
    }
    stamps = pd.to_datetime(jobs["ended"], unit="s").dt.strftime("%m/%d/%Y %H:%M:%S")
    lines = (
        f"{stamp};E;{number}.server;" + " ".join(f"{key}={value}" for key, value in record.items()) + "\n"
        for stamp, number, record in zip(stamps, jobs["id"], pd.DataFrame(attributes).to_dict("records"), strict=True)
    )
    path = folder / f"{facility.site}.pbs"
    path.write_text("".join(lines))
    return [path]


def _cloud(facility: Facility, jobs: pd.DataFrame, folder: Path) -> list[Path]:
    """Write Nova's list of virtual machines, and their owners' own table of the jobs inside them."""
    born, deleted = _clock(pd.Series([jobs["submitted"].min() - 60, jobs["ended"].max() + 60]), "T")
    servers = [
        {
            "id": f"instance-{host}",
            "name": host,
            "status": "DELETED",
            "tenant_id": "physics",
            "user_id": "factory",
            "created": f"{born}Z",
            "updated": f"{deleted}Z",
            "flavor": {"vcpus": nodes.cores, "ram": 4096 * nodes.cores, "original_name": "worker"},
            "OS-SRV-USG:launched_at": born,
            "OS-SRV-USG:terminated_at": deleted,
        }
        for nodes in facility.nodes
        for host in nodes.hosts
    ]
    listing = folder / f"{facility.site}.nova.json"
    listing.write_text(json.dumps({"servers": servers}, indent=1))
    names = {"id": "job_id", "name": "workload", "user": "user_name", "group": "group_name"}
    names |= {"rss_bytes": "max_rss_bytes", **{name: name for name in ("cores", "cpu_s", "host", "cpu_model", "db12")}}
    times = {f"{name}_at": _clock(jobs[name]) for name in ("submitted", "started", "ended")}
    path = folder / f"{facility.site}.csv"
    table = jobs[list(names)].rename(columns=names).assign(state=_either(jobs, "completed", "failed"), **times)
    table.to_csv(path, index=False)
    return [listing, path]


WRITERS: dict[str, Callable[[Facility, pd.DataFrame, Path], list[Path]]] = {
    "dirac": _dirac,
    "panda": _panda,
    "slurm": _sacct,
    "pbs": _pbs,
    "openstack": _cloud,
}
