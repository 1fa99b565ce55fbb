"""The claims table: each claim's effect on each model, measured and given a verdict."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolexp.errors import InputError, unknown
from toolexp.experiment import replay
from toolexp.inputs import many
from toolexp.paths import results_dir
from toolexp.stats import contrast, declared, interval, paired, table, units
from toolexp.stats.pairing import Arms
from toolexp.stats.variance import clustered_mean
from toolexp.studies.claim import Claim, read_claims, verdict
from toolexp.studies.derived import derive
from toolexp.studies.grids import STUDIES, Models, grid, is_study

COLUMNS = (
    *("study", "id", "claim", "model", "contrast", "baseline_rate", "estimate", "low", "high"),
    *("n", "dropped", "direction", "smallest", "verdict", "holds_for"),
)


class Effect(NamedTuple):
    """A claim's level minus its baseline, and an interval that allows for unscored trials."""

    baseline_rate: float = np.nan
    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    n: int = 0
    dropped: int = 0
    holds_for: str = ""


def claims(
    model: Models | None = None,
    studies: str | Sequence[str] = tuple(STUDIES),
    results: str | Path | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """Run the `studies` on `model` and give `verdicts`. Without a model, read what is recorded.

    `changes` are keywords of `Grid`, such as `max_cost`, which holds for all the grids together.
    """
    if strangers := [study for study in many(studies) if study not in STUDIES]:
        raise InputError(unknown("study", strangers[0], STUDIES))
    names, root = [name for study in many(studies) for name in STUDIES[study]], results_dir(results)
    if model is None:
        return verdicts(*(replay(root / n) for n in names if (root / n / "run.json").exists()))
    tables = []
    for name in names:
        tables.append(trials := grid(name, model, **changes).run(root))
        if "left" in trials.attrs:
            changes["max_cost"] = trials.attrs["left"]
        if len(failed := trials[trials["status"].isin(["error", "missing"])]):
            raise InputError(
                f"{name}: {len(failed):,} trials got no reply ({failed['reason'].iloc[0]}). "
                "The other replies are kept, so calling again resumes"
            )
    return verdicts(*tables)


def verdicts(*tables: pd.DataFrame) -> pd.DataFrame:
    """A row for each claim on these study grids and each model that has run the whole grid.

    `estimate` is the level's rate minus the baseline's. A claim fixes its direction beforehand,
    and can be wrongly supported or wrongly contradicted but not both, so each end of its interval
    is a one-sided bound. They are Bonferroni-adjusted, so that a study's verdicts on one model are
    all right 95% of the time, and cover whatever the unscored trials might have scored.
    """
    listed, rows = read_claims(), []
    family = Counter(claim.study for claim in listed)
    for trials in tables:
        if not is_study(trials):
            continue
        own = [claim for claim in listed if claim.grid == trials["grid"].iloc[0]]
        trials = trials if "parallel" in trials else derive(trials)
        answered = ~trials["status"].isin(["error", "missing"])
        replies = answered.groupby(trials["model"], observed=True).agg(["sum", "size"])
        for claim in own:
            for model in replies.index[replies["sum"] == replies["size"].max()]:
                sides = _sides(claim, trials[trials["model"] == model])
                if sides is not None:
                    rows.append(_row(claim, model, sides, interval.ALPHA / family[claim.study]))
    return pd.DataFrame(rows, columns=COLUMNS)


def _sides(claim: Claim, trials: pd.DataFrame) -> pd.DataFrame | None:
    """The trials that a claim compares, or None if the design lacks one of its arms."""
    if not {claim.factor, *claim.where} <= set(trials):
        return None
    for name, values in {**claim.where, claim.factor: [claim.baseline, claim.level]}.items():
        trials = trials[trials[name].isin(many(values))]
    if claim.paired and trials[claim.factor].nunique() < 2:
        return None
    return trials.drop(columns="needs_call")


def _paired(claim: Claim, trials: pd.DataFrame, tail: float) -> Effect:
    arms = Arms(trials, claim.metric, [claim.factor], pair=claim.same)
    found = paired.differences(arms, claim.baseline)
    row = found.join(contrast.limits(found, tail)[["least", "most"]]).iloc[0]
    if not row["pairs"]:
        return Effect(dropped=row["dropped"])
    return Effect(*row[["first", "mean", "least", "most", "n", "dropped", "holds_for"]])


def _unpaired(claim: Claim, trials: pd.DataFrame, tail: float) -> Effect:
    trials = declared.completed(trials)
    values, _ = table.scores(trials, claim.metric)
    at_level = (trials[claim.factor] == claim.level).to_numpy(int)
    rows = units.sampling(trials, [], None).assign(cell=at_level, value=values)
    seen = clustered_mean(rows.dropna(subset="value"))
    if len(seen) < 2:
        return Effect(dropped=int(rows["value"].isna().sum()))
    # As if every unscored trial had gone against the level, and as if all had gone for it.
    unknown = table.unknown_scores(trials, values)
    extremes = [rows.assign(value=np.where(unknown, s, values)) for s in (1 - at_level, at_level)]
    found = [seen, *(clustered_mean(each.dropna(subset="value")) for each in extremes)]
    ends = [end for each in found for end in interval.unpaired_difference(each, tail)]
    return Effect(
        baseline_rate=seen["mean"][0],
        estimate=seen["mean"][1] - seen["mean"][0],
        low=np.min(ends),
        high=np.max(ends),
        n=seen["units"].min(),
        dropped=int(rows["value"].isna().sum()),
        holds_for=units.holds_for(rows.assign(cell=0), None)[0],
    )


def _row(claim: Claim, model: str, trials: pd.DataFrame, tail: float) -> dict[str, Any]:
    effect = (_paired if claim.paired else _unpaired)(claim, trials, tail)
    low, high = np.clip([effect.low, effect.high], -1, 1)
    about = {"study": claim.study, "claim": claim.text, "model": model, "contrast": claim.contrast}
    found = {"low": low, "high": high, "verdict": verdict(claim, effect.baseline_rate, low, high)}
    return claim.model_dump() | about | effect._asdict() | found
