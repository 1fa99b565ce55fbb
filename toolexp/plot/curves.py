"""Figures with a panel for each facet and a colour for each series: `curve` and `tradeoff`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.transforms import offset_copy

from toolexp.errors import InputError
from toolexp.plot import words
from toolexp.plot.canvas import COLOURS, FAINT, GREY, Canvas, look, wrap
from toolexp.stats import summarize, table
from toolexp.stats.table import Array, Names

MAX_PANELS, MAX_SERIES, MAX_LEVELS = 36, 56, 200


class Layout:
    """Which panel and series each row of a summary belongs to."""

    def __init__(self, cells: pd.DataFrame, hue: list[str], facet: list[str], one: bool) -> None:
        if one and facet:
            raise InputError("`facet` needs a figure of its own: leave out `ax`")
        kinds = ["needs_call"] if "needs_call" in cells and "needs_call" not in hue + facet else []
        self.hue, kinds = (hue + kinds, []) if one else (hue, kinds)
        self.series, levels = table.cells(cells, self.hue)
        self.labels = words.labels(levels, self.hue)
        colour, colours = table.cells(levels, hue)
        self.looks = [look(number) for number in np.take(_slots(colours), colour)]
        if self.hue != hue:
            for style, needed in zip(self.looks, levels["needs_call"].fillna(True), strict=True):
                style |= {} if needed else {"markerfacecolor": "w", "linestyle": "--"}
        (kind, kinds_at), (side, sides) = table.cells(cells, kinds), table.cells(cells, facet)
        across = len(sides) if facet else len(kinds_at)
        self.columns = -(-across // -(-across // 4))
        stride = -(-len(sides) // self.columns) * self.columns if facet else 1
        self.panel, self.rows = kind * stride + side, len(kinds_at) * stride // self.columns
        if self.rows * self.columns > MAX_PANELS or len(levels) > MAX_SERIES:
            raise InputError(f"a figure holds {MAX_PANELS} panels and {MAX_SERIES} series at most")
        heads = zip(words.labels(cells, kinds), words.labels(cells, facet, True), strict=True)
        parts, width = [[part for part in head if part] for head in heads], 84 // self.columns
        joint = " · " if all(len(" · ".join(head)) <= width for head in parts) else "\n"
        titles = [joint.join(wrap(part, width) for part in head) for head in parts]
        self.titles = dict(zip(self.panel, titles, strict=True))

    def dress(self, canvas: Canvas, xlabel: str, ylabel: str) -> None:
        """Title the panels, hide the empty ones, and label the outer axes."""
        for number, ax in enumerate(canvas.axes):
            ax.set_visible(number in self.titles)
            ax.set_title(self.titles.get(number, ""), loc="left")
            if number + self.columns not in self.titles:
                ax.set_xlabel(xlabel)
                ax.xaxis.set_tick_params(labelbottom=True)
            if number % self.columns == 0:
                ax.set_ylabel(ylabel)

    def key(self, canvas: Canvas) -> None:
        """Add the legend, if there is anything to tell apart."""
        if self.hue:
            handles = [Line2D([], [], linewidth=0, **style) for style in self.looks]
            names = [words.title(name) for name in self.hue if name != "needs_call"]
            canvas.legend(handles, self.labels, ", ".join(names))


def _slots(levels: pd.DataFrame) -> list[int]:
    """A category keeps its colour when a filter has removed others."""
    if levels.shape[1] == 1 and isinstance(dtype := levels.dtypes.iloc[0], pd.CategoricalDtype):
        slots = levels.iloc[:, 0].cat.codes
        if len(dtype.categories) <= len(COLOURS) and slots.min() >= 0:
            return slots.tolist()
    return list(range(len(levels)))


def curve(
    trials: pd.DataFrame,
    metric: str,
    x: str,
    hue: Names = None,
    facet: Names = None,
    ax: Axes | None = None,
    chance: bool = False,
    cluster: str | None = None,
) -> Axes:
    """`metric` against `x`, with 95% intervals: lines if `x` is a number, otherwise dots.

    Call and no-call cases get a panel each (in a given `ax`, a series each). With several panels
    the first Axes is returned; `ax.figure.axes` has them all. `chance` draws one over `n_tools`.
    """
    hues, facets = table.listed(hue), table.listed(facet)
    shown = list(dict.fromkeys([x, *hues, *facets]))
    cells, kind = summarize(trials, metric, shown, cluster), table.scores(trials, metric)[1]
    layout = Layout(cells, hues, facets, ax is not None)
    step, levels = table.cells(cells, [x])
    numeric = levels[x].dtype.kind in "iuf" and bool(levels[x].notna().all())
    if len(levels) > MAX_LEVELS:
        raise InputError(f"{x!r} has {len(levels)} levels, too many to draw; bin or filter it")
    places = levels[x].to_numpy(float) if numeric else np.arange(len(levels))
    ticks, count = words.labels(levels, [x]), len(layout.looks)
    room = 84 // layout.columns // len(ticks)
    sideways = not numeric and (len(ticks) == 1 or max(map(len, ticks)) > room)
    tall = 2.8 if layout.rows == 1 else 2.0
    if sideways:
        ticks = [wrap(tick, 36) for tick in ticks]
        lines = max(tick.count("\n") for tick in ticks) + 1
        tall = 0.5 + len(ticks) * max(0.1 + 0.13 * lines, 0.07 * (count + 1.5))
    gap = 5 if sideways else min(4.5 if numeric else 9, 150 / layout.columns / len(ticks) / count)
    canvas = Canvas(ax, 0.6 + tall * layout.rows, layout.rows, layout.columns)
    with canvas.panels() as axes:
        for panel in axes:
            _frame(panel, x, places, ticks, numeric, sideways, kind)
        for number, series in sorted(set(zip(layout.panel, layout.series, strict=True))):
            rows = (layout.panel == number) & (layout.series == series)
            points = cells[rows].set_index(step[rows]).reindex(range(len(places)))
            shift = 0 if hues == [x] else (series - (count - 1) / 2) * gap
            style = layout.looks[series] | {"label": layout.labels[series]}
            _series(axes[number], places, points, style, shift, numeric, sideways)
        if chance and x == "n_tools" and numeric:
            needs = cells.get("needs_call", pd.Series(True, cells.index)).fillna(True)
            for number in np.unique(layout.panel[needs.to_numpy(bool)]):
                _chance(axes[number], places)
        if kind != "rate":
            _from_zero(axes[0], cells, sideways)
        names = (words.title(x), words.title(metric))
        layout.dress(canvas, *((names[1], "") if sideways else names))
        if numeric and len(axes) == 1 and 1 < count <= 4 and ax is None:
            _label_lines(axes[0], cells, layout)
        else:
            layout.key(canvas)
        note = words.note(trials, cells, kind, shown)
        note += " × marks a cell with no score." * bool(cells["estimate"].isna().any())
        subject = words.subject(words.title(metric), shown)
        return canvas.finish(cells, note, words.caption(trials, subject, note))


def _frame(
    ax: Axes, x: str, places: Array, ticks: list[str], numeric: bool, sideways: bool, kind: str
) -> None:
    along, value = (ax.yaxis, ax.xaxis) if sideways else (ax.xaxis, ax.yaxis)
    if not numeric:
        ax.set(
            **{"ylim": (len(ticks) - 0.5, -0.5)} if sideways else {"xlim": (-0.5, len(ticks) - 0.5)}
        )
    elif x == "n_tools" and places[0] > 0:
        ax.set_xscale("log", base=2)
        ax.set_xlim(places[0] / 1.3, places[-1] * 1.3)
    else:
        margin = 0.08 * (places[-1] - places[0]) or 1
        ax.set_xlim(places[0] - margin, places[-1] + margin)
    if not numeric or len(places) <= 12 or x == "n_tools":
        along.set_ticks(places, ticks)
    ax.minorticks_off()
    scale(value, kind)


def scale(axis: Axis, kind: str) -> None:
    """Rule an axis of values; a rate's runs from 0 to 100%."""
    axis.grid(True, color=FAINT, linewidth=0.6)
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    if kind == "rate":
        axis.axes.set(**{"xlim" if axis is axis.axes.xaxis else "ylim": (-0.04, 1.04)})
        narrow = axis is axis.axes.xaxis and axis.axes.get_position().width < 0.3
        axis.set_ticks(np.linspace(0, 1, 3 if narrow else 5))
        axis.set_major_formatter(PercentFormatter(1))


def _from_zero(ax: Axes, cells: pd.DataFrame, sideways: bool) -> None:
    seen = cells[["estimate", "low", "high"]]
    low, high = np.fmin(seen.min().min(), 0), np.fmax(seen.max().max(), 0)
    margin = 0.04 * (high - low) or 0.04
    ax.set(**{"xlim" if sideways else "ylim": (low - margin, high + margin)})


def _series(
    ax: Axes,
    places: Array,
    points: pd.DataFrame,
    style: dict[str, Any],
    shift: float,
    joined: bool,
    sideways: bool,
) -> None:
    """One series, nudged on the page so that its bars stand clear while its data stay true."""
    order, colour = -1 if sideways else 1, style["color"]
    nudge: dict[str, Any] = {"y": -shift} if sideways else {"x": shift}
    at = offset_copy(ax.transData, ax.figure.figure, units="points", **nudge)
    bars = ax.hlines if sideways else ax.vlines
    bars(places, points["low"], points["high"], colour, linewidth=1, alpha=0.5, transform=at)
    line = (places, points["estimate"].to_numpy())[::order]
    ax.plot(*line, linewidth=1.4 * joined, transform=at, **style)
    if len(lost := places[points["scored"] == 0]):
        edge = ax.get_yaxis_transform() if sideways else ax.get_xaxis_transform()
        at = offset_copy(edge, ax.figure.figure, units="points", **nudge)
        across, up = (lost, 0 * lost)[::order]
        ax.scatter(across, up, 16, colour, marker="x", transform=at, clip_on=False)


def _chance(ax: Axes, sizes: Array) -> None:
    between = np.geomspace(max(sizes[0], 1), sizes[-1], 40)
    ax.plot(between, 1 / between, linestyle=(0, (1, 2)), color=GREY, linewidth=1)
    ax.annotate("chance", (between[6], 1 / between[6]), (-3, -3), textcoords="offset points",
                ha="right", va="top", color=GREY, fontsize=7)  # fmt: skip


def _label_lines(ax: Axes, cells: pd.DataFrame, layout: Layout) -> None:
    """Name each line at the right edge, level with its end unless the names would collide."""
    bottom, top = ax.get_ylim()
    ends = cells["estimate"].groupby(layout.series).last().fillna(bottom)
    floor = 0.0
    outside: dict[str, Any] = {"transform": ax.transAxes, "clip_on": False}
    for series in ends.sort_values(kind="stable").index:
        label = wrap(layout.labels[series], 28)
        half = 0.028 * (label.count("\n") + 1.2)
        middle = max((ends[series] - bottom) / (top - bottom), floor + half)
        style = layout.looks[series]
        ax.scatter(1.015, middle, 18, style["color"], marker=style["marker"], **outside)
        ax.text(1.035, middle, label, va="center", color=style["color"], **outside)
        floor = middle + half


def tradeoff(
    trials: pd.DataFrame,
    benefit: str,
    cost: str,
    hue: Names,
    facet: Names = None,
    ax: Axes | None = None,
    cluster: str | None = None,
) -> Axes:
    """`benefit` against `cost`: a point with both 95% intervals for each level of `hue`.

    With `cost="called"` and both kinds of case, the benefit is that on the cases that need a call,
    and the cost is the rate of needless calls on the others.
    """
    hues, facets = table.listed(hue), table.listed(facet)
    shown, xlabel = list(dict.fromkeys(hues + facets)), words.title(cost)
    gains, costs = (summarize(trials, name, shown, cluster) for name in (benefit, cost))
    kinds = [table.scores(trials, name)[1] for name in (benefit, cost)]
    note, ylabel = words.note(trials, gains, kinds[0], shown), words.title(benefit)
    if words.METHODS[kinds[1]] != words.METHODS[kinds[0]]:
        note += f" Horizontal bars are {words.METHODS[kinds[1]]} intervals."
    keys = table.grouping(trials, shown)
    if cost == "called" and keys != shown:
        gains = gains[gains["needs_call"] == True].drop(columns="needs_call")  # noqa: E712
        costs, keys = costs[costs["needs_call"] == False], shown  # noqa: E712
        xlabel, ylabel = "Needless calls", f"{ylabel}, where a call is needed"
    spent = costs[[*keys, "estimate", "low", "high", "n"]]
    cells = gains.merge(spent, "left", on=keys, suffixes=("", "_cost"))
    layout = Layout(cells, hues, facets, ax is not None)
    tall = 2.8 if layout.rows == 1 else 2.0
    canvas = Canvas(ax, 0.6 + tall * layout.rows, layout.rows, layout.columns)
    with canvas.panels() as axes:
        for (_, row), number, series in zip(
            cells.iterrows(), layout.panel, layout.series, strict=True
        ):
            style, x, y = layout.looks[series], row["estimate_cost"], row["estimate"]
            bar = {"color": style["color"], "linewidth": 1, "alpha": 0.5}
            axes[number].plot([x, x], row[["low", "high"]].to_numpy(float), **bar)
            axes[number].plot(row[["low_cost", "high_cost"]].to_numpy(float), [y, y], **bar)
            axes[number].plot(x, y, zorder=3, **style)
        for panel in axes:
            scale(panel.yaxis, kinds[0])
            scale(panel.xaxis, kinds[1])
        layout.dress(canvas, xlabel, ylabel)
        layout.key(canvas)
        subject = words.subject(f"{ylabel} against {xlabel[0].lower()}{xlabel[1:]}", shown)
        return canvas.finish(cells, note, words.caption(trials, subject, note))
