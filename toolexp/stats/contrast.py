"""From each case's difference or slope to an estimate, an interval, a p-value and a verdict."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr

from toolexp.errors import InputError, unknown
from toolexp.stats import interval, table, units
from toolexp.stats.pairing import Arms
from toolexp.stats.variance import clustered_mean

Direction = Literal["higher", "lower"]
MIXED = "mixes versions of a model"
_BOUNDS = ("worst", "best")
_CARRIED = ["step", "level_row", "confounded", "from", "to"]  # alike in all of a row's series


def against_baseline(
    arms: Arms, factor: str, baseline: object, series: Callable[[int, int], pd.DataFrame]
) -> pd.DataFrame:
    """`estimate` for each other level of `factor`, from `series(baseline's code, level's code)`.

    `level_row` and `baseline_row` point to a trial of each.
    """
    codes, first_row = np.unique(table.codes(arms.trials, factor), return_index=True)
    if len(codes) < 2:
        raise InputError(f"{factor!r} has only one level in this table: nothing to compare")
    base = codes[0] if baseline is None else table.level_code(arms.trials, factor, baseline)
    others = zip(codes[codes != base], first_row[codes != base], strict=True)
    parts = [series(base, code).assign(level=code, level_row=row) for code, row in others]
    found = estimate(arms, pd.concat(parts, ignore_index=True))
    return found.assign(baseline_row=first_row[codes == base][0])


def estimate(arms: Arms, series: pd.DataFrame) -> pd.DataFrame:
    """For each `cell` and `level` of `Arms.series`: `clustered_mean`, a `centre` and an `error`.

    Where trials are unscored, the same with the prefixes `worst_` and `best_`: as if all those had
    gone against a rise, and all for it (Manski 1989, Anatomy of the selection problem).
    A series' `step` is its value when a yes/no score changes all the way along it.
    """
    complete = series["value"].notna()
    series = series.assign(
        pairs=complete,
        dropped=series["matched"] & ~complete,
        unmatched=~series["matched"],
        identical=series["identical"] & complete,
        first=series["first"].where(complete),
    )
    rows = series.groupby(["cell", "level"])
    found = rows[["pairs", "dropped", "unmatched", "identical", "mixed_served"]].sum()
    found = found.join(rows[[name for name in _CARRIED if name in series]].first())
    found = found.assign(first=rows["first"].mean()).reset_index()
    series["cell"] = rows.ngroup()  # from here on, a row of `found`

    def centred(column: str) -> pd.DataFrame:
        means = clustered_mean(series.assign(value=series[column]).dropna(subset="value"))
        step = found["step"][means.index]
        if arms.kind == "rate":
            return means.join(interval.rate_difference(means, step))
        largest = arms.rows["value"].abs().max()
        return means.join(interval.number_error(means, arms.kind == "count", largest, step))

    found = found.join(centred("value"))
    found["n"] = found["units"].fillna(0).astype(int)
    found["holds_for"] = units.holds_for(series, arms.cluster)
    for bound in _BOUNDS if (series["best"] > series["worst"]).any() else ():
        found = found.join(
            centred(bound)[["mean", "centre", "error", "df"]].add_prefix(f"{bound}_")
        )
    return found


def limits(found: pd.DataFrame, tail: Any) -> pd.DataFrame:
    """The interval that leaves `tail` on each side, and the `least` and `most` that it could
    reach whatever the unscored trials had scored."""

    def end(prefix: str, side: int) -> "pd.Series[float]":
        margin = interval.critical(found[f"{prefix}df"], tail) * found[f"{prefix}error"]
        return pd.Series(found[f"{prefix}centre"] + side * margin)

    ends = pd.DataFrame({"low": end("", -1), "high": end("", 1)})
    if "worst_mean" not in found:
        return ends.assign(least=ends["low"], most=ends["high"])
    least = np.fmin(ends["low"], end("worst_", -1))
    most = np.fmax(ends["high"], end("best_", 1))
    return ends.assign(least=least, most=most)


def tested(found: pd.DataFrame, direction: Direction | None, reach: Any) -> pd.DataFrame:
    """`found` with `p`, `low`, `high`, a `verdict`, and the `tail` at which each row was tested.

    The rows of one `cell` are a family. An estimate can be no further from zero than `reach`.
    """
    if direction not in (None, "higher", "lower"):
        raise InputError(unknown("direction", direction, ["higher", "lower"]))
    t = found["centre"] / found["error"]
    toward = {None: t.abs(), "higher": t, "lower": -t}[direction]
    sides = 2 if direction is None else 1
    raw = (sides * stdtr(found["df"], -toward)).clip(1e-300, 1)
    adjusted = _holm(raw, found["cell"])
    # Widening each interval by its p-value's factor makes the two agree.
    tail = (interval.ALPHA * raw / adjusted).fillna(interval.ALPHA) / sides
    ends = limits(found, tail)
    if direction == "higher":
        ends[["high", "most"]] = np.inf
    if direction == "lower":
        ends[["low", "least"]] = -np.inf
    measured = found["pairs"] > 0
    sure = {"higher": measured & (ends["least"] > 0), "lower": measured & (ends["most"] < 0)}
    return found.assign(
        p=adjusted.clip(upper=1),
        low=_within(ends["low"], -reach, np.fmax).where(measured),
        high=_within(ends["high"], reach, np.fmin).where(measured),
        verdict=np.select(list(sure.values()), list(sure), "unsettled"),
        tail=tail,
    )


def _within(end: "pd.Series[float]", reach: Any, nearer: Any) -> "pd.Series[float]":
    """An end that is unknown, as with one unit, is as far as the estimate can reach."""
    bounded = pd.Series(nearer(end, reach))
    return bounded.mask(end.isna() & np.isinf(bounded))


def _holm(raw: "pd.Series[float]", family: "pd.Series[int]") -> "pd.Series[float]":
    """Holm (1979), A simple sequentially rejective multiple test procedure; not capped at 1."""
    raw = raw.sort_values(kind="stable")
    still_open = raw.groupby(family).rank(method="max", ascending=False)
    return (raw * still_open).groupby(family).cummax().sort_index()


def reported(arms: Arms, found: pd.DataFrame, name: str, counts: list[str]) -> pd.DataFrame:
    """The columns that users see, with the estimate under `name`."""
    shown = found[["mean", "low", "high", "p", "verdict", "n", *counts]]
    shown = shown.rename(columns={"mean": name})
    for bound in _BOUNDS if "worst_mean" in found else ():
        shown[bound] = found[f"{bound}_mean"].fillna(found["mean"])
    shown["holds_for"] = found["holds_for"]
    shown["note"] = [_note(arms, row) for row in found.itertuples()]
    return shown


def labelled(
    arms: Arms, found: pd.DataFrame, factor: str | None, result: pd.DataFrame
) -> pd.DataFrame:
    """`result` beside its groups, and beside the levels of `factor` and their baseline."""
    levels = arms.cells.iloc[found["cell"]].reset_index(drop=True)
    if factor is not None:
        levels[factor] = arms.trials[factor].iloc[found["level_row"]].array
        result.insert(0, "baseline", arms.trials[factor].iloc[found["baseline_row"]].array)
    return table.beside(levels, result)


def _note(arms: Arms, row: Any) -> str:
    in_doubt = row.p < interval.ALPHA and row.verdict == "unsettled"
    notes = {
        "no complete pairs": not row.pairs,
        "paired by cluster": arms.pair == "cluster",
        f"identical requests in {row.identical} of {row.pairs} pairs": row.identical,
        f"the arms also differ in {row.confounded}": row.confounded,
        MIXED: row.mixed_served,
        "the unscored trials could undo this": in_doubt,
    }
    return "; ".join(note for note, applies in notes.items() if applies)
