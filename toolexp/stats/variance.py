"""The mean of each cell, and how much it would vary with other units and other shuffles."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from toolexp.stats.groups import Groups
from toolexp.stats.table import Array
from toolexp.stats.units import MIN_SHUFFLES, cluster_or_case, independent_unit


class Between(NamedTuple):
    """What one way of clustering says of each cell's mean."""

    variance: Array
    clusters: Array
    even_clusters: Array  # as many clusters of equal size would be worth the same


def case_weights(scores: pd.DataFrame) -> Array:
    """Row weights that sum to 1 in each `cell`, and count each `case` once."""
    cells, cases = Groups(scores["cell"]), Groups(scores["cell"], scores["case"])
    share_of_case = 1 / cases.count()[cases.of_row]
    return np.asarray(share_of_case / cells.distinct(scores["case"])[cells.of_row])


@np.errstate(all="ignore")
def clustered_mean(scores: pd.DataFrame) -> pd.DataFrame:
    """From rows with a `cell`, a `value` and the columns of `units.sampling`, a row for each cell.

    It has the `mean` over cases, with its `variance` and degrees of freedom (`df`), and the parts
    of that variance due to the units and the menus. `effective_n` independent trials would give
    the same variance. `units`, `cases`, `rows` and `shuffles` are counts.
    """
    cells, value = Groups(scores["cell"]), scores["value"].to_numpy()
    weight = case_weights(scores)
    mean = cells.sum(weight * value)
    fitted = mean[cells.of_row]
    residual = np.where(np.isclose(value, fitted, 1e-12, 0), 0, value - fitted)
    trial_variance = cells.sum(weight * residual**2)

    def between(*codes: Array) -> Between:
        """The CR2 variance of Bell and McCaffrey (2002), Bias reduction in standard errors for
        linear regression with multi-stage samples. A cluster's leverage on a mean is its weight."""
        clusters = Groups(cells.of_row, *codes)
        influence, leverage = clusters.sum(weight * residual), clusters.sum(weight)
        by_cell = Groups(clusters.any_of(cells.of_row))
        variance = by_cell.sum(influence**2 / np.maximum(1 - leverage, 1e-9))
        return Between(variance, by_cell.count(), 1 / by_cell.sum(leverage**2))

    unit = independent_unit(scores)
    units = between(unit)
    variance = units.variance
    df = np.where(units.clusters > 1, units.even_clusters - 1, np.nan)
    # Kish (1965), Survey Sampling: the number of trials over the design effect.
    effective_n = np.fmin(np.fmax(trial_variance / variance, units.even_clusters), cells.count())

    # Cameron, Gelbach and Miller (2011), Robust inference with multiway clustering, add each other
    # grouping's variance less that of its crossing with the units. We never let that subtract.
    excess = {"shuffle": np.zeros(cells.size)}
    for name, codes in _across_units(scores).items():
        groups, crossed = between(codes), between(codes, unit)
        enough = groups.clusters >= (MIN_SHUFFLES if name == "shuffle" else 2)
        excess[name] = np.where(enough, np.maximum(groups.variance - crossed.variance, 0), 0)
        df = blended_df(df, variance, excess[name], groups.clusters)
        effective_n = 1 / (1 / effective_n + np.nan_to_num(excess[name] / trial_variance))
        variance = variance + excess[name]
    found = {
        "mean": mean,
        "variance": variance,
        "df": df,
        "unit_variance": units.variance,
        "menu_variance": excess["shuffle"],
        "effective_n": effective_n,
        "units": units.clusters,
        "cases": cells.distinct(scores["case"]),
        "rows": cells.count(),
        "shuffles": cells.distinct(scores["shuffle"]),
    }
    return pd.DataFrame(found, pd.Index(cells.any_of(scores["cell"]), name="cell")).sort_index()


def _across_units(scores: pd.DataFrame) -> dict[str, Array]:
    """What units can share: a shuffle's menus, a cluster that spans tools, or a case that
    several clusters ask."""
    shared = {"shuffle": scores["shuffle"].to_numpy()} if scores["shuffle"].any() else {}
    if scores["cluster"].any() and scores["tool"].any():
        shared["cluster"] = cluster_or_case(scores)
    elif scores["cluster"].any():
        shared["case"] = scores["case"].to_numpy()
    return shared


@np.errstate(all="ignore")
def blended_df(df: Array, variance: Array, excess: Array, groups: Array) -> Array:
    """The degrees of freedom once `excess`, seen between so many groups, is added to `variance`.

    This rule is our own, checked by simulation: a harmonic mean that moves from the units' degrees
    of freedom to the groups' as the excess grows to the size of the variance.
    """
    share = np.minimum(np.nan_to_num(excess / variance), 1)
    groups_df = np.maximum(groups - 1, 1)
    return np.asarray(np.minimum(df, 1 / ((1 - share) / df + share / groups_df)))
