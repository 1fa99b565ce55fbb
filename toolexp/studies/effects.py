"""The claims table: each claim's effect on each model, measured and given a verdict."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolexp.errors import InputError, unknown
from toolexp.experiment import replay
from toolexp.inputs import many
from toolexp.paths import results_dir
from toolexp.stats import interval, paired, table
from toolexp.studies.claim import Claim, read_claims, verdict
from toolexp.studies.derived import derive
from toolexp.studies.grids import STUDIES, Models, grid, is_study

COLUMNS = (
    *("study", "id", "claim", "model", "contrast", "baseline_rate", "estimate", "low", "high"),
    *("n", "dropped", "direction", "smallest", "verdict"),
)


class Effect(NamedTuple):
    """A claim's level minus its baseline, with what its interval is made from."""

    baseline_rate: float = np.nan
    estimate: float = np.nan
    centre: float = np.nan
    error: float = np.nan
    df: float = np.nan
    n: int = 0
    dropped: int = 0


def claims(
    model: Models | None = None,
    studies: str | Sequence[str] = tuple(STUDIES),
    results: str | Path | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """Run the `studies` on `model` and give `verdicts`. Without a model, read what is recorded.

    `changes` are keywords of `Grid`, such as `max_cost`, which holds for each grid.
    """
    if strangers := [study for study in many(studies) if study not in STUDIES]:
        raise InputError(unknown("study", strangers[0], STUDIES))
    names, root = [name for study in many(studies) for name in STUDIES[study]], results_dir(results)
    if model is None:
        return verdicts(*(replay(root / n) for n in names if (root / n / "run.json").exists()))
    tables = []
    for name in names:
        tables.append(trials := grid(name, model, **changes).run(root))
        if len(failed := trials[trials["status"].isin(["error", "missing"])]):
            raise InputError(
                f"{name}: {len(failed):,} trials got no reply ({failed['reason'].iloc[0]}). "
                "The other replies are kept, so calling again resumes"
            )
    return verdicts(*tables)


def verdicts(*tables: pd.DataFrame) -> pd.DataFrame:
    """A row for each claim on these study grids and each model that has run the whole grid.

    `estimate` is the level's rate minus the baseline's. Its interval is Bonferroni-adjusted, so
    that a study's intervals for one model hold together 95% of the time, and it covers whatever
    the truncated trials might have scored.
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
    return trials.drop(columns="needs_call").assign(case=trials[claim.same])


def _effect(claim: Claim, trials: pd.DataFrame) -> Effect:
    if trials[claim.factor].nunique() < 2:  # the levels are the model's own, and it never varied
        return Effect()
    return (_paired if claim.paired else _unpaired)(claim, trials)


def _extremes(claim: Claim, trials: pd.DataFrame) -> Iterator[Effect]:
    """The effect if every cut-off trial had gone against the level, and if all had gone for it.

    Replies are not cut off at random: those that loop are the likeliest to have been wrong.
    """
    cut, at_level = trials["status"] == "truncated", trials[claim.factor] == claim.level
    for guess in (~at_level, at_level) if cut.any() else ():
        scores = {claim.metric: trials[claim.metric].mask(cut, guess)}
        yield _effect(claim, trials.assign(status=trials["status"].mask(cut, "ok"), **scores))


def _paired(claim: Claim, trials: pd.DataFrame) -> Effect:
    levels = (paired.level_code(trials, claim.factor, x) for x in (claim.baseline, claim.level))
    pairs, _ = paired.Arms(trials, claim.metric, claim.factor, []).pair(*levels)
    found = paired.contrasts(trials, claim.metric, claim.factor, claim.baseline, None, None)
    row = found.inner.iloc[0]
    return Effect(
        pairs.dropna(subset="b")["a"].mean(),
        *(row[name] for name in ("difference", "centre", "error", "df", "n", "dropped")),
    )


def _unpaired(claim: Claim, trials: pd.DataFrame) -> Effect:
    """Agresti and Caffo's interval, on each side's effective n."""
    values, _ = table.scores(trials, claim.metric)
    side, scored = (trials[claim.factor] == claim.level).to_numpy(int), ~np.isnan(values)
    ids = interval.identities(trials, None)[:, scored]
    found = interval.spread(side[scored], 2, values[scored], ids)
    size = found.effective + 2
    rate = (found.mean * found.effective + 1) / size
    return Effect(
        baseline_rate=found.mean[0],
        estimate=found.mean[1] - found.mean[0],
        centre=rate[1] - rate[0],
        error=np.sqrt((rate * (1 - rate) / size).sum()),
        df=found.df.min(),
        n=found.units.min(),
        dropped=int((~scored).sum()),
    )


def _row(claim: Claim, model: str, trials: pd.DataFrame, alpha: float) -> dict[str, Any]:
    effect = _effect(claim, trials)
    ends = [
        each.centre + side * float(interval.critical(np.array(each.df), alpha)) * each.error
        for each in (effect, *_extremes(claim, trials))
        for side in (-1, 1)
    ]
    low, high = np.clip([np.min(ends), np.max(ends)], -1, 1)
    about = {"study": claim.study, "claim": claim.text, "model": model, "contrast": claim.contrast}
    found = {"low": low, "high": high, "verdict": verdict(claim, effect.baseline_rate, low, high)}
    return claim.model_dump() | about | effect._asdict() | found
