"""Write the synthetic GPU centre as `sacct`, `scontrol` and `sacctmgr` would print it."""

from pathlib import Path
from typing import Any

import pandas as pd

from gridharvest.harvester.demo import gpu_centre
from gridharvest.harvester.demo.gpu_centre import GPU_MODEL, PARTITIONS, SHARES, SITE, USERS, Partition

_GIB_PER_CORE = 2


def write_centre(jobs: pd.DataFrame, folder: Path) -> None:
    """Write `jobs.txt`, and the folder `rules`."""
    (folder / "rules").mkdir(parents=True, exist_ok=True)
    _sacct(jobs).to_csv(folder / "jobs.txt", sep="|", index=False)
    listings = {
        "config": _configuration(pd.Timestamp(jobs["ended"].max(), unit="s")),
        "nodes": "".join(_node(host, partition) for partition in PARTITIONS for host in partition.hosts),
        "partitions": "".join(map(_partition, PARTITIONS)),
        "reservations": "No reservations in the system\n",
        "qos": _qos(),
        "accounts": _associations(),
        "events": "Cluster|NodeName|TimeStart|TimeEnd|State\n",
    }
    for name, text in listings.items():
        (folder / "rules" / f"{name}.txt").write_text(text)


def _sacct(jobs: pd.DataFrame) -> pd.DataFrame:
    memory = (_GIB_PER_CORE * jobs["cores"]).astype(str) + "G"
    gpus = jobs["gpus"].map(lambda count: f"gres/gpu:{GPU_MODEL}={count},gres/gpu={count}," if count else "")
    resources = "cpu=" + jobs["cores"].astype(str) + "," + gpus + "mem=" + memory + ",node=1"
    columns = {
        "JobID": jobs["id"],
        "JobName": jobs["name"],
        "State": (jobs["wall_s"] < jobs["limit_s"]).map({True: "COMPLETED", False: "TIMEOUT"}),
        "ExitCode": "0:0",
        "User": jobs["user"],
        "Account": jobs["account"],
        "Partition": jobs["partition"],
        "QOS": "normal",
        "Cluster": SITE,
        "Submit": jobs["submitted"],
        "Eligible": jobs["submitted"],
        "Start": jobs["started"],
        "End": jobs["ended"],
        "ElapsedRaw": jobs["wall_s"],
        "TimelimitRaw": jobs["limit_s"] // 60,
        "AllocCPUS": jobs["cores"],
        "NNodes": 1,
        "NodeList": jobs["host"],
        "ReqMem": memory,
        "ReqTRES": resources,
        "AllocTRES": resources,
    }
    allocations = pd.DataFrame(columns)
    steps = allocations[["State", "ExitCode", "Start", "End", "ElapsedRaw"]].assign(**_batch_steps(jobs))
    return pd.concat([allocations.astype(str), steps.astype(str)]).sort_index(kind="stable")


def _batch_steps(jobs: pd.DataFrame) -> dict[str, Any]:
    """Return the columns in which each job's batch script tells what it used."""
    cpu_s = (jobs["wall_s"] * jobs["cores"] * jobs["cpu_use"]).astype(int)
    memory_mib = (1024 * _GIB_PER_CORE * jobs["cores"] * jobs["memory_use"]).astype(int)
    busy_percent = (100 * jobs["gpus"] * jobs["gpu_use"]).round().astype(int)
    gpus = busy_percent.map(lambda percent: f"gres/gpuutil={percent}," if percent else "")
    return {
        "JobID": jobs["id"].astype(str) + ".batch",
        "JobName": "batch",
        "TotalCPU": cpu_s.map(lambda s: f"{s // 86_400}-{s // 3600 % 24:02}:{s // 60 % 60:02}:{s % 60:02}"),
        "TRESUsageInTot": gpus + "mem=" + memory_mib.astype(str) + "M",
    }


def _configuration(now: pd.Timestamp) -> str:
    settings = {
        "AccountingStorageEnforce": "associations,limits,qos",
        "ClusterName": SITE,
        "GresTypes": "gpu",
        "PreemptMode": "OFF",
        "PreemptType": "preempt/none",
        "PriorityDecayHalfLife": f"{gpu_centre.HALF_LIFE_DAYS}-00:00:00",
        "PriorityCalcPeriod": "00:05:00",
        "PriorityType": "priority/multifactor",
        "PriorityWeightFairShare": 10000,
        # Each backfill rule costs a compilation of the engine, which the demo's first run is spared.
        "SchedulerType": "sched/builtin",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CORE_MEMORY",
    }
    lines = [f"{name:<23} = {value}\n" for name, value in settings.items()]
    return f"Configuration data as of {now:%Y-%m-%dT%H:%M:%S}\n{''.join(lines)}"


def _node(host: str, partition: Partition) -> str:
    gres = f"gpu:{GPU_MODEL}:{partition.gpus}" if partition.gpus else "(null)"
    return f"""\
NodeName={host} Arch=x86_64 CoresPerSocket={partition.cores // 2}
   CPUAlloc=0 CPUEfctv={partition.cores} CPUTot={partition.cores} CPULoad=0.00
   AvailableFeatures=(null)
   ActiveFeatures=(null)
   Gres={gres}
   RealMemory={partition.memory_gib * 1024} AllocMem=0 Sockets=2 Boards=1
   State=IDLE ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A
   Partitions={partition.name}

"""


def _partition(partition: Partition) -> str:
    return f"""\
PartitionName={partition.name}
   AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL
   AllocNodes=ALL Default={"NO" if partition.gpus else "YES"} QoS=N/A
   MaxNodes=UNLIMITED MaxTime=2-00:00:00 MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED
   Nodes={partition.name}[01-{partition.count:02}]
   PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO
   OverTimeLimit=NONE PreemptMode=OFF
   State=UP TotalCPUs={partition.count * partition.cores} TotalNodes={partition.count} SelectTypeParameters=NONE
   TRESBillingWeights=CPU=1.0,GRES/gpu={gpu_centre.GPU_BILLING}

"""


def _qos() -> str:
    return (
        "Name|Priority|Preempt|PreemptMode|Flags|UsageFactor|GrpTRES|GrpJobs|MaxTRESPU|MaxJobsPU|MaxTRESPA|MaxJobsPA\n"
        f"normal|0||cluster||1.000000|||gres/gpu={gpu_centre.GPUS_PER_USER}|||\n"
    )


def _associations() -> str:
    rows = ["root||||1"]
    rows += [f"{account}|||root|{shares}" for account, shares in SHARES.items()]
    rows += [f"{account}|{user}|||1" for user, account in USERS.items()]
    heading = "Cluster|Account|User|Partition|ParentName|Share|GrpJobs|GrpTRES|MaxJobs\n"
    return heading + "".join(f"{SITE}|{row}|||\n" for row in rows)
