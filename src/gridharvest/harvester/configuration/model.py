"""The configuration file as a whole."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self, Union, get_args

import duckdb
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from gridharvest.adapters.fetching.settings import Settings
from gridharvest.adapters.registry import discover
from gridharvest.adapters.source import Source
from gridharvest.common.errors import HarvesterError
from gridharvest.common.yaml_files.reading import FilePath, load_model
from gridharvest.harvester.configuration.books import Budget, EnergyFactors, PowerFigures, Rate, Row
from gridharvest.harvester.configuration.facts import HostRule, SiteSettings, WorkloadRule
from gridharvest.harvester.configuration.location import BOOK_KEYS, DEFAULT_CONFIGURATION
from gridharvest.harvester.configuration.scheduling import DaemonSettings, check_schedule
from gridharvest.store.derived.books.filling import apply_figures
from gridharvest.store.derived.hardware import configured_hosts, fill_hardware
from gridharvest.store.derived.workloads import label_workloads, workload_rules
from gridharvest.store.dry_run import dry_run
from gridharvest.store.location import DEFAULT_STORE
from gridharvest.store.publication import Draft, publishing
from gridharvest.store.small_tables import Replacement, configured_sites


@cache
def source_types() -> dict[str, type[Source]]:
    """Return the class of each type of source, by the name that the configuration uses."""
    found = {get_args(source.model_fields["type"].annotation)[0]: source for source in discover("sources")}
    return dict(sorted(found.items()))


def _known_type(entry: object) -> object:
    """Return a source's entry with its type in lower case, or raise an error that lists the types."""
    if not isinstance(entry, dict):
        return entry
    name = str(entry.get("type") or "").strip().lower()
    if name not in source_types():
        problem = f"unknown type {entry['type']!r}" if name else "the key type is missing"
        raise ValueError(f"{problem}; the types are {', '.join(source_types())}")
    return entry | {"type": name}


def _scheduled(source: Source) -> Source:
    check_schedule(source.every, source.cron)
    return source


if TYPE_CHECKING:
    AnySource = Source
else:
    AnySource = Annotated[
        Union[*source_types().values()],
        Field(discriminator="type"),
        BeforeValidator(_known_type),
        AfterValidator(_scheduled),
    ]


class Configuration(Settings):
    """The file gridharvest.yaml."""

    store: FilePath = Field(DEFAULT_STORE, validate_default=True)
    """The DuckDB file that holds the jobs."""
    sources: tuple[AnySource, ...] = ()
    """The back ends to harvest."""
    sites: dict[str, SiteSettings] = Field(default_factory=dict)
    """What the records do not say about each site, by its name."""
    hosts: tuple[HostRule, ...] = ()
    """The hardware of hosts, for back ends that report none."""
    workloads: tuple[WorkloadRule, ...] = ()
    """Rules that name workloads, in place of the names that are found."""
    currency: str | None = None
    """The name of the money in `rates` and `budgets`. It is only a label."""
    rates: tuple[Rate, ...] = ()
    """The prices that give each job a cost."""
    budgets: tuple[Budget, ...] = ()
    """What accounts may use."""
    energy: tuple[EnergyFactors, ...] = ()
    """The overhead of the facility, and the carbon in its electricity."""
    power: tuple[PowerFigures, ...] = ()
    """What nodes draw, for jobs that record no energy."""
    daemon: DaemonSettings = DaemonSettings()
    """What `gridharvest daemon` does besides harvesting, and how often."""

    @field_validator("sources", "sites", "hosts", "workloads", "daemon", *BOOK_KEYS, mode="before")
    @classmethod
    def _may_be_left_blank(cls, value: object, info: ValidationInfo) -> object:
        if value is not None:
            return value
        return {} if info.field_name in ("sites", "daemon") else ()

    @field_validator("budgets")
    @classmethod
    def _budgets_differ(cls, budgets: tuple[Budget, ...]) -> tuple[Budget, ...]:
        periods = Counter(
            (row["account"], row["unit"], row["site"], row["valid_from"], row["valid_to"])
            for budget in budgets
            for row in budget.rows("UTC")
        )
        for (account, unit, *_), count in periods.items():
            if count > 1:
                raise ValueError(f"{account} has two budgets of {unit} for the same period; write their sum in one")
        return budgets

    @field_validator("sources")
    @classmethod
    def _names_differ(cls, sources: tuple[Source, ...]) -> tuple[Source, ...]:
        for name, count in Counter(source.name for source in sources).items():
            if count > 1:
                raise ValueError(f"two sources are called {name}; each needs its own name")
        return sources

    @model_validator(mode="after")
    def _sites_are_spelled_alike(self) -> Self:
        """Refuse a site that differs from a described one only in letter case, since it would lack that one's zone."""
        spellings = {name.casefold(): name for name in self.sites}
        for source in self.sources:
            site = source.site or source.name
            if site not in self.sites and (other := spellings.get(site.casefold())):
                raise ValueError(f"the source {source.name} is at {site}, but sites has {other}; write site: {other}")
        return self

    def zone_of(self, site: str | None) -> str | None:
        """Return the time zone that this file gives `site`, if any."""
        return self.sites[site].timezone if site in self.sites else None

    def apply_to(self, draft: Draft) -> None:
        """Bring the draft's sites, hosts, workload rules, rates, budgets and energy figures in line with this file."""
        sites, hosts, rules = self._replacements()
        sites.apply(draft)
        if hosts.apply(draft):
            fill_hardware(draft)
        if rules.apply(draft):
            label_workloads(draft)
        self.apply_books(draft)

    def apply_books(self, draft: Draft) -> None:
        """Bring the draft's rates, budgets and energy figures in line with this file."""
        apply_figures(draft, self._books(*_zones_and_node_sizes(draft.connection)))

    def publish_to(self, store: Path) -> None:
        """Apply this file to `store`. A store that agrees with it already is neither copied nor changed."""
        if not dry_run(store, self._is_applied):
            with publishing(store, keep_spare=True) as draft:
                self.apply_to(draft)

    def books_are_applied(self, connection: duckdb.DuckDBPyConnection) -> bool:
        """Return whether `apply_books` would change nothing. The connection may be read-only."""
        return not any(change.would_change(connection) for change in self._books(*_zones_and_node_sizes(connection)))

    def check_files(self) -> None:
        """Read the files that this one names, and raise `InputError` for a mistake in one."""
        self._replacements()
        self._books({name: site.timezone for name, site in self.sites.items() if site.timezone}, {})

    def _is_applied(self, connection: duckdb.DuckDBPyConnection) -> bool:
        has_changes = any(replacement.would_change(connection) for replacement in self._replacements())
        return not has_changes and self.books_are_applied(connection)

    def _books(self, zones: Mapping[str, str], node_cores: Mapping[str, int]) -> list[Replacement]:
        """Return the changes that store the books. Dates are on the clock of their site, or that all sites share."""
        shared_zone = next(iter(zones.values())) if len(set(zones.values())) == 1 else "UTC"

        def zone(site: str | None) -> str:
            return (self.zone_of(site) or zones.get(site, "UTC")) if site else shared_zone

        money = {"currency": self.currency}
        tables = {
            "rates": _numbered(rate.row(zone(rate.site)) | money for rate in self.rates),
            "budgets": [row | money for budget in self.budgets for row in budget.rows(zone(budget.site))],
            "power_figures": _numbered(row for figures in self.power for row in figures.rows(node_cores)),
            "energy_factors": _numbered(factors.row(zone(factors.site)) for factors in self.energy),
            "carbon_series": [
                point | {"place": place}
                for place, factors in enumerate(self.energy, 1)
                for point in factors.series(zone(factors.site))
            ],
        }
        return [Replacement(table, rows, "true") for table, rows in tables.items()]

    def _replacements(self) -> tuple[Replacement, Replacement, Replacement]:
        return (
            configured_sites([facts for name, site in self.sites.items() for facts in site.facts(name)]),
            configured_hosts(host for rule in self.hosts for host in rule.inventory()),
            workload_rules([rule.model_dump() for rule in self.workloads]),
        )

    def chosen_sources(self, names: Collection[str] = ()) -> list[Source]:
        """Return the named sources, or all, with their sites' time zones filled in."""
        known = [source.name for source in self.sources]
        if unknown := [name for name in names if name not in known]:
            listed = ", ".join(known) or "none"
            raise HarvesterError(f"no source is called {unknown[0]}; the configuration has {listed}")
        return [
            source.model_copy(update={"timezone": source.timezone or self.zone_of(source.read_options.site)})
            for source in self.sources
            if not names or source.name in names
        ]


def _numbered(rows: Iterable[Row]) -> list[Row]:
    return [row | {"place": place} for place, row in enumerate(rows, 1)]


def _zones_and_node_sizes(connection: duckdb.DuckDBPyConnection) -> tuple[dict[str, str], dict[str, int]]:
    """Return the time zone of each site that has one, and the usual cores of the hosts of each CPU model."""
    zones = connection.sql("SELECT site, timezone FROM site_zones").fetchall()
    sizes = connection.sql("""
        SELECT cpu_model, quantile_disc(cores, 0.5) FROM hosts
        WHERE cpu_model IS NOT NULL AND cores > 0 GROUP BY cpu_model""").fetchall()
    return dict(zones), dict(sizes)


def load_configuration(path: str | os.PathLike[str] = DEFAULT_CONFIGURATION) -> Configuration:
    """Read and check the configuration at `path`. A mistake raises `HarvesterError` with its line."""
    if not Path(path).exists():
        raise HarvesterError(f"there is no {path}: write one with `gridharvest init`, or give --config")
    return load_model(Path(path), Configuration, HarvesterError)
