"""Holding a check's trials against a baseline: their scores, their cost and their tokens."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from toolexp.audit import baseline, drops
from toolexp.audit.outcome import Check, Section
from toolexp.errors import InputError
from toolexp.plot import words

_KINDS = {True: "cases that need a call", False: "no-call cases"}


def where(needs_call: bool | None, arm: str) -> str:
    """As in "on no-call cases (description = v2)"."""
    cases = f"on {_kind(needs_call)}"
    return f"{cases} ({arm})" if arm else cases


def _kind(needs_call: Any) -> str:
    return _KINDS.get(needs_call, "all cases")


def hold_against(
    found: Check, metric: str, path: Path, rises: Mapping[str, float], catalogue: Iterable[str]
) -> None:
    """Add to `found` what changed since the baseline. `rises` bound the cost and the tokens."""
    paired, factors, gone = baseline.beside(found.trials, metric, path)
    paired["arm"] = words.labels(paired, factors, named=True)
    before = paired[f"{metric}_before"]
    # A reply that leaves the metric without the value that it had has not passed.
    lost = before.notna() & paired[metric].isna() & (paired["status"] == "ok")
    paired[f"{metric}_now"] = now = paired[metric].astype(float).mask(lost, 0)
    found.problems += _unpaired(paired[now.notna()], before)
    cases = drops.case_scores(paired, metric)
    if cases.empty:
        return

    found.change, found.tools = drops.overall(cases), drops.by_tool(cases)
    for row in _narrowest(found.change[found.change["sure"]]).to_dict("records"):
        found.problems.append(f"{_fall(row, metric)} {where(row['needs_call'], row['arm'])}")
    found.problems += _broken_tools(found.tools, metric)
    broke = (before == 1) & (now == 0)
    found.newly_failing = paired.loc[broke, ["case", *factors, "query", "target", "why"]]
    worse = found.tools[found.tools["difference"] < 0].sort_values("difference", kind="stable")
    found.sections += [
        Section("Against the baseline, for these tools in these menus", _shown(found.change)),
        Section("Tools that got worse", _shown(worse)),
        Section(f"Newly failing trials: {broke.sum():,}", found.newly_failing),
    ]
    _note_unprotected(found, found.tools, catalogue)
    if new := before[now.notna()].isna().sum():
        found.notes.append(f"Trials that are new or reworded, and so not compared: {new:,}.")
    if gone:
        found.notes.append(f"Cases of the baseline that are no longer in the grid: {gone:,}.")
    for name, limit in rises.items():
        _bound(found, paired[before.notna()], name, limit, path)


def _unpaired(paired: pd.DataFrame, before: "pd.Series[float]") -> list[str]:
    """The arms of which the baseline can say too little."""
    cases = paired.assign(known=paired["case"].where(before.notna()))
    counts = cases.groupby(["needs_call", "arm"], sort=False)[["known", "case"]].nunique()
    return [
        f"only {known} of {total} cases pair with the baseline {where(*arm)}; save a new one"
        for arm, known, total in counts.itertuples()
        if known < total / 2
    ]


def _narrowest(sure: pd.DataFrame) -> pd.DataFrame:
    """A drop in cases taken together is news only if none of their parts shows it."""
    pooled = sure["needs_call"].isna().astype(int) + (sure["arm"] == drops.ALL_ARMS)
    return sure[pooled == pooled.min()]


def _fall(row: Mapping[Any, Any], metric: str) -> str:
    evidence = f"{row['worse']} worse, {row['better']} better, p = {row['p']:.2g}"
    return f"{metric} fell from {row['before']:.1%} to {row['now']:.1%} ({evidence})"


def _broken_tools(tools: pd.DataFrame, metric: str) -> list[str]:
    """One problem for each tool, from the arm in which it fell the most."""
    broken = tools[tools["dead"] | tools["sure"]].sort_values("difference", kind="stable")
    problems = []
    for row in broken.drop_duplicates("tool").to_dict("records"):
        if row["dead"]:
            what = f"had {row['right_before']} of {row['n']} cases right, and now has none"
        else:
            what = _fall(row, metric)
        problems.append(f"{row['tool']}: {what}" + (f" ({row['arm']})" if row["arm"] else ""))
    return problems


def _shown(rows: pd.DataFrame) -> pd.DataFrame:
    shown = pd.DataFrame(index=rows.index)
    if "tool" in rows:
        shown["tool"] = rows["tool"]
    elif rows["needs_call"].nunique() > 1:
        shown["cases"] = rows["needs_call"].map(_kind)
    if rows["arm"].any():
        shown["arm"] = rows["arm"]
    shown[["before", "now"]] = rows[["before", "now"]].map("{:.0%}".format)
    shown[["n", "worse", "better"]] = rows[["n", "worse", "better"]]
    if "detectable" in rows:
        points = (100 * rows["detectable"]).map("{:.0f} points".format)
        shown["smallest detectable drop"] = points.where(rows["detectable"].notna(), "none")
    return shown


def _note_unprotected(found: Check, tools: pd.DataFrame, catalogue: Iterable[str]) -> None:
    needed = found.trials["target"].dropna().drop_duplicates().str.split("+").explode()
    alternatives = set(needed.str.split("|").explode())
    caseless = [name for name in catalogue if name not in alternatives]
    protected = tools.loc[tools["right_before"] >= drops.PROTECTED, "tool"]
    found.unprotected = sorted({*needed, *caseless} - set(protected))
    if found.unprotected:
        found.notes.append(
            f"Not protected, with under {drops.PROTECTED} cases right in the baseline: "
            f"{', '.join(found.unprotected)}."
        )


def _bound(found: Check, paired: pd.DataFrame, name: str, limit: float, path: Path) -> None:
    """Compare the cost or the tokens of the trials that both runs have, arm by arm."""
    earlier = [f"{column}_before" for column in baseline.SPENT[name]]
    if paired[earlier].isna().all(axis=None):
        raise InputError(f"{path} has no {name} to compare with; save a new baseline that has")
    sides = {"before": paired[earlier], "now": paired[baseline.SPENT[name]].astype(float)}
    spent = pd.DataFrame({side: part.sum(axis=1, skipna=False) for side, part in sides.items()})
    if unknown := spent.isna().any(axis=1).sum():
        found.problems.append(f"{unknown:,} trials have no known {name}, so no rise can be bounded")
        return
    for arm, before, now in spent.groupby(paired["arm"], sort=False).mean().itertuples():
        rise = now / before - 1 if before else math.inf if now else 0
        amount = "${:.6f}" if name == "cost" else "{:,.0f}"
        text = f"mean {name} of a trial went from {amount.format(before)} to {amount.format(now)}"
        text += f" ({arm})" if arm else ""
        if rise > limit + 1e-9:
            found.problems.append(f"{text}: {rise:+.1%}, above the limit of {limit:+.1%}")
        else:
            found.notes.append(f"The {text}: {rise:+.1%}.")
