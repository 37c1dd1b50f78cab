"""What the configuration says about prices, allocations, power and carbon."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, TypeAdapter, ValidationInfo, field_validator, model_validator

from gridharvest.adapters.cpu_names import canonical_cpu_name
from gridharvest.adapters.fetching.settings import Settings
from gridharvest.common.errors import InputError
from gridharvest.common.instants import epoch_seconds, instant_at, utc_by_default
from gridharvest.common.yaml_files.reading import FilePath

Row = dict[str, Any]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_BUDGET_UNITS = ("cost", "core_hours", "gpu_hours", "billing_hours")
# Lignite, the dirtiest fuel, gives about 1,200.
_MOST_G_PER_KWH = 2000


class _Dated(Settings):
    site: str | None = None
    """The site that the entry is for. Without it, all."""
    valid_from: datetime | None = None
    """The first day on which the entry holds."""
    valid_to: datetime | None = None
    """The first day on which it no longer holds."""

    @model_validator(mode="after")
    def _ends_after_it_begins(self) -> Self:
        if self.valid_from and self.valid_to and utc_by_default(self.valid_to) <= utc_by_default(self.valid_from):
            raise ValueError("valid_to must be after valid_from; it is the first day on which the entry does not hold")
        return self

    def row(self, timezone: str) -> Row:
        """Return the entry's values, with dates that state no zone read in `timezone`."""
        bounds = {"valid_from": self.valid_from, "valid_to": self.valid_to}
        instants = {name: bound and instant_at(epoch_seconds(bound, timezone)) for name, bound in bounds.items()}
        return self.model_dump() | instants


class Rate(_Dated):
    """Prices for the jobs that match all that is given of `site`, `queue`, `qos`, `account` and `gpu_model`."""

    queue: str | None = None
    """Only jobs of this queue."""
    qos: str | None = None
    """Only jobs with this QOS."""
    account: str | None = None
    """Only jobs of this account, without its sub-accounts."""
    gpu_model: str | None = None
    """Only jobs with GPUs of this model."""
    per_core_hour: Amount | None = None
    """The price of holding a core for an hour."""
    per_node_hour: Amount | None = None
    """The price of holding a node for an hour."""
    per_gpu_hour: Amount | None = None
    """The price of holding a GPU for an hour."""
    per_gb_hour: Amount | None = None
    """The price of a GiB of requested memory for an hour."""
    per_billing_hour: Amount | None = None
    """The price of an hour of the back end's own `billing` unit, such as Slurm's billing TRES."""
    per_kwh: Amount | None = None
    """The price of a kWh of the job's energy, times the PUE."""
    factor: Amount | None = None
    """Multiplies all of a job's prices."""

    @model_validator(mode="after")
    def _gives_a_price(self) -> Self:
        if not any(name.startswith(("per_", "factor")) for name in self.model_dump(exclude_none=True)):
            raise ValueError("give a price, such as per_core_hour: 0.02, or a factor")
        return self


class Budget(_Dated):
    """What an account, with those below it, may use in a period."""

    account: str
    """The account."""
    cost: Amount | None = None
    """The money that it may spend."""
    core_hours: Amount | None = None
    """The core-hours that it may use."""
    gpu_hours: Amount | None = None
    """The GPU-hours that it may use."""
    billing_hours: Amount | None = None
    """The billing hours that it may use."""

    @model_validator(mode="after")
    def _gives_an_amount(self) -> Self:
        if all(getattr(self, unit) is None for unit in _BUDGET_UNITS):
            raise ValueError(f"give at least one of {', '.join(_BUDGET_UNITS)}")
        return self

    def rows(self, timezone: str) -> list[Row]:
        """Return a row of the table `budgets` for each amount."""
        row = self.row(timezone)
        return [row | {"unit": unit, "amount": row[unit]} for unit in _BUDGET_UNITS if row[unit] is not None]


class EnergyFactors(_Dated):
    """What turns the energy of a site's nodes into that of the facility, and into CO2."""

    pue: Annotated[float, Field(ge=1, le=10)] | None = None
    """The facility's energy divided by that of its nodes."""
    carbon: float | FilePath | None = None
    """Grams of CO2 for a kWh, or a table of them over time."""
    readings: Literal["node", "job"] | None = None
    """Whether a job's recorded energy is that of its whole nodes, or its own."""

    @field_validator("carbon", mode="before")
    @classmethod
    def _is_an_intensity_or_a_file(cls, carbon: object, info: ValidationInfo) -> object:
        if isinstance(carbon, int | float) and not 0 <= carbon <= _MOST_G_PER_KWH:
            raise ValueError(f"write grams of CO2 for a kWh, from 0 to {_MOST_G_PER_KWH}")
        if isinstance(carbon, int | float) and 0 < carbon < 1:
            raise ValueError(f"this looks like kilograms; write grams of CO2 for a kWh, such as {carbon * 1000:g}")
        if isinstance(carbon, str):
            path = TypeAdapter(FilePath).validate_python(carbon, context=info.context)
            if not path.is_file():
                raise ValueError(f"there is no file {path}; name a table, or write a number of grams with no unit")
        return carbon

    @model_validator(mode="after")
    def _gives_a_figure(self) -> Self:
        if self.pue is None and self.carbon is None and self.readings is None:
            raise ValueError("give pue, carbon or readings")
        if self.readings and (self.valid_from or self.valid_to):
            raise ValueError("readings holds for all time; give it an entry with no dates")
        return self

    def row(self, timezone: str) -> Row:
        has_series = isinstance(self.carbon, Path)
        figures = {"carbon": None, "co2_g_per_kwh": None if has_series else self.carbon, "has_series": has_series}
        return super().row(timezone) | figures

    def series(self, timezone: str) -> list[Row]:
        """Return the rows of the carbon table. A value holds until the next, and the last for the longest step."""
        if not isinstance(self.carbon, Path):
            return []
        from gridharvest.harvester.user_files.series import CARBON_COLUMNS, read_series

        series = read_series(self.carbon, CARBON_COLUMNS, timezone)
        if len(series) < 2:
            raise InputError(f"{self.carbon}: a series needs two rows or more; write one figure as carbon: 380")
        for time, grams in series.items():
            if not 0 <= grams <= _MOST_G_PER_KWH:
                raise InputError(f"{self.carbon}: {grams:g} at {time} is not from 0 to {_MOST_G_PER_KWH} g for a kWh")
        if 0 < max(series.values()) < 1:
            raise InputError(f"{self.carbon}: these look like kilograms; write grams of CO2 for a kWh")
        points = sorted((time.timestamp(), grams) for time, grams in series.items())
        starts = [start for start, _ in points]
        longest_s = max(after - before for before, after in pairwise(starts))
        return [
            {"from_s": start, "to_s": end, "co2_g_per_kwh": grams}
            for (start, grams), end in zip(points, [*starts[1:], starts[-1] + longest_s], strict=True)
        ]


class PowerFigures(Settings):
    """What the hardware of the jobs that match draws, or a file that says so."""

    site: str | None = None
    """Only jobs at this site."""
    queue: str | None = None
    """Only jobs of this queue."""
    cpu_model: str | None = None
    """Only jobs on this CPU model."""
    gpu_model: str | None = None
    """Only jobs with GPUs of this model."""
    cores: PositiveInt | None = None
    """The cores of one node, as the back end counts them."""
    idle_w: Amount | None = None
    """The watts of one node with no job."""
    busy_w: Amount | None = None
    """The watts of one node with all its cores busy."""
    gpu_w: Amount | None = None
    """What each busy GPU adds."""
    specpower: FilePath | None = None
    """A table of SPECpower results in which to look up each CPU model."""
    site_file: FilePath | None = None
    """A site file from which to take the power of each type of node."""

    @model_validator(mode="after")
    def _gives_figures_once(self) -> Self:
        node = (self.cores, self.idle_w, self.busy_w)
        has_watts = any(watts is not None for watts in (self.idle_w, self.busy_w, self.gpu_w))
        if has_watts + bool(self.specpower) + bool(self.site_file) != 1:
            raise ValueError("give watts (cores, idle_w and busy_w, or gpu_w), or specpower, or site_file")
        if has_watts and None in node and node != (None, None, None):
            raise ValueError("cores, idle_w and busy_w describe one node; give all three")
        if (self.busy_w or 0) < (self.idle_w or 0):
            raise ValueError("busy_w is the whole node's draw with all cores busy, so it cannot be below idle_w")
        if self.site_file and (self.cpu_model or self.gpu_model or self.cores):
            raise ValueError("a site file names its own models and cores")
        return self

    def rows(self, node_cores: Mapping[str, int]) -> list[Row]:
        """Return rows of the table `power_figures`. `node_cores` has the inventory's size of each CPU model's nodes."""
        own = self.model_dump(exclude={"specpower", "site_file"})
        own["cpu_model"] = self.cpu_model and canonical_cpu_name(self.cpu_model)
        if self.specpower:
            return [own | found for found in self._looked_up(self.specpower, own["cpu_model"], node_cores)]
        if self.site_file:
            return [own | found for found in _node_types(self.site_file)]
        return [own]

    def _looked_up(self, path: Path, cpu_model: str | None, node_cores: Mapping[str, int]) -> Iterator[Row]:
        from gridharvest.harvester.user_files.specpower import read_specpower

        table = read_specpower(path)
        for model in [cpu_model] if cpu_model else sorted({*table.models, *node_cores}):
            if power := table.lookup(model, self.cores or node_cores.get(model)):
                yield {"cpu_model": model, "cores": round(power.cores), "idle_w": power.idle_w, "busy_w": power.busy_w}
            elif cpu_model:
                raise InputError(f"{path} has no result for {cpu_model}; give its cores, idle_w and busy_w")


def _node_types(path: Path) -> Iterator[Row]:
    """Yield the power of each type of node in a site file. Of those with the same models, the largest is last."""
    from gridharvest.simulator.site_files import read_site_file

    types = read_site_file(path).nodes
    if not any(nodes.power for nodes in types):
        raise InputError(f"{path}: no type of node has a power")
    for nodes in sorted(types, key=lambda nodes: (not nodes.gpus, nodes.count * nodes.cores)):
        if power := nodes.power:
            models = {"cpu_model": nodes.cpu_model, "gpu_model": nodes.gpu_model} if len(types) > 1 else {}
            # A fitted busy_w allows for the jobs' usual CPU efficiency already, so a job's own must not lower it again.
            is_fitted = power.basis.get("busy_w", "").startswith("fitted")
            watts = {"idle_w": power.busy_w if is_fitted else power.idle_w, "busy_w": power.busy_w}
            yield models | watts | {"cores": nodes.cores, "gpu_w": power.gpu_w if nodes.gpus else None}
