"""A baseline: saved scores, and each of today's trials beside its own."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from toolexp.columns import FACTORS
from toolexp.errors import InputError
from toolexp.stats import declared, table
from toolexp.suite.files import read_records

_SAME_CASE = ["case", "query", "needs_call"]
SPENT = {"cost": ["cost"], "tokens": ["input_tokens", "output_tokens"]}
_SPENDING = [column for columns in SPENT.values() for column in columns]


def save_baseline(trials: pd.DataFrame, path: str | Path) -> None:
    """Write the scores that a later `check` compares with, as JSON Lines.

    Every true/false column is a score. Costs and tokens are kept too.
    """
    if (trials["status"] != "ok").any():
        raise InputError("a baseline needs every trial scored; it was not saved")
    trials = declared.completed(trials)
    scores = [name for name in trials if is_pass_or_fail(trials[name])]
    kept = [*_SAME_CASE, "repeat", *declared.named(trials), *scores, *_SPENDING, "factors"]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    trials.filter(list(dict.fromkeys(kept))).to_json(path, orient="records", lines=True)


def is_pass_or_fail(scores: "pd.Series[bool]") -> bool:
    return pd.api.types.infer_dtype(scores) == "boolean"


class Paired(NamedTuple):
    trials: pd.DataFrame  # with `<column>_before` for the metric and the spending
    factors: list[str]  # that tell the arms apart
    gone: int  # cases that only the baseline has


def beside(trials: pd.DataFrame, metric: str, path: Path) -> Paired:
    """Each trial with its own scores in the baseline.

    A reworded case is another case, and has nulls there. A factor with one level on each side,
    such as the model, may be the very thing that changed, and so makes no arms.
    """
    before = pd.DataFrame([record for _, record in read_records(path)])
    if lacking := set(_SAME_CASE) - set(before):
        raise InputError(f"{path}: not a saved baseline: it has no {min(lacking)!r}")
    if metric not in before:
        raise InputError(f"{path}: this baseline has no scores for {metric!r}; save a new one")
    now = declared.completed(trials)
    saved = [name for name in FACTORS if name in before]
    arms = list(dict.fromkeys([*declared.factors(before, saved), *declared.varying(now)]))
    if "n_tools" in arms and "n_tools" in before:
        before["n_tools"] = _resized(before["n_tools"], now["n_tools"])
    keys = [*_SAME_CASE, *arms, "repeat"]
    both = declared.completed(pd.concat([before.filter(keys), now.filter(keys)]))
    trial = table.keyed(both, list(both.columns))
    measured = before.reindex(columns=[metric, *_SPENDING]).astype(float).add_suffix("_before")
    earlier = measured.groupby(trial[: len(before)]).mean().reindex(trial[len(before) :])
    if earlier.isna().all(axis=None) and not before["query"].isin(now["query"]).any():
        raise InputError(f"{path}: none of its cases is in this grid; save a new baseline")
    paired = pd.concat([part.reset_index(drop=True) for part in (now, earlier)], axis=1)
    gone = set(before["case"]) - set(now["case"])
    return Paired(paired, [name for name in arms if name in now], len(gone))


def _resized(before: "pd.Series[int]", now: "pd.Series[int]") -> "pd.Series[int]":
    """A tool that is added or removed changes the size of "all", which is still the same arm."""
    resized = before.replace(before.max(), now.max())
    one_to_one = resized.nunique() == before.nunique()
    return resized if one_to_one and set(resized.dropna()) == set(now.dropna()) else before
