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
    """The size of a site during some time."""

    cores: PositiveInt | None = None
    """The cores of the whole site."""
    nodes: PositiveInt | None = None
    """The number of its nodes."""
    valid_from: Instant | None = None
    """When the site got this size."""
    valid_to: Instant | None = None
    """When it ceased to have it. Without it, the size holds until the next."""


class SiteSettings(Settings):
    """What is known of a site. It overrules what a log's header says."""

    timezone: Zone | None = None
    """The zone of the site's days and months, and of times that state none."""
    cores: PositiveInt | None = None
    """The cores of the whole site."""
    nodes: PositiveInt | None = None
    """The number of its nodes."""
    capacity: tuple[Capacity, ...] = ()
    """Later sizes, each from its `valid_from`."""
    staff_groups: tuple[str, ...] = ()
    """The groups that `--not-staff` leaves out."""
    interactive_queues: tuple[str, ...] = ()
    """The queues whose jobs count as interactive."""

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
    """The hosts' names, such as `wn[001-120]`."""
    file: FilePath | None = None
    """An inventory file, in place of `hosts`. The other keys overrule its values."""
    site: str | None = None
    """The site of the hosts. Without it, they match at any site."""
    cpu_model: str | None = None
    """The model of their CPUs, in any usual spelling."""
    cores: PositiveInt | None = None
    """The cores of one host."""
    memory_gb: PositiveFloat | None = None
    """The memory of one host, in GiB."""
    hs23: PositiveFloat | None = None
    """The HEPScore23 of one core."""
    gpus: NonNegativeInt | None = None
    """The GPUs of one host."""
    gpu_model: str | None = None
    """The model of those GPUs."""
    features: tuple[str, ...] | None = None
    """What jobs may ask of such a host."""
    valid_from: Instant | None = None
    """When the hosts got this hardware."""
    valid_to: Instant | None = None
    """When they ceased to have it."""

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
    r"""The workload's name. It may use the groups of `job_name`, as `\1`."""
    job_name: Pattern | None = None
    """A regular expression for the job's name."""
    workload: Pattern | None = None
    """One for the workload that the job would otherwise get."""
    user_name: Pattern | None = None
    """One for its user."""
    group_name: Pattern | None = None
    """One for its account, project or VO."""
    queue: Pattern | None = None
    """One for its queue."""
    site: Pattern | None = None
    """One for its site."""

    @model_validator(mode="after")
    def _matches_something(self) -> Self:
        if self.model_fields_set == {"name"}:
            raise ValueError("say which jobs get this name, such as job_name: 'fold.*'")
        return self
