"""What a cut earns, what it costs in discounts and delay, and the discount at which it breaks even."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gridharvest.analysis.demand_response.power import J_PER_KWH
from gridharvest.simulator.model.scenario import DemandResponse


class CoreHours(NamedTuple):
    """The core-hours of all jobs and of the declared ones in the baseline, and undeclared jobs' delay times cores."""

    total: float
    declared: float
    undeclared_delay: float


def worth(scenario: DemandResponse, figures: Mapping[str, Any], hours: CoreHours) -> dict[str, float | None]:
    """Return the figures in money, given `Effects.figures`. Each is None unless the scenario has what it needs."""
    reward = scenario.reward_per_kwh * max(figures["in_windows"]["energy_saved_j"], 0) / J_PER_KWH
    penalty = scenario.penalty_per_kwh * (figures["shortfall"]["above_cap_j"] or 0) / J_PER_KWH
    is_priced = figures["tariff_saved"] is not None or scenario.reward_per_kwh or scenario.penalty_per_kwh
    saved = (figures["tariff_saved"] or 0) + reward - penalty if is_priced else None

    bill = figures["baseline_cost"]
    price = scenario.price_per_core_hour or (bill / hours.total if bill and bill > 0 and hours.total else None)
    declared_bill = None if price is None else price * hours.declared
    delay_price = price if scenario.delay_cost_per_core_hour is None else scenario.delay_cost_per_core_hour
    # What undeclared jobs gain by going ahead of declared ones is no income.
    delay_cost = None if delay_price is None else delay_price * max(hours.undeclared_delay, 0)
    discount_paid = (scenario.discount or 0) * declared_bill if declared_bill is not None else None
    after_delay = _less(saved, delay_cost)
    return {
        "reward": reward if is_priced else None,
        "penalty": penalty if is_priced else None,
        "money_saved": saved,
        "delay_cost": delay_cost,
        "discount_paid": discount_paid,
        "net_benefit": _less(after_delay, discount_paid if scenario.discount else 0),
        "break_even_per_core_hour": _over(saved, hours.declared),
        "break_even_discount": _over(saved, declared_bill),
        "net_break_even_discount": _over(after_delay, declared_bill),
    }


def _less(amount: float | None, cost: float | None) -> float | None:
    return None if amount is None or cost is None else amount - cost


def _over(amount: float | None, whole: float | None) -> float | None:
    return amount / whole if amount is not None and whole else None
