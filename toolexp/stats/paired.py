"""Paired differences between the levels of one factor."""

import numpy as np
import pandas as pd

from toolexp.stats import contrast, table
from toolexp.stats.contrast import Direction
from toolexp.stats.pairing import Arms, Pair
from toolexp.stats.table import Names


def compare(
    trials: pd.DataFrame,
    metric: str,
    factor: str,
    baseline: object = None,
    by: Names = None,
    cluster: str | None = None,
    *,
    factors: Names = None,
    direction: Direction | None = None,
    pair: Pair | None = None,
) -> pd.DataFrame:
    """Each level of `factor` minus `baseline` (default: the first level), in each group of `by`.

    Repeats are averaged, then paired on the case and every other factor. Where each case has one
    level only, as with translations, cases `pair` by their cluster. Call and no-call cases are
    separate groups. `p` is Holm-adjusted within a group, and the 95% interval is widened to match,
    so it excludes zero exactly when `p` < 0.05. A `direction` fixed beforehand makes both
    one-sided. The `verdict` holds whatever the unscored trials would have scored.

    `n` counts independent units and `pairs` the complete pairs. `dropped` pairs lack a score on
    one side, `unmatched` ones belong to a setting that only one level ran, and `identical` ones
    sent the same requests on both sides. A table made elsewhere declares its `factors`.
    """
    arms = Arms(trials, metric, [factor], by, cluster, factors, pair)
    return shown(arms, differences(arms, baseline, direction))


def pairs(arms: Arms, a: int, b: int) -> tuple[pd.DataFrame, list[str]]:
    """Level `b` minus level `a` as `Arms.series`, and the factors that differ along with them."""
    level = table.codes(arms.trials, arms.tested[0])
    cell = arms.rows["cell"].to_numpy()
    both = np.isin(cell, np.intersect1d(cell[level == a], cell[level == b]))
    weight = np.select([both & (level == a), both & (level == b)], [-1, 1], np.nan)
    confounded = arms.confounded((level == a) | (level == b), level)
    return arms.series(level, weight, confounded), confounded


def differences(arms: Arms, baseline: object, direction: Direction | None = None) -> pd.DataFrame:
    """The numbers behind `compare`: `contrast.tested`, with a row for each cell and level."""
    (factor,) = arms.tested

    def difference(base: int, code: int) -> pd.DataFrame:
        series, confounded = pairs(arms, base, code)
        return series.assign(step=1, confounded=", ".join(confounded))

    found = contrast.against_baseline(arms, factor, baseline, difference)
    return contrast.tested(found, direction, reach=1 if arms.kind == "rate" else np.inf)


def shown(arms: Arms, found: pd.DataFrame) -> pd.DataFrame:
    """`compare`'s table, from `differences`."""
    counts = ["pairs", "dropped", "unmatched", "identical"]
    result = contrast.reported(arms, found, "difference", counts)
    return contrast.labelled(arms, found, arms.tested[0], result)
