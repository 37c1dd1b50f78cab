"""Widen the intervals by how far the jobs' sizes could have misled the comparison."""

import numpy as np
import pandas as pd

from gridharvest.analysis.performance.grouped import Array, ratio
from gridharvest.analysis.performance.model.network import Network
from gridharvest.analysis.performance.model.unknown_sizes import UnknownSizes
from gridharvest.analysis.performance.model.weighing import Weighed

# Two machines may have got opposite tails of the sizes, but a true speed is seldom beyond a factor of 3.
_SORTED_APART_SD, _USUAL_SPEED_RANGE = 4, np.log(3)
_Z = 1.96


def with_signs(margin: Array, weighed: Weighed, anchor: Array, works: pd.DataFrame, curve_errors: Array) -> Array:
    """`margin` with the error of the fitted curves, and the size that their signs may have missed.

    `weighed` has the compared hardware in its rows, `anchor` is each row's reference, and `works` are its columns.
    """
    table = weighed.cells
    if table.sizes is None:
        return margin
    # Each column of `shares` changes every class's curve by some share; the first by its flaw.
    shares = np.column_stack([works["sign_flaw"], curve_errors[:, works["curve"]].T])
    sizes = table.matrix(table.sizes)
    moved = Network(table.weights).row_effects(sizes @ shares, table.column_totals(table.sizes)[:, None] * shares)
    moved -= moved[anchor]
    widened: Array = np.hypot(margin, _Z * np.sqrt((moved[:, 1:] ** 2).mean(axis=1))) + np.abs(moved[:, 0])
    return widened


def with_unknown_sizes(margin: Array, weighed: Weighed, anchor: Array, log_time: Array, sizes: UnknownSizes) -> Array:
    """`margin` if the jobs of unknown size may have been sorted by it, as far as the other work leaves that open.

    `log_time` is each row's fitted time against its reference's.
    """
    table = weighed.cells
    if not sizes.spread.any():
        return margin
    links = table.links(table.weights.data)
    exposure = ratio(table.row_totals(links * sizes.spread[table.weights.indices]), table.row_totals(links))
    worst = np.minimum(_SORTED_APART_SD * np.maximum(exposure, exposure[anchor]), np.abs(log_time) + _USUAL_SPEED_RANGE)

    is_sound = sizes.spread == 0
    sound = table.only_columns(is_sound)
    network = Network(sound.weights)
    effects, _ = network.effects(sound.row_totals(sound.sums), sound.column_totals(sound.sums))
    linked = network.groups[0] == network.groups[0][anchor]
    noise = weighed.whole_noise[is_sound[table.weights.indices]]
    own_margin = _Z * np.sqrt(network.resistances(np.where(linked, anchor, np.arange(len(anchor))), noise))
    by_sound_work = np.abs(log_time - (effects - effects[anchor])) + np.maximum(own_margin, margin)
    widened: Array = np.minimum(margin + worst, np.where(linked, by_sound_work, np.inf))
    return np.where(anchor == np.arange(len(anchor)), margin, widened)
