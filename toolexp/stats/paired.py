"""Paired differences between the levels of one factor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from toolexp.columns import FACTORS
from toolexp.errors import InputError, unknown
from toolexp.stats import interval, table
from toolexp.stats.defaults import with_defaults
from toolexp.stats.table import Array, Kind, Names


def level_code(trials: pd.DataFrame, factor: str, level: object) -> int:
    """The code of a level that the table holds; a null stands for "not set"."""
    found = table.codes(trials, factor)
    rows = table.firsts(table.combine(found))
    names = dict(zip(found[rows], trials[factor].iloc[rows], strict=True))
    unset = pd.isna([level])[0]
    if unset and 0 in names:
        return 0
    # Beside a word such as "default", numbers are held as text, and whole ones without a point.
    text = str(int(level) if isinstance(level, float) and level.is_integer() else level)
    for wanted in () if unset else (level, text):
        for code, name in names.items():
            if code and name == wanted:
                return int(code)
    raise InputError(unknown(f"level of {factor}", level, map(str, names.values())))


class Arms:
    """The trials of each level of a factor, ready to pair on the case and every other factor."""

    def __init__(self, trials: pd.DataFrame, metric: str, factor: str, by: list[str]) -> None:
        self.values, self.kind = table.scores(trials, metric)
        self.factor, self.level = factor, table.codes(trials, factor)
        found = [name for name in table.factors(trials, [factor, *by], metric) if name != "grid"]
        self.others = {n: table.codes(trials, n) for n in dict.fromkeys(found + by) if n != factor}
        self.by, self.case = by, table.codes(trials, "case")
        self.request = table.optional(trials, "request")

    def pair(self, a: int, b: int) -> tuple[pd.DataFrame, list[str]]:
        """A row for each case and setting that either level ran, and what else sets them apart.

        `a` and `b` are means over the scored repeats; `row_a` and `row_b` point to a trial, or are
        -1. A user's own column may be a label for other factors, which then cannot be held fixed.
        """
        rows = np.flatnonzero((self.level == a) | (self.level == b))
        side = (self.level[rows] == b).astype(int)
        others = {name: found[rows] for name, found in self.others.items()}
        labelled = [] if self.factor in FACTORS else [n for n in others if n not in self.by]
        apart = [
            n for n in labelled if not np.isin(others[n][side == 0], others[n][side == 1]).any()
        ]
        setting = table.combine(0 * rows, *(others[name] for name in others if name not in apart))
        pair = table.combine(setting, self.case[rows])
        slot, size = 2 * pair + side, 2 * (pair.max() + 1)
        values, row = self.values[rows], np.full(size, -1)
        np.maximum.at(row, slot, rows)
        request = np.full(size, np.inf)
        np.fmin.at(request, slot, np.where(self.request[rows] > 0, self.request[rows], np.nan))
        with np.errstate(invalid="ignore"):
            total = np.bincount(slot, np.nan_to_num(values), size)
            mean = total / np.bincount(slot, ~np.isnan(values), size)
        ran = np.bincount(2 * setting + side, minlength=2 * (setting.max() + 1)).reshape(-1, 2)
        pairs = {
            "a": mean[::2],
            "b": mean[1::2],
            "row_a": row[::2],
            "row_b": row[1::2],
            "matched": ran.min(axis=1)[setting[table.firsts(pair)]] > 0,
            "identical": (request[::2] == request[1::2]) & np.isfinite(request[::2]),
        }
        return pd.DataFrame(pairs), apart


@dataclass
class Contrasts:
    """`compare`'s table, and the numbers behind each of its rows."""

    table: pd.DataFrame
    kind: Kind
    inner: pd.DataFrame


def compare(
    trials: pd.DataFrame,
    metric: str,
    factor: str,
    baseline: object = None,
    by: Names = None,
    cluster: str | None = None,
) -> pd.DataFrame:
    """Each level of `factor` minus `baseline` (default: the first level), in each group of `by`.

    Repeats are averaged, then paired on the case and every other factor. Call and no-call cases
    are separate groups. `p` is Holm-adjusted within a group, and the 95% interval is widened to
    match, so it excludes zero exactly when `p` < 0.05. `n` counts independent units and `pairs`
    the complete pairs. `dropped` pairs lack a score on one side, `unmatched` ones belong to a
    setting that only one level ran, and `identical` ones sent the same requests on both sides.
    """
    return contrasts(trials, metric, factor, baseline, by, cluster).table


def contrasts(
    trials: pd.DataFrame, metric: str, factor: str, baseline: object, by: Names, cluster: str | None
) -> Contrasts:
    """Do the work of `compare`."""
    trials = with_defaults(trials)
    names = table.grouping(trials, by)
    if factor in names:
        raise InputError(f"cannot compare levels of {factor!r} within groups of {factor!r}")
    arms = Arms(trials, metric, factor, names)
    present = np.flatnonzero(np.bincount(arms.level)).tolist()
    if len(present) < 2:
        raise InputError(f"{factor!r} has only one level in this table: nothing to compare")
    base = present[0] if baseline is None else level_code(trials, factor, baseline)
    cell, groups = table.cells(trials, names)
    ids = interval.identities(trials, cluster)
    parts = [_contrast(arms, base, b, cell, len(groups), ids) for b in present if b != base]
    inner = pd.concat(parts).sort_values("cell", kind="stable", ignore_index=True)

    centre, error, df = (inner[name].to_numpy() for name in ("centre", "error", "df"))
    raw = np.clip(2 * stdtr(df, -np.abs(centre / error)), 1e-300, 1)
    adjusted = _holm(pd.Series(raw), inner["cell"])
    inner["alpha"] = np.nan_to_num(interval.ALPHA * raw / adjusted, nan=interval.ALPHA)
    margin = interval.critical(df, inner["alpha"].to_numpy()) * error
    low, high = centre - margin, centre + margin
    if arms.kind == "rate":
        measured = np.where(inner["pairs"] > 0, 1, np.nan)
        low, high = np.fmax(low, -1) * measured, np.fmin(high, 1) * measured
    levels = groups.iloc[inner["cell"]].reset_index(drop=True)
    levels[factor] = trials[factor].iloc[inner["row"]].array
    result = {
        "baseline": trials[factor].iloc[[int(np.argmax(arms.level == base))] * len(inner)].array,
        "difference": inner["difference"],
        "low": low,
        "high": high,
        "p": np.minimum(adjusted, 1),
        **{name: inner[name] for name in ("n", "pairs", "dropped", "unmatched", "identical")},
        "note": [_note(row) for row in inner.itertuples()],
    }
    return Contrasts(table.beside(levels, result), arms.kind, inner)


def _contrast(arms: Arms, a: int, b: int, cell: Array, size: int, ids: Array) -> pd.DataFrame:
    """Level `b` minus level `a`, in every cell that has both."""
    pairs, apart = arms.pair(a, b)
    row_a, row_b, matched = (pairs[name].to_numpy() for name in ("row_a", "row_b", "matched"))
    change = (pairs["b"] - pairs["a"]).to_numpy()
    home, whole = cell[np.maximum(row_a, row_b)], ~np.isnan(change)
    shared = np.where(ids[:, row_b] > 0, ids[:, row_b], ids[:, row_a])
    shared[3] = table.combine(ids[3, row_a], ids[3, row_b])  # either arm's menus matter
    found = interval.spread(home[whole], size, change[whole], shared[:, whole])
    if arms.kind == "rate":
        # Repeats must not thin out the two added cases: a case that differs may be yet unseen.
        evidence = np.minimum(np.maximum(found.effective, found.units), found.cases)
        shrink, error = interval.padded(found.mean, found.variance, evidence, 1)
        centre = found.mean * shrink
    else:
        largest = np.abs(np.nan_to_num(arms.values)).max()
        centre, error = found.mean, interval.number_error(found, arms.kind, largest)
    result: dict[str, Any] = {
        "cell": np.arange(size),
        "row": row_b.max(),
        "difference": found.mean,
        "centre": centre,
        "error": error,
        "variance": found.variance,
        "df": found.df,
        "n": found.units,
        "cases": found.cases,
        "pairs": found.rows,
        "dropped": np.bincount(home[matched & ~whole], minlength=size),
        "unmatched": np.bincount(home[~matched], minlength=size),
        "identical": np.bincount(home[pairs["identical"] & whole], minlength=size),
        "apart": ", ".join(apart),
    }
    has_a, has_b = (np.bincount(home, row >= 0, size) > 0 for row in (row_a, row_b))
    return pd.DataFrame(result)[has_a & has_b]


def _holm(raw: "pd.Series[float]", group: "pd.Series[int]") -> Array:
    """Holm's step-down adjustment within each group, not yet capped at 1."""
    raw = raw.sort_values(kind="stable")
    scaled = raw * raw.groupby(group).rank(method="max", ascending=False)
    return scaled.groupby(group).cummax().sort_index().to_numpy()


def _note(row: Any) -> str:
    notes = {
        "no complete pairs": not row.pairs,
        f"identical requests in {row.identical} of {row.pairs} pairs": row.identical,
        f"the arms also differ in {row.apart}": row.apart,
    }
    return "; ".join(note for note, applies in notes.items() if applies)
