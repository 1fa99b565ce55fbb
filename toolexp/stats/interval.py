"""From scores to a mean, its clustered variance and a 95% interval, for many cells at once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from toolexp.stats.table import Array, Kind, codes, combine, distinct, firsts, optional

ALPHA = 0.05
Z = 1.959963984540054
MIN_TARGETS = 20
MIN_DF = 3  # of the shuffles: below it, noise alone often gives 0–100%, for little more coverage


def identities(trials: pd.DataFrame, cluster: str | None) -> Array:
    """Each trial's case, target, cluster and shuffle: four rows of codes."""
    shared = codes(trials, cluster) if cluster else optional(trials, "cluster")
    return np.stack(
        [codes(trials, "case"), optional(trials, "target"), shared, optional(trials, "shuffle")]
    )


@dataclass
class Spread:
    """What the intervals need to know of each cell."""

    mean: Array
    variance: Array  # of the mean
    effective: Array  # independent observations that would give this variance
    df: Array
    units: Array
    cases: Array
    rows: Array


def case_weights(cell: Array, case: Array, size: int) -> tuple[Array, Array]:
    """Row weights that sum to 1 in a cell and count each case once, and the cells' case counts."""
    item = combine(cell, case)
    cases = np.bincount(cell[firsts(item)], minlength=size)
    return 1 / (np.bincount(item)[item] * cases[cell]), cases


@np.errstate(all="ignore")
def spread(cell: Array, size: int, values: Array, ids: Array) -> Spread:
    """Average over cases, and find how much that mean would vary with other units and shuffles."""
    case, target, cluster, shuffle = ids
    weight, cases = case_weights(cell, case, size)
    rows = np.bincount(cell, minlength=size)
    mean = np.bincount(cell, values * weight, size) / (rows > 0)
    residual = np.where(np.isclose(values, mean[cell], 1e-12, 0), 0, values - mean[cell])

    def between(group: Array) -> tuple[Array, Array, Array]:
        """The bias-corrected cluster variance, the groups, and their number allowing for size."""
        key = combine(cell, group)
        owner, share = cell[firsts(key)], np.bincount(key, weight)
        squares = np.bincount(key, residual * weight) ** 2 / np.maximum(1 - share, 1e-9)
        count = np.bincount(owner, minlength=size)
        return np.bincount(owner, squares, size), count, 1 / np.bincount(owner, share**2, size)

    many = distinct(cell[target > 0], target[target > 0], size) >= MIN_TARGETS
    # A cluster, else a target, else a case. The remainder by 3 keeps their codes apart.
    unit = np.select([cluster > 0, many[cell] & (target > 0)], [3 * cluster, 3 * target + 1], 0)
    unit = np.where(unit > 0, unit, 3 * case + 2)
    variance, units, even = between(unit)
    per_row = np.bincount(cell, weight * residual**2, size)
    effective = np.fmin(np.fmax(per_row / variance, even), rows)

    # Units share more: a shuffle's menus, or a case that several clusters ask. Add what each
    # explains beyond the units; as that comes to dominate, so do its few degrees of freedom.
    df = np.where(units > 1, even - 1, np.nan)
    shared = [shuffle] if shuffle.any() else []
    if cluster.any():
        shared.append(case)
    for group in shared:
        across, count, _ = between(group)
        excess = np.maximum(across - between(combine(unit, group))[0], 0) * (count > 1)
        sway = np.minimum(np.nan_to_num(excess / variance), 1)
        df = np.minimum(df, 1 / ((1 - sway) / df + sway / np.maximum(count - 1, MIN_DF)))
        effective = 1 / (1 / effective + np.nan_to_num(excess / per_row))
        variance = variance + excess
    return Spread(mean, variance, effective, df, units, cases, rows)


def critical(df: Array, alpha: Array | float = ALPHA) -> Array:
    """Student's two-sided critical value."""
    return np.asarray(-stdtrit(df, alpha / 2))


@np.errstate(all="ignore")
def padded(mean: Array, variance: Array, size: Array, step: Array | float) -> tuple[Array, Array]:
    """The shrinkage and standard error after adding two cases, at `step` above and below zero.

    For pairs of yes/no scores this is Bonett and Price's interval, which holds its coverage when
    few pairs disagree.
    """
    shrink = size / (size + 2)
    return shrink, np.sqrt(size**2 * variance + 2 * step**2 + 2 * shrink * mean**2) / (size + 2)


@np.errstate(all="ignore")
def number_error(found: Spread, kind: Kind, largest: float) -> Array:
    """The standard error of a number, which is not zero merely because no case has differed yet."""
    step = 1.0 if kind == "count" else np.where(found.variance > 0, 0, largest or np.nan)
    return np.asarray(np.sqrt(found.variance + 2 * (step / (found.cases + 2)) ** 2))


@np.errstate(all="ignore")
def rate_interval(found: Spread) -> tuple[Array, Array]:
    """Agresti and Coull's interval on the effective n. One unit alone says nothing: 0 to 1."""
    size = np.nan_to_num(found.effective * (Z / critical(found.df)) ** 2)
    centre = (found.mean * size + Z**2 / 2) / (size + Z**2)
    margin = Z * np.sqrt(centre * (1 - centre) / (size + Z**2))
    return np.clip(centre - margin, 0, 1), np.clip(centre + margin, 0, 1)
