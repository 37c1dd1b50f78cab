"""The manual's worked example, for any site: what a summer afternoon cap costs, and what discount it can pay for."""

from dataclasses import dataclass
from typing import Any

import duckdb
import pandas as pd

from gridharvest.analysis.demand_response.wording import delays, energy_saved
from gridharvest.analysis.jobs.selection import Selectable, Selection, selected
from gridharvest.analysis.presenting.readable import duration, number, percent, significant
from gridharvest.analysis.simulation.inputs import Generate, SiteOrFile, as_site
from gridharvest.analysis.simulation.results import Simulation
from gridharvest.analysis.simulation.simulate import simulate
from gridharvest.simulator.model.scenario import Accept, DemandResponse, Window

_SUMMER = [6, 7, 8]
_AFTERNOON = (13, 17)
# For each kWh.
_USUAL_PRICE = 0.15
_AFTERNOON_PRICE = 0.45
_REWARD = 0.2


@dataclass(frozen=True)
class AfternoonCap:
    scenario: DemandResponse
    simulation: Simulation
    sentences: list[str]
    """The result in words, with what was assumed."""


def summer_afternoon_cap(
    connection: duckdb.DuckDBPyConnection | None,
    site: SiteOrFile,
    selection: Selectable = Selection(),
    *,
    generate: Generate | float | None = None,
    cap_share: float = 0.8,
    accept_share: float = 0.5,
    **filters: Any,
) -> AfternoonCap:
    """Cap the site at `cap_share` of its peak on weekdays from 13:00 to 17:00, under an assumed tariff.

    The cap holds from June to August; or throughout, if no selected job was submitted in those months.
    """
    site = as_site(site)
    selection = selected(selection, filters)
    usual = simulate(connection, site, selection, generate=generate, demand_response=DemandResponse())
    cap_w = significant(cap_share * usual.document()["peak_w"], 3)
    has_summer = pd.to_datetime(usual.outcome.jobs.submit_s, unit="s").month.isin(_SUMMER).any()
    window = Window(
        hours=_AFTERNOON,
        days=["mon", "tue", "wed", "thu", "fri"],
        months=_SUMMER if has_summer else None,
        method="both",
        cap_w=cap_w,
    )
    tariff = [_AFTERNOON_PRICE if hour in range(*_AFTERNOON) else _USUAL_PRICE for hour in range(24)]
    scenario = DemandResponse(
        accept=Accept(share=accept_share), windows=[window], tariff=tariff, reward_per_kwh=_REWARD
    )
    result = simulate(connection, site, selection, generate=generate, demand_response=scenario)
    figures = result.document()
    undeclared = figures["undeclared"]
    alone = figures["cut_alone"]
    sentences = [
        f"{site.name} is capped at {number(cap_w / 1000)} kW on {'summer ' if has_summer else ''}weekday afternoons, "
        f"and {percent(accept_share)} of the jobs accept the effects.",
        energy_saved(figures),
        delays(figures),
        f"At an assumed {_USUAL_PRICE} per kWh, {_AFTERNOON_PRICE} in the afternoon and a reward of {_REWARD} per kWh "
        f"cut, the site saves {number(figures['money_saved'])}: enough for a discount of "
        f"{percent(figures['break_even_discount'])} on the energy cost of declared jobs.",
        f"With declarations ignored it would save {number(alone['money_saved'])}, and the other jobs' delay would be "
        f"{duration(undeclared['mean_delay_s'] + figures['delay_spared_s'])} in place of "
        f"{duration(undeclared['mean_delay_s'])}. Net of the cost of their delay, the discount breaks even at "
        f"{percent(figures['net_break_even_discount'])}.",
    ]
    return AfternoonCap(scenario, result, sentences + result.notes)
