"""Tool capacity: the menu sizes that a model surely copes with, and surely does not."""

import pandas as pd

from toolexp.stats import contrast, declared, interval, table
from toolexp.stats.paired import differences
from toolexp.stats.pairing import Arms
from toolexp.stats.table import Names

_SIZES = ["smallest", "within", "beyond", "largest", "n"]


def capacity(
    trials: pd.DataFrame,
    metric: str,
    margin: float | str = 0.05,
    by: Names = None,
    *,
    factors: Names = None,
) -> pd.DataFrame:
    """How many tools a model copes with, as a range, in each cell of `by`.

    Each size is paired with the `smallest`. Up to `within`, every 95% interval rules out a drop
    of more than `margin`; `beyond` is the first size that surely drops more, or null if none up
    to the `largest` does. Both hold whatever the unscored trials would have scored. `by` defaults
    to the other factors that vary.
    """
    trials = declared.completed(trials)
    trials = trials[table.column(trials, "n_tools").notna()].astype({"n_tools": int})
    others = [name for name in declared.varying(trials, factors) if name != "n_tools"]
    cell, groups = table.cells(trials, table.grouping(trials, others if by is None else by))
    rows = {
        number: _range(Arms(part, metric, ["n_tools"], factors=factors), margin)
        for number, part in trials.groupby(cell)
        if table.varies(part, "n_tools")
    }
    ranges = pd.DataFrame(list(rows.values()), list(rows), [*_SIZES, "holds_for"])
    ranges = ranges.astype(dict.fromkeys(_SIZES, "Int64"))
    return groups.join(ranges, how="inner").reset_index(drop=True)


def _range(arms: Arms, margin: float | str) -> dict[str, object]:
    drop = -arms.size(margin, "margin")
    found = differences(arms, baseline=None)
    ends = contrast.limits(found, interval.ALPHA / 2)
    sizes = pd.Series(arms.trials["n_tools"].iloc[found["level_row"]].array)
    smallest = arms.trials["n_tools"].min()
    coped = (ends["least"] >= drop).cummin()
    return {
        "smallest": smallest,
        "within": max([smallest, *sizes[coped]]) if found["pairs"].any() else None,
        "beyond": sizes[ends["most"] < drop].min(),
        "largest": sizes.max(),
        "n": found["n"].max(),
        "holds_for": found["holds_for"].iloc[0],
    }
