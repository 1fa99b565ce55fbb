"""Read any table of trials: its scores, its factors and its groups, as integer codes."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolexp.columns import DESIGN, FACTORS, MEASURES, STATUSES
from toolexp.errors import InputError, unknown

Array = NDArray[Any]
Names = str | Sequence[str] | None
Kind = Literal["rate", "count", "number"]

_NUMERIC = ("boolean", "integer", "floating", "mixed-integer-float")
_OUR_MARKS = {"status", "outcome", "request", "shuffle"}
# Elsewhere, a `position` or `reasoning` may be a factor, but these are measured in any table.
_ALWAYS_MEASURED = (
    *("status", "reason", "outcome", "why", "text", "tools_called", "request", "served"),
    *("called", "selected", "correct", "answer_correct", "bfcl_valid", "obeyed"),
    *("cost", "latency", "input_tokens", "output_tokens", "cached_tokens"),
)


def column(trials: pd.DataFrame, name: str) -> "pd.Series[Any]":
    """The column `name`, or an error that gives the nearest one."""
    if name not in trials.columns:
        raise InputError(unknown("column", name, map(str, trials.columns)))
    return trials[name]


def codes(trials: pd.DataFrame, name: str) -> Array:
    """Number a column's levels from 1 in their natural order; "not set" is 0.

    Categories keep their order, numbers are sorted, and text goes by first appearance.
    """
    values = column(trials, name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return np.add(values.cat.codes.to_numpy(), 1, dtype=np.int64)
    found, levels = pd.factorize(values)
    if pd.api.types.infer_dtype(levels) in _NUMERIC:
        rank = levels.argsort().argsort()
        return np.append(len(rank) - rank if name == "needs_call" else rank + 1, 0)[found]
    return found + 1


def optional(trials: pd.DataFrame, name: str) -> Array:
    """Like `codes`, but a column that the table lacks is "not set" throughout."""
    return codes(trials, name) if name in trials else np.zeros(len(trials), np.int64)


def combine(first: Array, *others: Array) -> Array:
    """Number the distinct combinations of several codes from 0, by first appearance."""
    key = first
    for other in others:
        if key.max(initial=0) >= 2**31:
            key = pd.factorize(key)[0]
        key = key * (other.max(initial=0) + 1) + other
    return pd.factorize(key)[0]


def firsts(key: Array) -> Array:
    """The first row of each combination that `combine` numbered."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(key), prepend=-1))


def distinct(cell: Array, values: Array, size: int) -> Array:
    """How many distinct values each of `size` cells holds."""
    return np.bincount(cell[firsts(combine(cell, values))], minlength=size)


def keyed(trials: pd.DataFrame, names: Sequence[str]) -> Array:
    """Number the distinct combinations of these columns."""
    return combine(np.zeros(len(trials), np.int64), *(codes(trials, name) for name in names))


def count(trials: pd.DataFrame, names: Sequence[str]) -> int:
    """How many combinations of these columns occur."""
    return int(keyed(trials, names).max(initial=-1)) + 1


def cells(trials: pd.DataFrame, by: Sequence[str]) -> tuple[Array, pd.DataFrame]:
    """Each row's cell, and the cells' levels in their natural order."""
    key = keyed(trials, by)
    levels = trials[list(by)].iloc[firsts(key)]
    order = np.lexsort([np.arange(len(levels)), *(codes(levels, name) for name in by[::-1])])
    return order.argsort()[key], levels.iloc[order].reset_index(drop=True)


def varies(trials: pd.DataFrame, name: str) -> bool:
    """Whether the table has this column, with more than one level."""
    found = optional(trials, name)
    return bool((found != found[:1]).any())


def listed(names: Names) -> list[str]:
    """No name, one name or several, as a list without repeats."""
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def grouping(trials: pd.DataFrame, by: Names) -> list[str]:
    """The columns in `by`, after `needs_call` where there are both call and no-call cases."""
    names = listed(by)
    split = "needs_call" not in names and varies(trials, "needs_call")
    return ["needs_call", *names] if split else names


def statuses(trials: pd.DataFrame) -> "pd.Series[Any]":
    """Each trial's status, as categories. A trial without one is `ok`."""
    given = column(trials, "status").dropna().unique() if "status" in trials else []
    names = {status: str(status).strip().lower() for status in given}
    if "ok" not in names.values() and (odd := sorted(set(names.values()) - set(STATUSES))):
        raise InputError(f"no trial has the status 'ok': {unknown('status', odd[0], STATUSES)}")
    known = list(dict.fromkeys([*STATUSES, *names.values()]))
    found = pd.factorize(trials["status"])[0] if names else np.full(len(trials), -1)
    lookup = np.array([*map(known.index, names.values()), 0])
    return pd.Series(pd.Categorical.from_codes(lookup[found], pd.Index(known)), trials.index)


def scores(trials: pd.DataFrame, metric: str) -> tuple[Array, Kind]:
    """The metric as floats, NaN where a trial has no score, and what kind of number it is."""
    if trials.empty:
        raise InputError("there are no trials in this table; check any filter on it")
    if column(trials, "case").isna().any():
        raise InputError("some rows have no `case`; every trial needs one")
    given = column(trials, metric)
    try:
        values = given.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(
            f"the metric {metric!r} must be true/false or a number; derive one, as in "
            f"trials.assign(hit=trials[{metric!r}] == ...)"
        ) from None
    values = np.where((statuses(trials) == "ok") & np.isfinite(values), values, np.nan)
    seen = values[~np.isnan(values)]
    declared = MEASURES.get(metric)
    if declared == "Float64" or (seen != seen.round()).any():
        return values, "number"
    return values, "rate" if declared != "Int64" and ((seen == 0) | (seen == 1)).all() else "count"


def factors(trials: pd.DataFrame, given: Sequence[str] = (), metric: str = "") -> list[str]:
    """The factors that vary: toolexp's own, those `given`, and any that the table brings.

    Another column is a factor when it tells a case's trials apart and its levels are dealt over
    the cases far more evenly than chance, which is never so of something that was measured.
    """
    found = [name for name in dict.fromkeys([*FACTORS, *given]) if varies(trials, name)]
    measured = MEASURES if _OUR_MARKS.issubset(trials.columns) else _ALWAYS_MEASURED
    taken = {*FACTORS, *DESIGN, *measured, *given, metric} - {"grid"}
    others = [name for name in trials.columns if name not in taken and _is_flat(trials[name])]
    case = keyed(trials, ["case"])
    while others:
        arm = combine(keyed(trials, found), optional(trials, "repeat"))
        if (trial := combine(case, arm)).max(initial=-1) + 1 == len(trials):
            break
        levels = {name: codes(trials, name) for name in others}
        others = [name for name in others if combine(trial, levels[name]).max() > trial.max()]
        uneven = {name: _unevenness(case, arm, combine(arm, levels[name])) for name in others}
        if not others or min(uneven.values()) > 0.5:
            break
        found.append(min(uneven, key=uneven.__getitem__))
    return found


def _is_flat(values: "pd.Series[Any]") -> bool:
    return values.dtype != object or all(map(pd.api.types.is_scalar, values))


def _unevenness(case: Array, coarse: Array, fine: Array) -> float:
    """The chi-squared of cases against arms per added degree of freedom: 0 if crossed, else ~1."""

    def chi_squared(arm: Array) -> float:
        both = combine(case, arm)
        margins = np.bincount(case)[case] * np.bincount(arm)[arm]
        return len(case) * float((np.bincount(both)[both] / margins).sum() - 1)

    freedom = max(case.max(), 1) * (fine.max() - coarse.max())
    return round(float((chi_squared(fine) - chi_squared(coarse)) / freedom), 9)


def beside(levels: pd.DataFrame, results: dict[str, Any]) -> pd.DataFrame:
    """Put results beside their levels, and refuse to overwrite a column that names a level."""
    if clash := [name for name in results if name in levels]:
        raise InputError(f"the column {clash[0]!r} has the name of a result; rename it first")
    return pd.concat([levels, pd.DataFrame(results, levels.index)], axis=1)
