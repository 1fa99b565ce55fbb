"""Which drops from a baseline are sure: overall, and for each tool.

The question is how these very tools do in these very menus, so the evidence is the cases that got
worse against those that got better: McNemar's (1947) exact test, one-sided.
"""

from bisect import bisect_left

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc, bdtrik

from toolexp.stats import table
from toolexp.stats.power import POWER

ALPHA = 0.02
"""The chance of a false alarm overall, and that for any tool. It leaves 1% for dead tools."""
PROTECTED = 4  # right cases from which a tool that gets none right fails the check
ALL_ARMS = "all together"


def case_scores(paired: pd.DataFrame, metric: str) -> pd.DataFrame:
    """For each case in each `arm`, its score `before` and `now` over the repeats that both ran."""
    scores = paired[["needs_call", "arm", "target", "case"]].assign(
        before=paired[f"{metric}_before"], now=paired[f"{metric}_now"]
    )
    both = scores.dropna(subset=["before", "now"])
    return _means(both, ["needs_call", "arm", "target", "case"])


def overall(cases: pd.DataFrame) -> pd.DataFrame:
    """A row for each arm and kind of case, with the smallest `detectable` drop.

    Where there are both kinds, a null `needs_call` stands for the two together.
    """
    if table.varies(cases, "needs_call"):
        cases = pd.concat([cases, cases.assign(needs_call=None)], ignore_index=True)
    found = _tested(cases, [])
    rows = found[["n", "better", "alpha"]].itertuples(index=False)
    return found.assign(detectable=[_detectable(*row) for row in rows])


def by_tool(cases: pd.DataFrame) -> pd.DataFrame:
    """A row for each arm and `tool`. A case that needs several tools counts once for each."""
    named = cases.dropna(subset="target")
    named = named.assign(tool=named["target"].str.split("+")).explode("tool")
    found = _tested(named.drop_duplicates(["arm", "case", "tool"]), ["tool"])
    return found.assign(dead=(found["right_before"] >= PROTECTED) & (found["now"] == 0))


def _means(scores: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return scores.groupby(keys, sort=False, dropna=False)[["before", "now"]].mean().reset_index()


def _tested(cases: pd.DataFrame, within: list[str]) -> pd.DataFrame:
    """Count the cases that got `worse` and `better`, and mark the `sure` drops."""
    if table.varies(cases, "arm"):  # a drop may be too small to be sure in any one arm
        pooled = _means(cases, ["needs_call", *within, "case"])
        cases = pd.concat([cases, pooled.assign(arm=ALL_ARMS)], ignore_index=True)
    change = (cases["now"] - cases["before"]).round(9)
    cases = cases.assign(n=1, worse=change < 0, better=change > 0)
    cases["right_before"] = cases["before"] >= 0.5
    groups = cases.groupby(["needs_call", "arm", *within], sort=False, dropna=False)
    counts = groups[["n", "worse", "better", "right_before"]].sum()
    found = pd.concat([groups[["before", "now"]].mean(), counts], axis=1).reset_index()
    worse, better = found["worse"].to_numpy(int), found["better"].to_numpy(int)
    found["difference"] = found["now"] - found["before"]
    found["p"] = bdtrc(worse - 1, worse + better, 0.5)
    found["alpha"] = ALPHA / _family(better)
    return found.assign(sure=(found["p"] <= found["alpha"]) & (found["difference"] < 0))


def _family(better: table.Array) -> table.Array:
    """For each test, how many share `ALPHA` with it: itself, and the others that are noisy.

    Only a test with six or more changed cases can raise a false alarm, so Tarone (1990), A modified
    Bonferroni method for discrete data, counts no others. But then more damage elsewhere could
    excuse a drop. By chance, nine in ten of those tests have two cases that got better, so we count
    these instead.
    """
    noisy = better >= 2
    return np.asarray(1 + noisy.sum() - noisy)


def _detectable(cases: int, better: int, alpha: float) -> float:
    """The smallest drop that is sure four times in five, if as many flip each way as got better."""
    flips = min(better / cases, 0.5)
    changed = np.arange(1, cases + 1)
    least_worse = np.ceil(bdtrik(1 - alpha, changed, 0.5)) + 1

    def power(drop: float) -> float:
        share = min(2 * flips + drop, 1)
        likelihood = np.diff(bdtr(np.arange(cases + 1), cases, share))
        sure = bdtrc(np.minimum(least_worse - 1, changed), changed, (flips + drop) / share)
        return float(likelihood @ sure)

    drops = np.arange(1, 1 + int(1000 * (1 - 2 * flips))) / 1000
    first = bisect_left(drops, POWER, key=power)
    return float(drops[first]) if first < len(drops) else np.nan
