"""Which drops from a baseline are sure: overall, and for each tool.

The question is how these very tools do in these very menus, so the evidence is the cases that got
worse against those that got better: McNemar's (1947) exact test, one-sided.
"""

from bisect import bisect_left

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc, bdtrik

from toolexp.stats import table, units
from toolexp.stats.power import POWER

ALPHA = 0.02
"""The chance of a false alarm overall, and that for any tool. It leaves 1% for dead tools."""
PROTECTED = 4  # right cases from which a tool that gets none right fails the check
ALL_ARMS = "all together"


def case_scores(paired: pd.DataFrame, metric: str, arm: list[str]) -> pd.DataFrame:
    """For each case in each `arm`, its score `before` and `now` over the repeats that both ran."""
    scores = paired[["case", "needs_call", "target"]].assign(
        arm=arm,
        unit=units.cluster_or_case(units.sampling(paired, [], None)),
        before=paired[f"{metric}_before"],
        now=paired[metric].astype(float),
    )
    keys = ["needs_call", "arm", "target", "unit", "case"]
    both = scores.dropna(subset=["before", "now"])
    return both.groupby(keys, sort=False, dropna=False)[["before", "now"]].mean().reset_index()


def overall(cases: pd.DataFrame) -> pd.DataFrame:
    """A row for each arm and kind of case, with the smallest `detectable` drop."""
    found = _tested(cases, [])
    rows = found[["n", "better", "alpha"]].itertuples(index=False)
    return found.assign(detectable=[_detectable(*row) for row in rows])


def by_tool(cases: pd.DataFrame) -> pd.DataFrame:
    """A row for each arm and `tool`. A case that needs several tools counts for each."""
    named = cases.dropna(subset="target")
    found = _tested(named.assign(tool=named["target"].str.split("+")).explode("tool"), ["tool"])
    return found.assign(dead=(found["right_before"] >= PROTECTED) & (found["now"] == 0))


def _tested(cases: pd.DataFrame, within: list[str]) -> pd.DataFrame:
    """Count the units that got `worse` and `better`, and mark the `sure` drops."""
    keys = ["needs_call", "arm", *within]
    if table.varies(cases, "arm"):  # a drop may be too small to be sure in any one arm
        each = ["needs_call", *within, "unit", "case"]
        pooled = cases.groupby(each, sort=False)[["before", "now"]].mean().reset_index()
        cases = pd.concat([cases, pooled.assign(arm=ALL_ARMS)], ignore_index=True)
    cases = cases.assign(change=cases["now"] - cases["before"], right=cases["before"] >= 0.5)
    groups = cases.groupby(keys, sort=False)
    found = groups.agg(before=("before", "mean"), now=("now", "mean"), cases=("case", "size"))
    found["right_before"] = groups["right"].sum()
    change = cases.groupby([*keys, "unit"], sort=False)["change"].sum().round(9)
    signs = pd.DataFrame({"n": 1, "worse": change < 0, "better": change > 0})
    found = found.join(signs.groupby(keys, sort=False).sum()).reset_index()
    changed = (found["worse"] + found["better"]).to_numpy(int)
    found["difference"] = found["now"] - found["before"]
    found["p"] = bdtrc(found["worse"].to_numpy(int) - 1, changed, 0.5)
    found["alpha"] = ALPHA / _family(0.5**changed)
    return found.assign(sure=(found["p"] <= found["alpha"]) & (found["difference"] < 0))


def _family(least_p: table.Array) -> int:
    """How many tests share `ALPHA`: only those with enough changed cases to ever reach their share.

    Tarone (1990), A modified Bonferroni method for discrete data.
    """
    return next(k for k in range(1, len(least_p) + 2) if (least_p <= ALPHA / k).sum() <= k)


def _detectable(units: int, better: int, alpha: float) -> float:
    """The smallest drop that is sure four times in five, if as many flip each way as got better."""
    flips = min(better / units, 0.5)
    changed = np.arange(1, units + 1)
    least_worse = np.ceil(bdtrik(1 - alpha, changed, 0.5)) + 1

    def power(drop: float) -> float:
        share = min(2 * flips + drop, 1)
        likelihood = np.diff(bdtr(np.arange(units + 1), units, share))
        sure = bdtrc(np.minimum(least_worse - 1, changed), changed, (flips + drop) / share)
        return float(likelihood @ sure)

    drops = np.arange(1, 1 + int(1000 * (1 - 2 * flips))) / 1000
    first = bisect_left(drops, POWER, key=power)
    return float(drops[first]) if first < len(drops) else np.nan
