"""A pass or a fail for a team's CI."""

from pathlib import Path

import pandas as pd

from toolexp import sentences, stats
from toolexp.audit.baseline import is_pass_or_fail
from toolexp.audit.current import Current, run_current
from toolexp.audit.outcome import Check, Section
from toolexp.audit.regressions import hold_against, where
from toolexp.errors import InputError
from toolexp.experiment import Grid
from toolexp.inputs import number, share
from toolexp.plot import words
from toolexp.stats import table

THRESHOLD = 0.9
_AS_GIVEN = "These trials were taken as given. To probe for a changed model, check the grid itself."


def check(
    trials: pd.DataFrame | Grid,
    metric: str = "correct",
    threshold: float | None = None,
    baseline: str | Path | None = None,
    *,
    max_cost_rise: float | str | None = None,
    max_token_rise: float | str | None = None,
    results: str | Path | None = None,
    offline: bool = False,
    fresh: bool = False,
) -> Check:
    """Fail on any unscored trial, a cell below `threshold`, or a sure drop from `baseline`.

    A drop may be overall or for one tool. The rises, as 0.1 or "10%", bound the cost and the
    tokens against the baseline's. Without a baseline, the threshold defaults to 0.9. No-call cases
    under a mode that forces a call fail by definition, and are left out.

    Given a grid, it is run in `results`, and a hosted model's stored replies count only while the
    same version answers. `fresh` asks for all of them again.
    """
    if threshold is None:
        threshold = 0 if baseline else THRESHOLD
    least = number(threshold, 0, 1, name="threshold")
    limits = {"cost": max_cost_rise, "tokens": max_token_rise}
    rises = {k: share(v, f"the rise in {k}") for k, v in limits.items() if v is not None}
    if rises and not baseline:
        raise InputError("a rise in cost or tokens needs a baseline to rise from")
    if baseline and not Path(baseline).is_file():
        raise InputError(f"{baseline}: no such baseline; make one with --save-baseline")
    if fresh and (offline or not isinstance(trials, Grid)):
        raise InputError("fresh asks the models again, so it needs a grid and cannot be offline")

    if isinstance(trials, Grid):
        current, catalogue = run_current(trials, results, offline, fresh), trials.suite.tools
    else:
        current, catalogue = Current(trials, [_AS_GIVEN], []), {}
    found = _on_its_own(_without_forced(current.trials), metric, least)
    if baseline:
        hold_against(found, metric, Path(baseline), rises, catalogue)
    if not baseline or (found.summary["estimate"] < least).any():
        found.sections.insert(0, Section(f"Failed trials: {len(found.failures):,}", found.failures))
    found.notes += current.notes
    found.problems += current.problems
    return found


def _without_forced(trials: pd.DataFrame) -> pd.DataFrame:
    forced = ~trials["tool_choice"].astype(str).str.match("(?i)auto|none")
    kept = trials[trials["needs_call"] | ~forced | (trials["status"] != "ok")]
    if kept.empty:
        raise InputError("every trial forces a call on a case that needs none")
    return kept


def _on_its_own(trials: pd.DataFrame, metric: str, least: float) -> Check:
    """The part of a check that needs no baseline."""
    if not is_pass_or_fail(table.column(trials, metric)):
        raise InputError(f"{metric!r} is not a pass or a fail; use one such as 'correct'")
    summary, factors = stats.summarize(trials, metric), stats.factors(trials)
    failed = trials[metric].isin([False])
    found = Check(
        trials, summary, trials.loc[failed, ["case", *factors, "query", "outcome", "why"]]
    )
    title = f"{words.title(metric)}, {words.scope(summary)}"
    found.sections.append(Section(title, sentences.percentages(summary, metric)))
    for status, reasons in trials[trials["status"] != "ok"].groupby("status")["reason"]:
        found.problems.append(f"{len(reasons)} trials are {status}: {reasons.iloc[0]}")
    if not summary["scored"].any():
        found.problems.append(f"no trial has a value for {metric}")
    low = summary[summary["estimate"] < least - 1e-12]
    for row, arm in zip(low.to_dict("records"), words.labels(low, factors, True), strict=True):
        cell = where(row.get("needs_call", trials["needs_call"].iloc[0]), arm)
        found.problems.append(f"{metric} is {row['estimate']:.1%}, below {least:.1%}, {cell}")
    return found
