"""One made-up centre, as slurm.conf and as Slurm's tools print it."""

import gridharvest

SECRET = "hunter2"
CONF = f"""\
# A made-up centre.
ClusterName=north
AccountingStoragePass={SECRET}
AuthInfo=socket=/run/{SECRET},cred_expire=30
AccountingStorageEnforce=limits,qos
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=bf_interval=10,bf_window=2880,bf_continue
PriorityType=priority/multifactor
PriorityWeightAge=1000
PriorityWeightFairshare=5000  # in another letter case
PriorityDecayHalfLife=14-0
PreemptType=preempt/qos
PreemptMode=REQUEUE
TopologyPlugin=topology/tree
Licenses=matlab:10,fluent
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 RealMemory=32768
NodeName=c[1-2] Feature=ib
NodeName=g1 Gres=gpu:a100:2 \\
    Weight=10
NodeName=later State=FUTURE
NodeSet=fast Feature=ib
PartitionName=DEFAULT MaxTime=1-0 PreemptMode=REQUEUE
PartitionName=cpu Nodes=fast Default=YES TRESBillingWeights="CPU=1.0,Mem=0.25G"
PartitionName=gpu Nodes=g1 PriorityTier=2 QOS=part GraceTime=30 TRESBillingWeights="GRES/gpu=30"
"""
CONFIG = f"""\
Configuration data as of 2026-03-01T12:00:00
AccountingStorageEnforce = associations,limits,qos
AuthInfo                = socket=/run/{SECRET},cred_expire=30
ClusterName             = north
JobCompLoc              = https://elastic:{SECRET}@logs.example.org
Licenses                = matlab:10,fluent:1
OverTimeLimit           = 0 min
PreemptExemptTime       = 00:00:00
PreemptMode             = REQUEUE
PreemptType             = preempt/qos
PriorityDecayHalfLife   = 14-00:00:00
PriorityFlags           =
PriorityType            = priority/multifactor
PriorityWeightAge       = 1000
PriorityWeightFairShare = 5000
PriorityWeightTRES      = (null)
SchedulerParameters     = bf_interval=10,bf_window=2880,bf_continue
SchedulerType           = sched/backfill
SelectType              = select/cons_tres
SelectTypeParameters    = CR_CORE_MEMORY
SlurmctldHost[0]        = head(10.0.0.1)
TopologyPlugin          = topology/tree

Slurmctld(primary) at head is UP
"""
NODES = """\
NodeName=c1 Arch=x86_64
   CPUAlloc=2 CPUEfctv=8 CPUTot=8
   AvailableFeatures=ib
   Gres=(null)
   RealMemory=32768 State=MIXED Weight=1
   Reason=had Weight=7 before

NodeName=c2 CPUTot=8 AvailableFeatures=ib Gres=(null) RealMemory=32768 Weight=1
NodeName=g1 CPUTot=8 AvailableFeatures=(null) Gres=gpu:a100:2(S:0-1) RealMemory=32768 Weight=10
"""
PARTITIONS = """\
PartitionName=cpu
   AllowGroups=ALL AllocNodes=ALL Default=YES QoS=N/A GraceTime=0 MaxTime=1-00:00:00 LLN=NO
   Nodes=c[1-2]
   PriorityJobFactor=1 PriorityTier=1 OverSubscribe=NO PreemptMode=REQUEUE State=UP TotalCPUs=16
   TRESBillingWeights=CPU=1.0,Mem=0.25G

PartitionName=gpu
   Default=NO QoS=part GraceTime=30 MaxTime=1-00:00:00
   Nodes=g1
   PriorityJobFactor=1 PriorityTier=2 PreemptMode=REQUEUE TotalCPUs=8
   TRESBillingWeights=GRES/gpu=30
"""
QOS = """\
Name|Priority|Preempt|PreemptMode|UsageFactor|GrpTRES|GrpTRESMins|MaxTRESPU|MaxJobsPU
normal|10|spare|cluster|1.000000|||cpu=12,mem=1.50T|4
spare|0||cancel|0.100000||cpu=6000||
part|0||cluster|1.000000|gres/gpu:a100=1,license/matlab=2|||
"""
ASSOCIATIONS = """\
Cluster|Account|User|Partition|ParentName|Share|GrpTRES|MaxJobs
north|root||||1||
north|physics|||root|3|cpu=10|2
north|physics|alice|||2||2
north|physics|bob|||1||2
north|alice_lab|||root|1||
north|alice_lab|alice|||1||5
north|alice_lab|carol|||parent||
"""
EVENTS = f"""\
Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User
north||2026-01-01T00:00:00|Unknown||Cluster Registered TRES|
north|c2|2026-03-01T13:00:00|2026-03-01T14:00:00|DRAIN|fan | {SECRET}|root(0)
north|c1|2026-03-01T15:00:00|Unknown|IDLE+POWERED_DOWN|saving power|
north|g1|2026-03-02T09:00:00|Unknown|DOWN*|Not responding|slurm(64030)
"""
RESERVATIONS = """\
ReservationName=course StartTime=2026-03-03T09:00:00 EndTime=2026-03-03T12:00:00 Duration=03:00:00
   Nodes=c[1-2] NodeCnt=2 Flags=SPEC_NODES,WEEKLY
   Users=alice Licenses=(null) State=INACTIVE
"""
OUTPUTS = {
    "config": CONFIG,
    "nodes": NODES,
    "partitions": PARTITIONS,
    "qos": QOS,
    "associations": ASSOCIATIONS,
    "events": EVENTS,
    "reservations": RESERVATIONS,
}


def load_rules(store, *texts, site="north", **options):
    """Import each text from a file of its own, whose name says nothing."""
    files = [store.folder / f"{number}.txt" for number in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    return gridharvest.import_rules(files, store.path, site=site, **options)


def values(store, query):
    return [tuple(row.values()) for row in store.rows(query)]
