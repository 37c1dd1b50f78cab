"""Widen the intervals by how far the jobs' sizes could have misled the comparison."""

import numpy as np
import pandas as pd

from gridharvest.analysis.performance.grouped import Array, ratio
from gridharvest.analysis.performance.model.network import Network
from gridharvest.analysis.performance.model.unknown_sizes import UnknownSizes
from gridharvest.analysis.performance.model.weighting import WeightedCells

# Two machines may have got opposite tails of the sizes, but a true speed is seldom beyond a factor of 3.
_SORTED_APART_SD = 4
_USUAL_SPEED_RANGE = np.log(3)
_Z = 1.96


def with_proxies(
    margin: Array, weighted: WeightedCells, anchor: Array, works: pd.DataFrame, curve_errors: Array
) -> Array:
    """Return `margin` widened by the error of the fitted curves, and by the size that their proxies may have missed.

    `weighted` has the compared hardware in its rows, `anchor` is each row's reference, and `works` are its columns.
    """
    table = weighted.cells
    if table.sizes is None:
        return margin
    # Each column of `shares` changes every class's curve by some share; the first by its flaw.
    shares = np.column_stack([works["proxy_flaw"], curve_errors[:, works["curve"]].T])
    sizes = table.matrix(table.sizes)
    moved = Network(table.weights).row_effects(sizes @ shares, table.column_totals(table.sizes)[:, None] * shares)
    moved -= moved[anchor]
    widened: Array = np.hypot(margin, _Z * np.sqrt((moved[:, 1:] ** 2).mean(axis=1))) + np.abs(moved[:, 0])
    return widened


def with_unknown_sizes(
    margin: Array, weighted: WeightedCells, anchor: Array, log_time: Array, sizes: UnknownSizes
) -> Array:
    """Return `margin` widened in case jobs of unknown size were sorted by it, as far as other work leaves that open.

    `log_time` is each row's fitted time against its reference's.
    """
    table = weighted.cells
    if not sizes.spread.any():
        return margin
    links = table.links(table.weights.data)
    exposure = ratio(table.row_totals(links * sizes.spread[table.weights.indices]), table.row_totals(links))
    worst = np.minimum(_SORTED_APART_SD * np.maximum(exposure, exposure[anchor]), np.abs(log_time) + _USUAL_SPEED_RANGE)

    is_sound = sizes.spread == 0
    sound = table.only_columns(is_sound)
    network = Network(sound.weights)
    effects, _ = sound.effects(network)
    linked = network.groups[0] == network.groups[0][anchor]
    noise = weighted.whole_noise[is_sound[table.weights.indices]]
    own_margin = _Z * np.sqrt(network.resistances(np.where(linked, anchor, np.arange(len(anchor))), noise))
    by_sound_work = np.abs(log_time - (effects - effects[anchor])) + np.maximum(own_margin, margin)
    widened: Array = np.minimum(margin + worst, np.where(linked, by_sound_work, np.inf))
    return np.where(anchor == np.arange(len(anchor)), margin, widened)
