"""What a power cut saves and costs, in sentences. `figures` are those of `Comparison.figures`."""

from collections.abc import Mapping
from typing import Any

from gridharvest.analysis.demand_response.power import J_PER_KWH
from gridharvest.analysis.presenting.readable import duration, number


def answers(figures: Mapping[str, Any]) -> list[str]:
    """Return the result of a scenario in a few sentences, or none if it has no window within the run."""
    inside = figures["in_windows"]
    if not inside["seconds"]:
        return []
    peaks = f"{number(inside['baseline_peak_w'] / 1000)} kW without the cut, and {number(inside['peak_w'] / 1000)} kW"
    sentences = [f"In the windows the site draws at most {peaks} with it.", energy_saved(figures), delays(figures)]
    if figures["money_saved"] is None:
        return [*sentences, "Give a `tariff` or a `reward_per_kwh` to see what that is worth."]
    money = f"The energy bill and the supplier's terms together bring {number(figures['money_saved'])}."
    if figures["net_benefit"] is not None:
        money += (
            f" The other jobs' delay costs {number(figures['delay_cost'])} and discounts cost "
            f"{number(figures['discount_paid'])}, which leaves {number(figures['net_benefit'])}."
        )
    return [*sentences, money]


def energy_saved(figures: Mapping[str, Any]) -> str:
    return (
        f"That saves {number(figures['in_windows']['energy_saved_j'] / J_PER_KWH)} kWh in the windows, and "
        f"{number(figures['energy_saved_j'] / J_PER_KWH)} kWh once the work is made up."
    )


def delays(figures: Mapping[str, Any]) -> str:
    declared, undeclared = figures["declared"], figures["undeclared"]
    return (
        f"A declared job's wait changes by {duration(declared['mean_wait_increase_s'])} on average and its run time by "
        f"{duration(declared['mean_run_increase_s'])}; another job's by "
        f"{duration(undeclared['mean_wait_increase_s'])} and {duration(undeclared['mean_run_increase_s'])}."
    )
