"""What a paired comparison can and cannot tell: detectable drops, cases needed, tool capacity."""

import numpy as np
import pandas as pd

from toolexp.stats import interval, table
from toolexp.stats.defaults import with_defaults
from toolexp.stats.paired import Contrasts, contrasts
from toolexp.stats.table import Array, Names

Z_POWER = 0.8416212335729143  # 80% power


def detectable(
    trials: pd.DataFrame,
    metric: str,
    factor: str,
    baseline: object = None,
    by: Names = None,
    cluster: str | None = None,
) -> pd.DataFrame:
    """`compare`'s table plus `detectable`: the smallest drop that it finds four times in five.

    It is null where even the largest possible drop could go unseen.
    """
    found = contrasts(trials, metric, factor, baseline, by, cluster)
    inner = found.inner
    if found.kind == "rate":
        drops = np.arange(1, 1001) / 1000
        smallest = _first(drops, _powered(found, drops, inner[["n"]].to_numpy()))
    else:
        t = interval.critical(inner["df"].to_numpy(), inner["alpha"].to_numpy())
        smallest = (t + Z_POWER) * inner["error"].to_numpy()
    return found.table.assign(detectable=smallest)


def cases_needed(
    trials: pd.DataFrame,
    metric: str,
    factor: str,
    baseline: object = None,
    by: Names = None,
    cluster: str | None = None,
    difference: float | None = None,
) -> pd.DataFrame:
    """`compare`'s table plus `cases_needed`: how many such cases, in all, find `difference`.

    That is at 80% power, for the observed difference by default. It is null for a difference of 0.
    """
    found = contrasts(trials, metric, factor, baseline, by, cluster)
    inner = found.inner if difference is None else found.inner.assign(sought=difference)
    sought = inner[["difference" if difference is None else "sought"]].abs().to_numpy()
    units = np.unique(np.geomspace(2, 1e7, 2000).round())
    needed = _first(units, _powered(found, sought, units)) * inner["cases"] / inner["n"]
    return found.table.assign(cases_needed=needed.apply(np.ceil).astype("Int64"))


@np.errstate(all="ignore")
def _powered(found: Contrasts, change: Array, units: Array) -> Array:
    """Whether `compare` would find `change` with so many units, at the noise seen so far."""
    seen, n, variance, error, alpha = (
        found.inner[[name]].to_numpy() for name in ("difference", "n", "variance", "error", "alpha")
    )
    df = found.inner[["df"]].to_numpy() * (units - 1) / (n - 1)
    t = interval.critical(df, alpha)
    if found.kind != "rate":
        return np.asarray(change >= (t + Z_POWER) * error * np.sqrt(n / units))
    # A change in a rate brings disagreements of its own: swap the observed one's for them.
    noise = np.maximum(variance * n - np.abs(seen) * (1 - np.abs(seen)), 0)
    variance = (noise + change * (1 - change)) / units
    shrink, error = interval.padded(change, variance, units, 1)
    return np.asarray(shrink * (change - Z_POWER * np.sqrt(variance)) >= t * error)


def _first(options: Array, enough: Array) -> Array:
    return np.where(enough.any(axis=1), options[enough.argmax(axis=1)], np.nan)


def capacity(
    trials: pd.DataFrame, metric: str, margin: float = 0.05, by: Names = None
) -> pd.DataFrame:
    """How many tools a model copes with, as a range, in each cell of `by`.

    Each size is paired with the `smallest`. Up to `within`, every 95% interval rules out a drop
    of more than `margin`; `beyond` is the first size that surely drops more, or null if none up
    to the `largest` does. `by` defaults to the other factors that vary.
    """
    trials = with_defaults(trials)
    trials = trials[table.column(trials, "n_tools").notna()].astype({"n_tools": int})
    others = [name for name in table.factors(trials, metric=metric) if name != "n_tools"]
    cell, groups = table.cells(trials, table.grouping(trials, others if by is None else by))
    rows = {}
    for number, part in trials.groupby(cell):
        if not table.varies(part, "n_tools"):
            continue
        found = contrasts(part, metric, "n_tools", None, None, None)
        sizes, inner = found.table["n_tools"], found.inner
        reach = interval.critical(inner["df"].to_numpy()) * inner["error"]
        smallest = part["n_tools"].min()
        within = max([smallest, *sizes[(inner["centre"] - reach >= -margin).cummin()]])
        beyond = sizes[inner["centre"] + reach < -margin].min()
        measured = inner["pairs"].any()
        rows[number] = (
            smallest,
            within if measured else None,
            beyond,
            sizes.max(),
            inner["n"].max(),
        )
    columns = ["smallest", "within", "beyond", "largest", "n"]
    ranges = pd.DataFrame(list(rows.values()), list(rows), columns).astype("Int64")
    return groups.join(ranges, how="inner").reset_index(drop=True)
