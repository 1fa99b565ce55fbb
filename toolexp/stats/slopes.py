"""The slope of a metric along a numeric factor, and the difference between two slopes.

Each case gets its own least-squares slope, and those are averaged: the summary measures of
Matthews, Altman, Campbell and Royston (1990), Analysis of serial measurements in medical research.
"""

import numpy as np
import pandas as pd

from toolexp.errors import InputError
from toolexp.stats import contrast, table
from toolexp.stats.contrast import Direction
from toolexp.stats.pairing import Arms, Pair
from toolexp.stats.table import Array, Names


def trend(
    trials: pd.DataFrame,
    metric: str,
    x: str,
    by: Names = None,
    versus: str | None = None,
    baseline: object = None,
    cluster: str | None = None,
    *,
    factors: Names = None,
    direction: Direction | None = None,
    pair: Pair | None = None,
    log: bool | None = None,
) -> pd.DataFrame:
    """The `slope` of `metric` along `x` in each group of `by`, with its 95% interval and `p`.

    It is per doubling if `log`, which is the default for `n_tools`, and otherwise per unit of `x`.
    With `versus`, each row is that level's slope minus the `baseline` level's, over the values of
    `x` that both have. A slope runs `from` one value `to` another, and only a case with a score at
    every value between counts. The other arguments and columns are those of `compare`.
    """
    arms = Arms(trials, metric, [x, *table.listed(versus)], by, cluster, factors, pair)
    log = x == "n_tools" if log is None else log
    given = _numbers(arms.trials, x, log)
    if versus is None:
        found = contrast.estimate(arms, _slopes(arms, given, log, np.ones(len(given))))
    else:
        side = table.codes(arms.trials, versus)

        def difference(base: int, code: int) -> pd.DataFrame:
            sign = np.select([side == base, side == code], [-1, 1], np.nan)
            return _slopes(arms, given, log, sign)

        found = contrast.against_baseline(arms, versus, baseline, difference)
    if found.empty:
        raise InputError(f"no group has scores at two values of {x!r}, so there is no slope")

    steepest = found["step"] * (2 if versus else 1) if arms.kind == "rate" else np.inf
    found = contrast.tested(found, direction, steepest)
    result = contrast.reported(arms, found, "slope", ["from", "to", "dropped", "unmatched"])
    result.insert(1, "per", "doubling" if log else "unit")
    return contrast.labelled(arms, found, versus, result)


def _numbers(trials: pd.DataFrame, x: str, log: bool) -> Array:
    """The values of `x`. A level that is no number, such as "default", has no place on the line."""
    numbers = pd.to_numeric(table.column(trials, x).astype(object), errors="coerce")
    values = numbers.to_numpy(float, na_value=np.nan)
    if np.isnan(values).all():
        raise InputError(f"{x!r} holds no numbers, so it has no slope; use compare")
    if log and (values <= 0).any():
        raise InputError(f"{x!r} must be above 0 for a slope per doubling; pass log=False")
    return values


def _slopes(arms: Arms, given: Array, log: bool, sign: Array) -> pd.DataFrame:
    """Each case's slopes as `Arms.series`, added up with the `sign` of their side."""
    points = arms.rows[["cell", "value"]].assign(given=given, sign=sign)
    # The line runs through the values of x at which every side has some score.
    sides = points.dropna().groupby(["cell", "given"])["sign"].nunique()
    line = sides[sides == points["sign"].nunique()].index.to_frame(index=False)
    line["x"] = np.log2(line["given"]) if log else line["given"]
    line = line[line.groupby("cell")["x"].transform("size") > 1]
    centred = line["x"] - line.groupby("cell")["x"].transform("mean")
    line["weight"] = centred / (centred**2).groupby(line["cell"]).transform("sum")

    weight = points.merge(line, "left", on=["cell", "given"])["weight"].to_numpy() * sign
    series = arms.series(table.keyed(points, ["given", "sign"]), weight)
    about = line.groupby("cell")["given"].agg(["min", "max"]).set_axis(["from", "to"], axis=1)
    about["step"] = line["weight"].clip(0).groupby(line["cell"]).sum()
    return series.join(about, on="cell").assign(level=0, confounded="")
