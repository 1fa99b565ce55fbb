"""An estimate and an interval for each cell, with an account of every trial left out."""

import numpy as np
import pandas as pd

from toolexp.stats import declared, interval, table, units
from toolexp.stats.table import Array, Kind, Names
from toolexp.stats.variance import case_weights, clustered_mean


def summarize(
    trials: pd.DataFrame,
    metric: str = "correct",
    by: Names = None,
    cluster: str | None = None,
    *,
    factors: Names = None,
) -> pd.DataFrame:
    """Average `metric` in each cell of `by` (default: the factors that vary), with 95% intervals.

    Call and no-call cases always get separate rows; drop `needs_call` to pool them. Each case
    counts once, `n` is the number of independent units, and `scored` of `planned` trials have a
    score. `holds_for` says what the interval speaks of, and `violations` counts replies that broke
    the mode. Only where they apply, there are also a count for each unscored status, the `worst`
    and `best` rate that those trials allow, `mixed_served` (the cell mixes versions of one model)
    and `unbalanced` (the rows average over different levels of other factors, so use `compare`).
    A table made elsewhere declares its `factors`.
    """
    trials = declared.completed(trials)
    varied = declared.varying(trials, factors)
    names = table.grouping(trials, varied if by is None else by)
    trials = declared.distinct(trials, metric, [*varied, *names, *table.listed(cluster)])
    declared.one_query_each(trials, names)
    values, kind = table.scores(trials, metric)
    cell, levels = table.cells(trials, names)
    rows = units.sampling(trials, names, cluster).assign(cell=cell, value=values)

    found = clustered_mean(rows.dropna(subset="value"))
    result = _estimates(found, kind, rows["value"]).reindex(levels.index)
    result["n"] = found["units"].reindex(levels.index, fill_value=0)
    result["scored"] = found["rows"].reindex(levels.index, fill_value=0)
    result["planned"] = np.bincount(cell)
    result = result.join(_gaps(trials, rows))
    unknown = table.unknown_scores(trials, values)
    if kind == "rate" and unknown.any():
        result = result.join(_bounds(rows[unknown | rows["value"].notna()]))
    if "obeyed" in trials:
        result["violations"] = _tally(trials["obeyed"].to_numpy(float, na_value=np.nan) == 0, cell)
    flags = {
        "mixed_served": _mixed_served(trials, cell),
        "unbalanced": _unbalanced(trials, varied, names, cell),
    }
    result = result.assign(**{name: flag for name, flag in flags.items() if flag.any()})
    result["holds_for"] = units.holds_for(rows, cluster)
    return table.beside(levels, result)


def _estimates(found: pd.DataFrame, kind: Kind, values: "pd.Series[float]") -> pd.DataFrame:
    estimate = found["mean"].to_frame("estimate")
    if kind == "rate":
        return estimate.clip(0, 1).join(interval.rate_interval(found))
    error = interval.number_error(found, kind == "count", values.abs().max())["error"]
    margin = interval.critical(found["df"]) * error
    floor = -np.inf if (values < 0).any() else 0
    return estimate.assign(low=(found["mean"] - margin).clip(floor), high=found["mean"] + margin)


def _tally(marked: Array, cell: Array) -> Array:
    return np.bincount(cell[marked], minlength=cell.max() + 1)


def _gaps(trials: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The trials without a score, by cause. A cause that never occurs has no column."""
    status = table.statuses(trials)
    causes = {name: (status == name).to_numpy() for name in status.cat.categories[1:]}
    causes["no_value"] = (status == "ok").to_numpy() & rows["value"].isna().to_numpy()
    cell = rows["cell"].to_numpy()
    return pd.DataFrame({name: _tally(lost, cell) for name, lost in causes.items() if lost.any()})


def _bounds(due: pd.DataFrame) -> pd.DataFrame:
    """The rate if every unscored trial had failed, and if every one had passed (Manski 1989)."""
    filled = pd.DataFrame({"worst": due["value"].fillna(0), "best": due["value"].fillna(1)})
    return filled.mul(case_weights(due), axis=0).groupby(due["cell"]).sum()


def _mixed_served(trials: pd.DataFrame, cell: Array) -> Array:
    codes = {name: table.optional(trials, name) for name in ("model", "served")}
    versions = pd.DataFrame({"cell": cell, **codes}).drop_duplicates().query("served > 0")
    mixed = versions.loc[versions.duplicated(["cell", "model"]), "cell"]
    return np.isin(np.arange(cell.max() + 1), mixed)


def _unbalanced(trials: pd.DataFrame, varied: list[str], by: list[str], cell: Array) -> Array:
    """Whether, among cells of the same kind of case, some lack a setting that others pool."""
    # A factor for which a column of the user's is merely a label is not averaged over.
    labels = [name for name in by if name not in (*varied, "needs_call")]
    pooled = [
        name
        for name in varied
        if name not in by and table.count(trials, [*labels, name]) > table.count(trials, labels)
    ]
    kind = table.optional(trials, "needs_call")
    settings = pd.DataFrame({"cell": cell, "kind": kind, "setting": table.keyed(trials, pooled)})
    settings = settings.drop_duplicates()
    in_cell = settings.groupby("cell")["setting"].transform("size")
    in_kind = settings.groupby("kind")["setting"].transform("nunique")
    uneven = (in_cell < in_kind).groupby(settings["kind"]).transform("any")
    return uneven.groupby(settings["cell"]).any().to_numpy()
