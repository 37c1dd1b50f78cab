"""What a job asks for in each of its partitions."""

import math
from dataclasses import dataclass

# A job that asks for no number of nodes takes whole ones and shares one for the rest, or takes free cores anywhere.
PACKED = "packed"
SCATTERED = "scattered"
STAGE_AFTER = {"requeue": "requeued", "cancel": "cancelled", "suspend": "suspended"}


@dataclass(eq=False)
class Job:
    number: int
    submit: float
    ready: float
    """When it may next join the queue."""
    work: float
    limit: float
    """Both are seconds on a node of speed 1."""
    given_limit: float
    """Its time limit as it was written, which orders and caps go by."""
    user: str | None
    account: str | None
    qos: str | None
    array: tuple | None
    """Its name and limit."""
    after: list
    """The numbers of the jobs that it still waits for."""
    stage: str = "unsubmitted"
    eligible: float = 0
    turn: int = 0
    """Its place among all the arrivals in the queue."""


@dataclass(eq=False)
class Request:
    """One job in one of its partitions."""

    job: Job
    position: int
    """Among the partitions that the job names."""
    queue: str | None
    partition: object
    partition_nodes: frozenset
    usable: frozenset
    """The partition's nodes that have the features and the kinds of resources that it asks for."""
    reservation: object
    cores: int
    memory: int
    """For each core."""
    resources: dict
    """Of nodes, in all."""
    counted: dict
    """What caps, licences and bills count."""
    nodes: int | str
    task_cores: int
    size: tuple
    """The cores and nodes that the size factor counts."""
    even: bool
    whole_nodes: bool
    gpu_model: str | None

    @property
    def line(self):
        """Without partitions, the queues that may use the same nodes wait in one line."""
        return self.partition.name if self.partition else self.partition_nodes, getattr(self.reservation, "name", None)


def read_job(jobs, number, site):
    speed = site.unknown_cpu_speed if math.isnan(jobs.speed[number]) else jobs.speed[number]
    run = jobs.run_s[number]
    limit = max(jobs.limit_s[number] if jobs.limit_s[number] > 0 else site.scheduler.default_time_limit_s or 0, run)
    submit = jobs.submit_s[number]
    array = _label(jobs.array, number)
    return Job(
        number=number,
        submit=submit,
        ready=jobs.begin_s[number] if jobs.begin_s[number] > submit else submit,
        work=run * speed,
        limit=limit * speed,
        given_limit=limit,
        user=_label(jobs.user, number),
        account=_label(jobs.group, number),
        qos=_label(jobs.qos, number) or next((qos.name for qos in site.qos if qos.default), None),
        array=(array, jobs.array_limit[number]) if array and jobs.array_limit[number] else None,
        after=[other for dependent, other in jobs.depends_on.tolist() if dependent == number],
    )


def read_requests(jobs, job, site, machine):
    """Return the job's request in each partition that it names and the site has."""
    queue = _label(jobs.queue, job.number)
    if not site.partitions:
        return [_request(jobs, job, site, machine, 0, queue, None)]
    partitions = {partition.name: partition for partition in site.partitions}
    default = next((partition for partition in site.partitions if partition.default), site.partitions[0])
    names = [name for name in (queue or default.name).split(",") if name in partitions]
    return [_request(jobs, job, site, machine, place, name, partitions[name]) for place, name in enumerate(names)]


def _request(jobs, job, site, machine, position, queue, partition):
    number = job.number
    cores = int(jobs.cores[number])
    asked = {"gpus": int(jobs.gpus[number])} | {name: int(each[number]) for name, each in jobs.resources.items()}
    # What the site states on no node holds no job back.
    resources = {name: amount for name, amount in asked.items() if amount and name in machine.stated}
    counts_memory = "memory" in machine.stated or any(cap.memory_gib for cap in site.caps)
    counts_memory |= any("memory_gib" in each.billing for each in site.partitions)
    memory = int(jobs.memory_bytes[number] // cores) if counts_memory and jobs.memory_bytes[number] > 0 else 0
    features = _label(jobs.features, number) if any(each.features for each in site.nodes) else None
    gpu_model = _label(jobs.gpu_model, number)

    listed = machine.named(partition.nodes if partition else None)
    in_partition = frozenset(node for node in listed if node.type.queues is None or queue in node.type.queues)
    usable = frozenset(node for node in in_partition if _suits(node.type, resources, gpu_model, features))
    if any(asked.get(name, 0) > stock for name, stock in site.licences.items()):
        usable = frozenset()
    task = int(jobs.task_cores[number])
    if not (machine.by_node and task and cores % task == 0) or (jobs.even[number] and jobs.nodes[number]):
        task = 0
    tasks = cores // (task or 1)
    fewest = min((_nodes_needed(node, cores, task or 1, memory, resources) for node in usable), default=math.inf)
    if jobs.nodes[number] and (machine.by_node or not any(node.type.placement == "pooled" for node in usable)):
        nodes = min(int(jobs.nodes[number]), tasks)
    elif resources:
        nodes = fewest
    elif machine.by_node:
        nodes = 1 if (tasks if task else fewest) == 1 else SCATTERED
    else:
        nodes = PACKED
    has_count = nodes not in (PACKED, SCATTERED)
    counted = asked | {"jobs": 1, "cores": cores, "memory": memory * cores, "nodes": nodes if has_count else fewest}
    return Request(
        job=job,
        position=position,
        queue=queue,
        partition=partition,
        partition_nodes=in_partition,
        usable=frozenset() if has_count and nodes > tasks else usable,
        reservation=next(
            (each for each in machine.reservations if each.name == _label(jobs.reservation, number)), None
        ),
        cores=cores,
        memory=memory,
        resources=resources,
        counted=counted,
        nodes=nodes,
        task_cores=task or 1,
        size=(int(jobs.asked_cores[number]) or cores, int(jobs.asked_nodes[number]) or counted["nodes"]),
        even=bool(jobs.even[number]) and has_count,
        whole_nodes=bool(jobs.whole_nodes[number] or (partition and partition.whole_nodes)),
        gpu_model=gpu_model,
    )


def _suits(node_type, resources, gpu_model, features):
    if "gpus" in resources and gpu_model and node_type.gpu_model not in (None, gpu_model):
        return False
    if features and not any(set(each.split("&")) <= set(node_type.features) for each in features.split("|")):
        return False
    return all(node_type.amounts.get(name) for name in resources)


def _nodes_needed(node, cores, task, memory, resources):
    each = min(node.has["cores"], node.has["memory"] // max(memory, 1)) // task * task
    if not each:
        return math.inf
    return max(math.ceil(cores / each), *(math.ceil(n / node.has[name]) for name, n in resources.items()), 1)


def _label(labels, number):
    return labels[number] if labels.codes[number] >= 0 else None
