"""Read any table of trials: its scores, and its levels and groups as integer codes."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from toolexp.columns import MEASURES, STATUSES
from toolexp.errors import InputError, unknown
from toolexp.stats.groups import Array as Array
from toolexp.stats.groups import Groups

Names = str | Sequence[str] | None
Kind = Literal["rate", "count", "number"]

_NUMERIC = ("boolean", "integer", "floating", "mixed-integer-float")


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


def level_code(trials: pd.DataFrame, factor: str, level: object) -> int:
    """The code of a level that the table holds; a null stands for "not set"."""
    levels = pd.Series(column(trials, factor).array, codes(trials, factor)).drop_duplicates()
    if pd.isna([level])[0]:
        matches = levels.isna()
    else:
        # Beside a word such as "default", numbers are held as text, whole ones without a point.
        text = str(int(level) if isinstance(level, float) and level.is_integer() else level)
        matches = levels.astype(object).isin([level, text])
    if not matches.any():
        raise InputError(unknown(f"level of {factor}", level, map(str, levels)))
    return int(levels.index[matches][0])


def keyed(trials: pd.DataFrame, names: Sequence[str]) -> Array:
    """Number the distinct combinations of these columns from 0, by first appearance."""
    if not names:
        return np.zeros(len(trials), np.int64)
    return Groups(*(codes(trials, name) for name in names)).of_row


def firsts(key: Array) -> Array:
    """Marks the first row of each combination that `keyed` numbered."""
    return ~pd.Series(key).duplicated().to_numpy()


def count(trials: pd.DataFrame, names: Sequence[str]) -> int:
    """How many combinations of these columns occur."""
    return int(keyed(trials, names).max(initial=-1)) + 1


def cells(trials: pd.DataFrame, by: Sequence[str]) -> tuple[Array, pd.DataFrame]:
    """Each row's cell, and the cells' levels in their natural order."""
    key = keyed(trials, by)
    levels = trials[list(by)][firsts(key)]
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


def unknown_scores(trials: pd.DataFrame, values: Array) -> Array:
    """The trials that have no score though they could have had one: a pass or a fail.

    Beside a status, a null in an `ok` trial means that the metric does not apply to it.
    """
    if "status" not in trials:
        return np.asarray(np.isnan(values))
    return (statuses(trials) != "ok").to_numpy()


def beside(levels: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Put results beside their levels, and refuse to overwrite a column that names a level."""
    if clash := [name for name in results if name in levels]:
        raise InputError(f"the column {clash[0]!r} has the name of a result; rename it first")
    return pd.concat([levels, results], axis=1)
