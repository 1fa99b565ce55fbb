"""The one figure that suits a grid."""

from math import prod

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from toolexp.plot import words
from toolexp.plot.axes import MAX_LEVELS
from toolexp.plot.canvas import COLOURS
from toolexp.plot.curves import curve
from toolexp.stats import declared, table
from toolexp.stats.table import Names

MAX_FACETS = 8


def overview(trials: pd.DataFrame, metric: str = "correct", *, factors: Names = None) -> Axes:
    """A `curve` whose x, colour and facets come from the factors that vary.

    Factors that do not fit are pooled, and the figure says so.
    """
    trials, names = design(declared.declare(trials, factors))
    if not names:
        return curve(trials if "model" in trials else trials.assign(model="all"), metric, "model")
    size = {name: table.count(trials, [name]) for name in names}

    def suits_x(name: str) -> tuple[int, ...]:
        number = trials[name].dtype.kind in "if"
        return size[name] <= MAX_LEVELS, name == "n_tools", name != "model", number, size[name]

    x = max(names, key=suits_x)
    rest = [name for name in names if name != x]
    few = [name for name in rest if size[name] <= 2 * len(COLOURS)]
    hue = sorted(few, key=lambda name: (name != "model", name != "description"))[:1]
    facet: list[str] = []
    for name in rest:
        if name not in hue and prod(size[other] for other in [*facet, name]) <= MAX_FACETS:
            facet.append(name)
    return curve(trials, metric, x, hue, facet)


def design(trials: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The table and the columns that tell its arms apart.

    In a grid that is far from a full cross, such as one that varies one factor at a time, a new
    `arm` column stands for every factor but the model, and names what differs from the baseline.
    """
    names = declared.factors(trials)
    others = [name for name in names if name != "model"]
    if table.count(trials, others) > 0.8 * prod(table.count(trials, [name]) for name in others):
        return trials, names
    cell, levels = table.cells(trials, others)
    parts = pd.DataFrame({name: words.labels(levels, [name], named=True) for name in others})
    usual = [parts[name].value_counts(sort=False).idxmax() for name in others]
    differs = parts.to_numpy() != np.array(usual)
    base = ", ".join(str(label) for label in usual if not str(label).endswith(" not set"))
    baseline = f"baseline ({base})" if base else "baseline"
    labels = [
        ", ".join(row[odd]) or baseline for row, odd in zip(parts.to_numpy(), differs, strict=True)
    ]
    order = np.lexsort([differs.argmax(axis=1), differs.sum(axis=1)])
    arm = pd.Categorical(labels, list(dict.fromkeys(labels[i] for i in order))).take(cell)
    return trials.assign(arm=arm), [*(name for name in names if name == "model"), "arm"]
