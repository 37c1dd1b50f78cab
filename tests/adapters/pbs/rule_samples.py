"""One made-up centre, in the layouts of OpenPBS's qmgr and pbsnodes, and another in those of Torque's."""

import json

SECRET = "hunter2"
PRINTED = f"""\
#
# Create resources and set their properties.
#
create resource Qlist
set resource Qlist type = string_array
create queue workq
set queue workq queue_type = Execution
set queue workq resources_max.walltime = 48:00:00
set queue workq default_chunk.Qlist = cpu
set queue workq max_run = [u:PBS_GENERIC=2]
set queue workq max_run += [u:ada=3]
set queue workq max_queued = [u:ada=100]
set queue workq started = True
create queue gpu
set queue gpu queue_type = Execution
set queue gpu max_run_res.ngpus = [g:PBS_GENERIC=1]
create queue urgent
set queue urgent queue_type = Execution
set queue urgent Priority = 200
set queue urgent max_running = 1
create queue entry
set queue entry queue_type = Route
set queue entry route_destinations = workq
set queue entry route_destinations += gpu
set server scheduling = True
set server managers = {SECRET}@head
set server default_queue = workq
set server default_chunk.ncpus = 1
set server max_run_res.mem = [o:PBS_ALL=40gb]
set server resv_enable = True
"""
LISTED = f"""\
Server head
    server_state = Active
    scheduling = True
    managers = {SECRET}@head
    default_queue = workq
    default_chunk.ncpus = 1
    max_run_res.mem = [o:PBS_ALL=40gb]
    resources_assigned.ncpus = 12
    resv_enable = True

Queue workq
    queue_type = Execution
    state_count = Transit:0 Queued:3 Held:0 Waiting:0 Running:2 Exiting:0 Begun:0
    resources_max.walltime = 48:00:00
    default_chunk.Qlist = cpu
    max_run = [u:PBS_GENERIC=2],
\t[u:ada=3]
    max_queued = [u:ada=100]

Queue gpu
    queue_type = Execution
    max_run_res.ngpus = [g:PBS_GENERIC=1]

Queue: urgent
    queue_type = Execution
    Priority = 200
    max_running = 1

Queue R1207
    queue_type = Execution
    resources_available.ncpus = 4
"""
SCHED = """\
Sched default
    sched_host = head
    preempt_queue_prio = 150
    preempt_prio = express_queue, normal_jobs
    preempt_order = SCR
    do_not_span_psets = False
"""
_VNODES = {
    "c1": ({"state": "free"}, {"host": "c1", "ncpus": 8, "mem": "33554432kb", "Qlist": "cpu,long", "ib": True}),
    "c2": ({"state": "offline", "Priority": 5}, {"host": "c2", "ncpus": 8, "mem": "32gb", "Qlist": "cpu"}),
    "c3": ({"state": "free"}, {"host": "c3", "ncpus": 8, "mem": "32gb", "Qlist": "long"}),
    "g1": ({"state": "free"}, {"host": "g1", "ncpus": 0, "mem": "0kb"}),
    **{
        f"g1[{socket}]": (
            {"state": "job-busy", "queue": "gpu", "sharing": "force_exclhost"},
            {"host": "g1", "ncpus": 4, "mem": "16gb", "ngpus": 1, "gpu_type": "a100"},
        )
        for socket in (0, 1)
    },
}
NODES = "\n".join(
    "".join(
        [
            f"{name}\n     Mom = {name}.example.org\n     comment = {SECRET}\n",
            *(f"     {key} = {value}\n" for key, value in own.items()),
            *(f"     resources_available.{key} = {value}\n" for key, value in resources.items()),
        ]
    )
    for name, (own, resources) in _VNODES.items()
)
NODES_AS_JSON = json.dumps(
    {
        "timestamp": 1750000000,
        "pbs_version": "23.06.06",
        "pbs_server": "head",
        "nodes": {name: own | {"resources_available": resources} for name, (own, resources) in _VNODES.items()},
    },
    indent=4,
)
SCHED_CONFIG = f"""\
# The scheduler's policy.
round_robin: False\tall
by_queue: True\t\tprime
by_queue: False\t\tnon_prime
strict_ordering: true\tALL
node_sort_key: "sort_priority HIGH"\tALL
resources: "ncpus, mem, arch, host, vnode, ngpus, scratch"
server_dyn_res: "matlab !/opt/count --key {SECRET}"
fair_share: true\tALL
fairshare_usage_res: "ncpus*walltime"
fairshare_entity: euser
fairshare_decay_time: 24:00:00
fairshare_decay_factor: 0.25
preemptive_sched: true\tALL
"""
RESOURCE_GROUP = """\
# name, number, parent, shares
physics 50 root 30
ada     51 physics 2
bob     52 physics 1
cat     53 root 10
"""
TORQUE_SERVER = """\
create queue batch
set queue batch queue_type = Execution
set queue batch max_user_run = 4
set queue batch resources_default.neednodes = 1:ppn=1
create queue big
set queue big queue_type = Execution
set queue big resources_default.neednodes = bigmem
set server default_queue = batch
set server node_check_rate = 150
"""
TORQUE_NODES = """\
n1
     state = job-exclusive
     np = 16
     properties = ib,bigmem
     ntype = cluster
     status = rectime=1750000000,jobs=41.srv,ncpus=32,physmem=134217728kb,uname=Linux n1 3.10.0 #1 SMP x86_64
     gpus = 2

n2
     state = down
     np = 8
     ntype = cluster
"""
