"""Five made-up facilities and three made-up workloads. Every figure here is synthetic."""

from dataclasses import dataclass

# Speed per core on real work, and the DB12 score that a pilot would measure. DB12 flatters the EPYC 7551.
TRUE_SPEEDS = {
    "Intel Xeon E5-2630 v3": 0.70,
    "AMD EPYC 7551": 0.85,
    "Intel Xeon Gold 6130": 1.00,
    "AMD EPYC 7452": 1.30,
    "AMD EPYC 9354": 1.80,
}
DB12 = dict(zip(TRUE_SPEEDS, (14.5, 22.0, 20.0, 25.0, 35.0), strict=True))

# One node runs a quarter slower than its like.
SLOW_HOST = "north-a03"
SLOW_HOST_SPEED = 0.75


@dataclass(frozen=True)
class Workload:
    """A kind of job. `wall_s` is its median run time on a CPU of speed 1."""

    name: str
    user: str
    group: str
    cores: int
    wall_s: float
    cpu_efficiency: float
    memory_bytes: float


WORKLOADS = (
    Workload("mc-minbias", "prod1", "physics", 1, 5400, 0.97, 1.4e9),
    Workload("mc-ttbar", "prod2", "physics", 1, 14400, 0.95, 2.6e9),
    Workload("protein-folding", "bio1", "biology", 8, 9000, 0.85, 11e9),
)


@dataclass(frozen=True)
class Nodes:
    prefix: str
    count: int
    cores: int
    cpu_model: str

    @property
    def hosts(self) -> list[str]:
        return [f"{self.prefix}{number:02}" for number in range(1, self.count + 1)]


@dataclass(frozen=True)
class Facility:
    """A site, and the back end whose `log` it writes.

    `mix` is each workload's share of the jobs. It differs so much that plain means rank the CPUs wrongly.
    """

    site: str
    log: str
    nodes: tuple[Nodes, ...]
    mix: tuple[float, float, float]
    load: float


_OLD_XEON, _OLD_EPYC, _XEON, _EPYC, _NEW_EPYC = TRUE_SPEEDS
FACILITIES = (
    Facility(
        "synthetic-grid-north",
        "dirac",
        (Nodes("north-a", 8, 8, _OLD_XEON), Nodes("north-b", 4, 8, _XEON), Nodes("north-c", 4, 8, _OLD_EPYC)),
        (0.9, 0.08, 0.02),
        0.7,
    ),
    Facility(
        "synthetic-grid-south",
        "panda",
        (Nodes("south-a", 6, 8, _OLD_EPYC), Nodes("south-b", 6, 8, _EPYC)),
        (0.3, 0.68, 0.02),
        0.7,
    ),
    Facility("synthetic-supercomputer", "pbs", (Nodes("super-", 6, 32, _NEW_EPYC),), (0.05, 0.45, 0.5), 0.7),
    Facility("synthetic-cloud", "openstack", (Nodes("cloud-", 6, 8, _EPYC),), (0.6, 0.35, 0.05), 0.5),
    Facility(
        "synthetic-batch",
        "slurm",
        (Nodes("batch-a", 6, 16, _XEON), Nodes("batch-b", 4, 16, _NEW_EPYC)),
        (0.35, 0.4, 0.25),
        0.75,
    ),
)
