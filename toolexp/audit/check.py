"""A pass or a fail for a team's CI."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from toolexp.columns import FACTORS
from toolexp.errors import InputError
from toolexp.inputs import number
from toolexp.stats import detectable, summarize
from toolexp.suite.files import read_records

THRESHOLD = 0.9
_SAME_CASE = ["case", "query", "needs_call"]
_LISTED = 30


@dataclass(frozen=True)
class Check:
    """`problems` say why the check failed. `change` is the paired difference from the baseline."""

    problems: list[str]
    summary: pd.DataFrame
    failures: pd.DataFrame
    change: pd.DataFrame | None

    @property
    def passed(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        parts = []
        if len(self.failures):
            listed = self.failures.head(_LISTED).to_string(index=False, max_colwidth=70)
            cut = f", of which the first {_LISTED}" if len(self.failures) > _LISTED else ""
            parts.append(f"Failed trials: {len(self.failures):,}{cut}")
            parts.append(listed)
        parts.append(self.summary.round(3).to_string(index=False))
        if self.change is not None:
            parts.append("Against the baseline:")
            parts.append(self.change.round(3).to_string(index=False))
            parts += [_reach(row) for _, row in self.change.iterrows()]
        return "\n\n".join([*parts, "\n".join(f"FAILED: {p}" for p in self.problems) or "PASSED"])


def check(
    trials: pd.DataFrame,
    metric: str = "correct",
    threshold: float | None = None,
    baseline: str | Path | None = None,
) -> Check:
    """Fail on any unscored trial, a cell below `threshold`, or a significant drop from `baseline`.

    Without a baseline, the threshold defaults to 0.9. No-call cases under a mode that forces a
    call fail by definition, and are left out.
    """
    forced = ~trials["tool_choice"].astype(str).str.match("(?i)auto|none")
    trials = trials[trials["needs_call"] | ~forced | (trials["status"] != "ok")]
    if trials.empty:
        raise InputError("every trial forces a call on a case that needs none")
    summary = summarize(trials, metric)
    if not pd.api.types.is_bool_dtype(trials[metric]):
        raise InputError(f"{metric!r} is not a pass or a fail; use one such as 'correct'")
    if threshold is None:
        threshold = 0 if baseline else THRESHOLD
    least = number(threshold, 0, 1, name="threshold")
    unscored = trials[trials["status"] != "ok"].groupby("status")["reason"]
    problems = [f"{len(why)} trials are {status}: {why.iloc[0]}" for status, why in unscored]
    if not summary["scored"].any():
        problems.append(f"no trial has a value for {metric}")
    for _, row in summary[summary["estimate"] < least].iterrows():
        problems.append(f"{metric} is {row['estimate']:.1%}, below {least:.1%}, {_where(row)}")
    change = None
    if baseline is not None:
        both, cells = _beside(trials, metric, Path(baseline))
        change = detectable(both, metric, "run", "baseline", by=cells)
        change = change.drop(columns=["run", "baseline"])
        problems += _regressions(change, both, ["needs_call", *cells], metric)
    shown = ["case", *_varying(trials), "query", "outcome", "why"]
    return Check(problems, summary, trials.loc[~trials[metric].fillna(True), shown], change)


def save_baseline(trials: pd.DataFrame, path: str | Path) -> None:
    """Write the scores that a later `check` compares with, as JSON Lines."""
    if (trials["status"] != "ok").any():
        raise InputError("a baseline needs every trial scored; it was not saved")
    kept = [*_SAME_CASE, "target", "cluster", "shuffle", "repeat", *FACTORS]
    scores = list(trials.select_dtypes("boolean"))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    trials.filter(list(dict.fromkeys(kept + scores))).to_json(path, orient="records", lines=True)


def _beside(trials: pd.DataFrame, metric: str, path: Path) -> tuple[pd.DataFrame, list[str]]:
    """The baseline and the trials in one table, and the factors that they are paired on."""
    before = pd.DataFrame([record for _, record in read_records(path)])
    if lacking := {*_SAME_CASE, metric} - set(before):
        raise InputError(f"{path}: not a saved baseline: it has no {min(lacking)!r}")
    # A reworded case is another case. A factor with one level on each side, such as the model,
    # may be the very thing that changed.
    paired = list(dict.fromkeys(_varying(before) + _varying(trials)))
    about = trials.filter([*_SAME_CASE, "target", "cluster", "shuffle"]).drop_duplicates()
    before = before.reindex(columns=[*_SAME_CASE, *paired, "repeat", metric])
    before = before.merge(about, on=_SAME_CASE)
    if before.empty:
        raise InputError(f"{path}: none of its cases is in this grid; save a new baseline")
    now = trials.reindex(columns=list(before))
    both = pd.concat([before.assign(run="baseline"), now.assign(run="now")], ignore_index=True)
    return both.astype({metric: "boolean"}), paired


def _regressions(
    change: pd.DataFrame, both: pd.DataFrame, cells: list[str], metric: str
) -> Iterator[str]:
    """The significant drops, and the cells of which the baseline can say too little."""
    now = both[both["run"] == "now"].groupby(cells, dropna=False, observed=True)["case"].nunique()
    if "needs_call" not in change:  # a comparison has it only where there are both kinds of case
        change = change.assign(needs_call=both["needs_call"].iloc[0])
    keys = dict.fromkeys(cells[1:], str)
    rows = now.reset_index().astype(keys).merge(change.astype(keys), how="left", on=cells)
    for _, row in rows.fillna({"pairs": 0}).iterrows():
        if row["pairs"] < row["case"] / 2:
            few = f"only {row['pairs']:.0f} of {row['case']} cases pair with the baseline"
            yield f"{few} {_where(row)}; save a new one"
        elif row["difference"] < 0 and not row["p"] >= 0.05:
            drop = f"{metric} fell by {-100 * row['difference']:.1f} points (p = {row['p']:.2g})"
            yield f"{drop} {_where(row)}"


def _varying(trials: pd.DataFrame) -> list[str]:
    return [name for name in FACTORS if name in trials and trials[name].nunique() > 1]


def _where(row: "pd.Series[float]") -> str:
    cases = "on cases that need a call" if row.get("needs_call", True) else "on no-call cases"
    levels = ", ".join(f"{name}={row[name]}" for name in FACTORS if name in row)
    return f"{cases} with {levels}" if levels else cases


def _reach(row: "pd.Series[float]") -> str:
    if pd.isna(row["detectable"]):
        return f"No drop could reliably be detected {_where(row)}: add cases."
    points = f"{100 * row['detectable']:.0f} points"
    return f"The smallest detectable drop (80% power) {_where(row)} is {points}."
