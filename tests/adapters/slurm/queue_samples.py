"""Synthetic queues, laid out as Slurm prints them."""

from tests.adapters.slurm.rule_samples import SECRET

_FIELDS = {
    "name": "fold_7",
    "user": "ann",
    "account": "physics",
    "priority": 100,
    "state": "PENDING",
    "reason": "None",
    "dependency": "(null)",
    "run": "00:00:00",
    "limit": "1-02:00:00",
    "submit": "2026-03-02T10:00:00",
    "start": "Unknown",
    "suspend": "None",
    "partition": "main",
    "hosts": "",
    "sizes": "NumNodes=1 NumCPUs=4 NumTasks=1",
    "tres": "cpu=4,mem=2G,node=1,billing=6",
    "more": "",
}
_JOB = """\
JobId={id} {array}JobName={name}
   UserId={user}(1001) GroupId=staff(100) MCS_label=N/A
   Priority={priority} Nice=0 Account={account} QOS=normal
   JobState={state} Reason={reason} Dependency={dependency}
   RunTime={run} TimeLimit={limit} TimeMin=N/A
   SubmitTime={submit} EligibleTime={submit}
   StartTime={start} EndTime=Unknown Deadline=N/A
   SuspendTime={suspend} SecsPreSuspend=0
   Partition={partition} AllocNode:Sid=login:1
   NodeList={hosts}
   {sizes} CPUs/Task=1 ReqB:S:C:T=0:0:*:*
   TRES={tres}
   OverSubscribe=OK Contiguous=0 Licenses=(null) Network=(null)
   Command=run.sh --key={secret}
   {more}
"""


def shown_job(id, tasks=None, **fields):
    """What `scontrol show job` prints of one job, or of these `tasks` of an array."""
    array = f"ArrayJobId={id} ArrayTaskId={tasks} " if tasks else ""
    if tasks and "%" in tasks:
        array += f"ArrayTaskThrottle={tasks.partition('%')[2]} "
    return _JOB.format(id=id, array=array, secret=SECRET, **_FIELDS | fields)
