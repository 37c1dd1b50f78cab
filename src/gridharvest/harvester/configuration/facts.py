"""What the configuration says about sites, hosts and workloads."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Self

import duckdb
from pydantic import AfterValidator, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from gridharvest.adapters.contract import Host, SiteFacts
from gridharvest.adapters.fetching.settings import Instant, Settings
from gridharvest.adapters.host_lists import expand_hosts
from gridharvest.common.yaml_files.reading import FilePath
from gridharvest.common.zones import Zone
from gridharvest.harvester.user_files.inventories import read_inventory


def _regular_expression(pattern: str) -> str:
    try:
        with duckdb.connect() as connection:
            connection.execute("SELECT regexp_matches('', ?)", [pattern]).fetchall()
    except duckdb.Error as error:
        raise ValueError(f"not a regular expression ({error}); write .* for any text") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_regular_expression)]


class Capacity(Settings):
    cores: PositiveInt | None = None
    nodes: PositiveInt | None = None
    valid_from: Instant | None = None
    valid_to: Instant | None = None


class SiteSettings(Settings):
    timezone: Zone | None = None
    cores: PositiveInt | None = None
    nodes: PositiveInt | None = None
    capacity: tuple[Capacity, ...] = ()
    """Later sizes, each from its `valid_from`."""
    staff_groups: tuple[str, ...] = ()
    interactive_queues: tuple[str, ...] = ()

    def facts(self, site: str) -> Iterator[SiteFacts]:
        """Yield the facts of the site called `site`, once for each size that it has had."""
        sizes = list(self.capacity)
        if self.cores or self.nodes or not sizes:
            sizes.insert(0, Capacity(cores=self.cores, nodes=self.nodes))
        for size in sizes:
            yield SiteFacts(
                site,
                self.timezone,
                **size.model_dump(),
                staff_groups=self.staff_groups,
                interactive_queues=self.interactive_queues,
            )


class HostRule(Settings):
    """A range of like hosts, or an inventory file."""

    hosts: str | None = None
    """Such as wn[001-120]."""
    file: FilePath | None = None
    site: str | None = None
    cpu_model: str | None = None
    cores: PositiveInt | None = None
    memory_gb: PositiveFloat | None = None
    hs23: PositiveFloat | None = None
    """Per core."""
    gpus: NonNegativeInt | None = None
    gpu_model: str | None = None
    features: tuple[str, ...] | None = None
    valid_from: Instant | None = None
    valid_to: Instant | None = None

    @model_validator(mode="after")
    def _names_hosts(self) -> Self:
        if (self.hosts is None) == (self.file is None):
            raise ValueError("give either hosts, such as wn[001-120], or file")
        if self.hosts is not None:
            expand_hosts(self.hosts)
        return self

    def inventory(self) -> list[Host]:
        """Return the rule's hosts. The values that the rule gives overrule those of its file."""
        given = self.model_dump(exclude={"hosts", "file", "memory_gb"}, exclude_none=True)
        if self.memory_gb:
            given["memory_bytes"] = round(self.memory_gb * 2**30)
        hosts = read_inventory(self.file) if self.file else map(Host, expand_hosts(str(self.hosts)))
        return [replace(host, **given) for host in hosts]


class WorkloadRule(Settings):
    """Jobs whose fields all match, each as a whole, get the label `name`. The first rule that fits wins."""

    name: str
    r"""May use the groups of `job_name`, as \1."""
    job_name: Pattern | None = None
    workload: Pattern | None = None
    user_name: Pattern | None = None
    group_name: Pattern | None = None
    queue: Pattern | None = None
    site: Pattern | None = None

    @model_validator(mode="after")
    def _matches_something(self) -> Self:
        if self.model_fields_set == {"name"}:
            raise ValueError("say which jobs get this name, such as job_name: 'fold.*'")
        return self
