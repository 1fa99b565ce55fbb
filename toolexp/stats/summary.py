"""An estimate and an interval for each cell, with an account of every trial left out."""

import numpy as np
import pandas as pd

from toolexp.columns import FACTORS
from toolexp.stats import interval, table
from toolexp.stats.defaults import with_defaults
from toolexp.stats.table import Array, Names


def summarize(
    trials: pd.DataFrame, metric: str = "correct", by: Names = None, cluster: str | None = None
) -> pd.DataFrame:
    """Average `metric` in each cell of `by` (default: the factors that vary), with 95% intervals.

    Call and no-call cases always get separate rows; drop `needs_call` to pool them. Each case
    counts once, `n` is the number of independent units, and `scored` of `planned` trials have a
    score. `violations` counts replies that broke the mode. Only where they apply, there are also
    a count for each unscored status, the `worst` and `best` rate that those trials allow,
    `mixed_served` (the cell mixes versions of one model) and `unbalanced` (the rows average over
    different levels of other factors, so use `compare`).
    """
    trials = with_defaults(trials)
    values, kind = table.scores(trials, metric)
    names = table.grouping(trials, table.factors(trials, metric=metric) if by is None else by)
    cell, out = table.cells(trials, names)
    ids, scored, size = interval.identities(trials, cluster), ~np.isnan(values), len(out)
    found = interval.spread(cell[scored], size, values[scored], ids[:, scored])
    if kind == "rate":
        low, high = interval.rate_interval(found)
    else:
        error = interval.number_error(found, kind, np.abs(values[scored]).max(initial=0))
        margin = interval.critical(found.df) * error
        floor = -np.inf if (values < 0).any() else 0
        low, high = np.maximum(found.mean - margin, floor), found.mean + margin

    def count(rows: Array) -> Array:
        return np.bincount(cell[rows], minlength=size)

    status = table.statuses(trials)
    ok = (status == "ok").to_numpy()
    result = {
        "estimate": found.mean.clip(0, 1) if kind == "rate" else found.mean,
        "low": low,
        "high": high,
        "n": found.units,
        "scored": found.rows,
        "planned": np.bincount(cell),
    }
    gaps = {name: count((status == name).to_numpy()) for name in status.cat.categories[1:]}
    gaps["no_value"] = count(ok & ~scored)
    result |= {name: counts for name, counts in gaps.items() if counts.any()}
    # Beside a status, a null in an `ok` trial means that the metric does not apply to it.
    due = scored | ~ok | ("status" not in trials)
    if kind == "rate" and (due & ~scored).any():
        weight, cases = interval.case_weights(cell[due], ids[0, due], size)
        for name, fill in (("worst", 0), ("best", 1)):
            total = np.bincount(cell[due], weight * np.nan_to_num(values[due], nan=fill), size)
            result[name] = np.where(cases > 0, total, np.nan)
    if "obeyed" in trials:
        result["violations"] = count(trials["obeyed"].to_numpy(float, na_value=np.nan) == 0)
    flags = {
        "mixed_served": _mixed_served(trials, cell, size),
        "unbalanced": _unbalanced(trials, names, cell, size),
    }
    result |= {name: flag for name, flag in flags.items() if flag.any()}
    return table.beside(out, result)


def _mixed_served(trials: pd.DataFrame, cell: Array, size: int) -> Array:
    served, model = table.optional(trials, "served"), table.optional(trials, "model")
    cell, model, served = cell[served > 0], model[served > 0], served[served > 0]
    versions = table.distinct(cell, table.combine(model, served), size)
    return versions > table.distinct(cell, model, size)


def _unbalanced(trials: pd.DataFrame, by: list[str], cell: Array, size: int) -> Array:
    # A factor for which a column of the user's is merely a label is not averaged over.
    label = table.keyed(trials, [name for name in by if name not in (*FACTORS, "needs_call")])
    others = [table.codes(trials, name) for name in FACTORS if name in trials and name not in by]
    arm = table.combine(
        0 * cell, *(o for o in others if table.combine(label, o).max() > label.max())
    )
    kind = table.optional(trials, "needs_call")
    lacking = table.distinct(cell, arm, size)[cell] < table.distinct(kind, arm, 3)[kind]
    return np.bincount(cell, np.isin(kind, kind[lacking]), size) > 0
