"""The studies' own figures, for their notebooks and for `toolexp publish`."""

import pandas as pd
from matplotlib.axes import Axes

from toolexp import plot
from toolexp.grid.factors import FACTORS
from toolexp.studies.derived import BELIEF, derive, intact
from toolexp.studies.grids import is_study

# Right picks out of 400 BFCL items, by the nominal number of tools. Recomputed from the replies
# in github.com/itea1001/bfcl-thousand-tools-01 (Apache-2.0).
PUBLISHED = {
    "GPT-4o": {16: 393, 32: 390, 64: 388, 128: 380, 256: 354, 512: 316},
    "Grok-4": {16: 396, 32: 393, 64: 394, 128: 386, 256: 375, 512: 330, 1024: 286},
}
_ITEMS = 400


def beside_published(trials: pd.DataFrame) -> Axes:
    """The tool count curve beside that of two frontier models on other cases and tools."""
    source = "bfcl-thousand-tools-01"
    rows = (
        {"case": item, "model": model, "n_tools": size, "selected": item < right, "source": source}
        for model, picks in PUBLISHED.items()
        for size, right in picks.items()
        for item in range(_ITEMS)
    )
    kept = ["case", "model", "n_tools", "selected", "status", "target", "date"]
    own = trials[[*kept, "shuffle", "unit", "deal"]]
    both = pd.concat([own.assign(source="this study"), pd.DataFrame(rows)], ignore_index=True)
    return plot.curve(both, "selected", "n_tools", "model", "source", chance=True)


def figures(trials: pd.DataFrame) -> dict[str, Axes]:
    """By name, what a study's grid publishes besides the figures that every grid gets."""
    if not is_study(trials) or not (trials["status"] == "ok").any():
        return {}
    name, trials = trials["grid"].iloc[0], derive(trials)
    if name == "tool_count":
        for side in {"distractors", "retrieval"} & set(trials):
            trials = trials[trials[side] == FACTORS[side][0]]
        largest = trials[trials["n_tools"] == trials["n_tools"].max()]
        return {"position": plot.curve(largest, "selected", "quarter", "model")}
    if name == "temporal":
        tried = trials.groupby("model", observed=True)["remedy"].transform("nunique")
        offered = intact(trials[(trials["remedy"] != BELIEF) & (tried == tried.max())])
        changed = offered[offered["needs_call"]]
        if changed.empty:
            return {}
        return {
            "silent_stale": plot.curve(changed, "silent_stale", "remedy", "model", "kind"),
            "remedies": plot.tradeoff(offered, "right", "called", "remedy", "model"),
        }
    manners = ["serial:2", "parallel:2+padded"]
    if name == "self_conditioning" and set(manners) <= set(trials.get("history", ())):
        both, by = trials[trials["history"].isin(manners)], ["model", "kind"]
        return {"conditioning": plot.forest(both, "parallel", "history", manners[0], by)}
    return {}
