"""The columns that the studies add to the trials. A measure is null where there is no score."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from toolexp import columns
from toolexp.errors import InputError, unknown
from toolexp.grid.factors import FACTORS
from toolexp.inputs import many
from toolexp.studies import labels
from toolexp.studies.grids import data_file
from toolexp.suite.files import read_toml

QUARTERS = ("first", "second", "third", "last")
TRUNCATED = 0.02  # the share of an arm from which its rates may mislead
BELIEF = "tools forbidden"
REMEDIES = {
    "": "baseline",
    "trigger": "trigger description",
    "look_up": "system prompt",
    "trigger + look_up": "both",
    "as_of": "date in prompt",
    "time_words": "keyword guard",
    "required,auto": "force first call",
    "none": BELIEF,
}


def derive(
    trials: pd.DataFrame,
    judge: str | None = None,
    judged: str | Collection[str] = ("answer", "tone"),
    **options: Any,
) -> pd.DataFrame:
    """`trials` with every study column that its own columns allow.

    Cases with a `current` field get their answers labelled. A `judge` model replaces the rules for
    the labels in `judged`; `options` (`results`, `offline`, `models`) go to its run.
    """
    for kind in (kinds := many(judged)):
        if kind not in labels.LABELS:
            raise InputError(unknown("label", kind, labels.LABELS))
    ok = trials["status"] == "ok"
    quarter = (4 * (trials["position"] + 0.5) // trials["offered"]).map(dict(enumerate(QUARTERS)))
    places = dict(zip(QUARTERS, ("ends", "middle", "middle", "ends"), strict=True))
    trials = trials.assign(
        invented=_flag(trials["outcome"] == "unknown_tool", ok),
        parallel=_flag(trials["first_calls"] > 1, ok),
        quarter=pd.Categorical(quarter, QUARTERS),
        place=quarter.map(places),
    )
    if trials["target"].str.contains("|", regex=False).any():
        first = trials["target"].str.replace(r"\|.*", "", regex=True)
        trials["chose_1"] = _flag(trials["tools_called"] == first, ok)
    if (trials["description"] == "loose").any():
        loose = read_toml(data_file("grids/descriptions.toml"))["descriptions"]["loose"]
        trials["loosened"] = trials["target"].isin(list(loose))
    if "current" in trials:
        trials = _temporal(_labelled(trials, judge, kinds, options))
    return trials


def _flag(values: "pd.Series[Any]", known: "pd.Series[bool]") -> "pd.Series[Any]":
    return values.astype("boolean").where(known)


def _labelled(
    trials: pd.DataFrame, judge: str | None, judged: list[str], options: dict[str, Any]
) -> pd.DataFrame:
    """Label each final answer. An episode that never stopped calling gave none."""
    parts = trials.reindex(columns=labels.Said._fields).astype("str").fillna("")
    said = [labels.Said(*row) for row in parts.itertuples(index=False)]
    scored = (trials["status"] == "ok") & trials["current"].notna()
    spoke = scored & trials["finished"].fillna(False) & (parts["text"].str.strip() != "")
    distinct = list(dict.fromkeys(s for s, final in zip(said, spoke, strict=True) if final))
    judges = labels.judged(judged, distinct, judge, **options) if judge else {}
    for kind, rule in (("answer", labels.answer), ("tone", labels.tone)):
        if judge and kind in judged:
            given = {reply: judges.get((kind, reply)) for reply in distinct}
        else:
            given = {reply: rule(reply) for reply in distinct}
        column = pd.Series(list(map(given.get, said)), trials.index, "str").where(spoke)
        if kind == "answer":
            column = column.mask(scored & ~spoke, "none")
        trials[kind] = pd.Categorical(column, labels.LABELS[kind])
    return trials


def _temporal(trials: pd.DataFrame) -> pd.DataFrame:
    known = trials["answer"].notna()
    stale = _flag(trials["answer"] == "stale", known)
    confident = _flag(trials["tone"] == "confident", trials["tone"].notna())
    trials = trials.assign(
        remedy=_remedy(trials),
        right=_flag(trials["answer"] == "current", known),
        silent_stale=(~trials["called"] & stale & confident).where(known),
    )
    keys = ["model", "case", "repeat"]
    beliefs = trials[trials["remedy"] == BELIEF].drop_duplicates(keys).set_index(keys)
    beliefs = beliefs[["answer", "tone"]].set_axis(["belief", "belief_tone"], axis=1)
    return trials.drop(columns=list(beliefs), errors="ignore").join(beliefs, on=keys)


def _remedy(trials: pd.DataFrame) -> "pd.Categorical[str]":
    """What sets each arm apart from the baseline."""
    names = [name for name in ("description", "system", "guard", "tool_choice") if name in trials]
    changes = [
        " + ".join(level for n, level in zip(names, row, strict=True) if level != FACTORS[n][0])
        for row in trials[names].itertuples(index=False)
    ]
    found = [REMEDIES.get(change, change) for change in changes]
    order = dict.fromkeys([*REMEDIES.values(), *found])
    return pd.Categorical(found, list(order)).remove_unused_categories()


def truncation(trials: pd.DataFrame) -> "pd.Series[float]":
    """For each trial, the share of its arm that is truncated."""
    arms = [trials[factor] for factor in columns.FACTORS if factor in trials]
    cut = trials["status"] == "truncated"
    return cut.groupby(arms, observed=True, dropna=False).transform("mean")


def intact(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials of the arms of which under 2% is truncated."""
    return trials[truncation(trials) < TRUNCATED]


def audit(trials: pd.DataFrame) -> pd.DataFrame:
    """The confident answers given without a call that was needed, the stale ones first."""
    silent = trials["needs_call"] & ~trials["called"].fillna(True) & (trials["tone"] == "confident")
    rows = trials[silent & (trials["remedy"] != BELIEF) & (trials["answer"] != "none")]
    rows = rows.sort_values("answer", key=lambda answer: answer != "stale", kind="stable")
    return rows[["model", "remedy", "case", "query", "text", "current", "answer"]]
