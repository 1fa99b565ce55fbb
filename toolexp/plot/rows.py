"""Figures with one labelled row for each cell: `outcomes`, `forest`, `heatmap` and `confusion`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter

from toolexp import stats
from toolexp.errors import InputError
from toolexp.plot import words
from toolexp.plot.canvas import FAINT, GREY, INK, Canvas, look, wrap
from toolexp.plot.curves import MAX_LEVELS, scale
from toolexp.stats import table
from toolexp.stats.cases import NO_TOOL
from toolexp.stats.table import Names

FILLS = {
    "correct": "#0072B2",
    "no_call": "#E69F00",
    "needless_call": "#CC79A7",
    "wrong_tool": "#D55E00",
    "unknown_tool": "#882255",
    "bad_arguments": "#F0E442",
    "missing_call": "#009E73",
    "extra_call": "#56B4E9",
    "early_call": "#999933",
    "malformed": "#222222",
}
HATCHES = {"error": "xxxx", "overflow": "////", "truncated": "\\\\\\\\", "unsupported": "...."}


class Rows:
    """Labelled rows from the top down, with a heading wherever the section changes."""

    def __init__(self, labels: Sequence[str], sections: Sequence[str], pitch: float = 0.2) -> None:
        if len(labels) > MAX_LEVELS:
            raise InputError(f"{len(labels)} rows are too many to draw; group by fewer columns")
        self.labels = [wrap(label, 44) for label in labels]
        starts = [new != old for old, new in zip(["", *sections], sections, strict=False)]
        self.pitch = max(pitch, 0.07 + 0.13 * max(label.count("\n") + 1 for label in self.labels))
        self.y = np.arange(len(labels)) + np.cumsum(starts) * 0.28 / self.pitch
        self.headings = [(y, s) for y, s, new in zip(self.y, sections, starts, strict=True) if new]
        self.height = max((self.y[-1] + 1) * self.pitch, 0.6) + 0.75

    def draw(self, ax: Axes, asides: Sequence[str] = ()) -> None:
        """Label the rows on the left, with `asides` in grey on the right."""
        ax.set_yticks(self.y, self.labels)
        ax.set_ylim(self.y[-1] + 0.6, -0.5)
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        at = ax.get_yaxis_transform()
        for y, heading in self.headings:
            back = {"facecolor": "w", "linewidth": 0, "pad": 1}
            text = ax.text(0, y - 0.5 - 0.1 / self.pitch, heading, transform=at, bbox=back)
            text.set(fontweight="bold", va="center")
        for y, aside in zip(self.y, asides, strict=False):
            ax.text(1.015, y, aside, transform=at, va="center", color=GREY, fontsize=7)


def _split(cells: pd.DataFrame, names: list[str]) -> tuple[list[str], list[str]]:
    """Row labels, and headings that keep call and no-call cases apart."""
    kinds = [name for name in cells if name == "needs_call"]
    rest = [name for name in names if name not in kinds]
    numbers = all(cells[name].dtype.kind in "biuf" for name in rest)
    return words.labels(cells, rest, numbers), words.labels(cells, list(map(str, kinds)))


def _kind_first(trials: pd.DataFrame, by: Names) -> list[str]:
    return sorted(table.grouping(trials, by), key=lambda name: name != "needs_call")


def outcomes(trials: pd.DataFrame, by: Names = None, ax: Axes | None = None) -> Axes:
    """How the planned trials of each cell of `by` ended, with the unscored ones hatched."""
    names = _kind_first(trials, stats.factors(trials) if by is None else by)
    parts = stats.breakdown(trials, names)
    cell, levels = table.cells(parts, names)
    rows = Rows(*_split(levels, names))
    canvas = Canvas(ax, rows.height)
    with canvas.panels() as [ax]:
        left, bars = np.zeros(len(levels)), {}
        for outcome, part in parts.groupby("outcome", observed=True):
            name, at = str(outcome), cell[part.index]
            style: dict[str, Any] = {"color": FILLS.get(name, "#f4f4f4"), "edgecolor": "w"}
            if name not in FILLS:
                style |= {"edgecolor": "#999999", "hatch": HATCHES.get(name, "||||")}
            bar = ax.barh(rows.y[at], part["share"], 0.78, left[at], linewidth=0.4, **style)
            bars[name.replace("_", " ") + " (unscored)" * (name in HATCHES)] = bar[0]
            left[at] += part["share"]
        scale(ax.xaxis, "rate")
        ax.set(xlim=(0, 1), xlabel="Share of planned trials")
        planned = parts["planned"].groupby(cell).first()
        rows.draw(ax, [f"n = {count:,}" for count in planned])
        canvas.legend(list(bars.values()), list(bars))
        note = "Shares of n planned trials, without intervals." + words.pooled(trials, names)
        subject = words.subject("Outcomes", names) + f" ({words.span(planned)})"
        return canvas.finish(parts, note, words.caption(trials, subject, note))


def forest(
    trials: pd.DataFrame,
    metric: str,
    factor: str | Sequence[str],
    baseline: object = None,
    by: Names = None,
    ax: Axes | None = None,
    cluster: str | None = None,
) -> Axes:
    """`compare`'s paired differences for one factor or several. Filled dots have `p` < 0.05."""
    factors, groups = table.listed(factor), table.grouping(trials, by)
    parts = []
    for name in factors:
        within = [other for other in groups if other != name]
        part = stats.compare(trials, metric, name, baseline, within, cluster)
        part = part.rename(columns={name: "level"})
        for side in ("level", "baseline"):
            part[side] = [words.level(name, value) for value in part[side]]
        parts.append(part.assign(factor=name))
    cells = pd.concat(parts, ignore_index=True)
    if cells.empty:
        raise InputError(f"no group holds two levels of {', '.join(factors)}")
    front = [name for name in groups if name in cells] + ["factor", "level"]
    cells = cells[front + [name for name in cells if name not in front]]
    order = np.argsort(table.optional(cells, "needs_call"), kind="stable")
    cells = cells.iloc[order].reset_index(drop=True)
    where, kinds = _split(cells, front[:-2])
    labels, sections = [], []
    for row, group, kind in zip(cells.itertuples(), where, kinds, strict=True):
        labels.append(f"{group}: {row.level}" if group and row.factor not in groups else row.level)
        against = wrap(f"{words.title(str(row.factor))}, against {row.baseline}", 50)
        sections.append(f"{kind} · {against}" if kind else against)
    rate = table.scores(trials, metric)[1] == "rate"
    rows = Rows(list(map(str, labels)), sections)
    canvas = Canvas(ax, rows.height)
    with canvas.panels() as [ax]:
        style, sure = look(0), (cells["p"] < 0.05).to_numpy()
        ax.axvline(0, color=GREY, linewidth=0.7)
        ax.hlines(rows.y, cells["low"], cells["high"], style["color"], linewidth=1.2)
        for chosen, face in ((sure, style["color"]), (~sure, "w")):
            ax.plot(cells["difference"][chosen], rows.y[chosen], ls="", mfc=face, **style)
        scale(ax.xaxis, "number")
        if rate:
            ax.xaxis.set_major_formatter(FuncFormatter(lambda v, _: _signed(100 * v, "g")))
        ax.set_xlabel(f"{words.title(metric)}: difference" + " in percentage points" * rate)
        rows.draw(ax, [_difference(row, rate) for row in cells.itertuples()])
        note = (
            f"Paired by case and other factors. 95% {'Bonett–Price' if rate else 't'} intervals on "
            "n independent cases or clusters, widened to match Holm's test. Filled: p < 0.05."
        )
        if dropped := cells["dropped"].sum():
            note += f" Incomplete pairs dropped: {dropped:,}."
        subject = words.subject(f"{words.title(metric)}: paired differences", factors)
        caption = words.caption(trials, f"{subject}; {words.sizes(cells)}", note)
        return canvas.finish(cells, note, caption)


def _signed(value: float, style: str) -> str:
    return format(value, "+" + style).replace("-", "−") if round(value, 9) else "0"


def _difference(row: Any, rate: bool) -> str:
    if not row.pairs or row.identical == row.pairs:
        return "identical requests" if row.pairs else "no complete pairs"
    size = _signed(100 * row.difference, ".1f") if rate else _signed(row.difference, ".3g")
    return f"{size}  (n = {row.n:,})"


def heatmap(
    trials: pd.DataFrame,
    metric: str,
    x: str,
    y: Names,
    ax: Axes | None = None,
    cluster: str | None = None,
) -> Axes:
    """`metric` for each pair of levels of `x` and `y`, written out with its 95% interval."""
    down = [name for name in _kind_first(trials, y) if name != x]
    cells, kind = (
        stats.summarize(trials, metric, [*down, x], cluster),
        table.scores(trials, metric)[1],
    )
    (row, sides), (column, tops) = table.cells(cells, down), table.cells(cells, [x])
    rows, top = Rows(*_split(sides, down), 0.36), 1 if kind == "rate" else cells["estimate"].max()
    labels = words.labels(tops, [x])
    canvas = Canvas(ax, rows.height + _slant(labels))
    with canvas.panels() as [ax]:
        for (_, cell), across, at in zip(cells.iterrows(), column, rows.y[row], strict=True):
            mean, low, high = cell[["estimate", "low", "high"]].to_numpy(float)
            colour = _tile(ax, across, at, mean / (top or 1))
            value, reach = f"{mean:.0%}", f"{100 * low:.0f}–{100 * high:.0f}"
            if kind != "rate":
                value, reach = _short(mean, 3), "±" + _short(high - mean, 2)
            if cell["scored"]:
                ax.text(across, at, value, va="bottom", **colour)
                ax.text(across, at + 0.08, reach, va="top", fontsize=6, **colour)
            else:
                ax.text(across, at, "no score", va="center", fontsize=6, **colour)
        _columns(ax, rows, labels)
        ax.set_xlabel(words.title(x))
        shown = [*down, x]
        note, what = words.note(trials, cells, kind, shown), words.title(metric)
        caption = words.caption(trials, words.subject(what, shown), note)
        return canvas.finish(cells, f"{what}. Small print: {note}", caption)


def confusion(trials: pd.DataFrame, top: int = 12, ax: Axes | None = None) -> Axes:
    """What was called in place of the `top` most often missed targets."""
    counts = stats.confusions(trials)
    if counts.empty:
        raise InputError("no trial has a score, so there is nothing to draw")
    right = counts["selected"].fillna(False).astype(bool)
    missed = counts["rate"].where(~right, 0).groupby(counts["target"]).sum()
    targets = list(missed.sort_values(ascending=False, kind="stable").index[:top])
    targets.sort(key=lambda name: name == NO_TOOL)
    part = counts[counts["target"].isin(targets)]
    picks = part[~right[part.index]].groupby("tools_called")["rate"].sum().nlargest(top).index
    called = part["tools_called"].where(part["tools_called"].isin(picks), "(other)")
    called = called.mask(right[part.index], "(right choice)")
    names = [name for name in ["(right choice)", *picks, "(other)"] if name in set(called)]
    tiles = part.groupby(["target", called])[["count", "rate"]].sum().reset_index()
    labels = ["(no call needed)" if name == NO_TOOL else name for name in targets]
    rows, scored = Rows(labels, [""] * len(labels), 0.24), part.groupby("target")["scored"].first()
    canvas = Canvas(ax, rows.height + _slant(names))
    with canvas.panels() as [ax]:
        ax.hlines(rows.y, -0.5, len(names) - 0.5, FAINT, linewidth=0.5, zorder=0)
        ax.vlines(range(len(names)), -0.5, rows.y[-1] + 0.6, FAINT, linewidth=0.5, zorder=0)
        for target, name, count, rate in tiles.itertuples(index=False):
            at = names.index(name), rows.y[targets.index(target)]
            colour = _tile(ax, *at, rate, "Blues" if name == "(right choice)" else "Oranges")
            ax.text(*at, f"{count:,}", va="center", fontsize=7, **colour)
        _columns(ax, rows, names, [f"n = {scored[name]:,}" for name in targets])
        ax.set(xlabel="Called", ylabel="Expected")
        note = f"The {len(targets)} most often missed of {len(missed)} targets. Counts of n scored "
        note += "trials, shaded by their share, without intervals." + words.pooled(trials, [])
        subject = f"Tools called in place of each target ({words.span(scored)})"
        return canvas.finish(counts, note, words.caption(trials, subject, note))


def _short(value: float, digits: int) -> str:
    return (
        "?" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{digits}g}"
    )


def _tile(ax: Axes, x: float, y: float, share: float, shades: str = "Blues") -> dict[str, Any]:
    """Shade one cell, and give the style of text that reads on it."""
    fill = "#f0f0f0" if np.isnan(share) else colormaps[shades](0.08 + 0.8 * share)
    ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=fill, edgecolor="w", linewidth=1))
    return {"color": "w" if share > 0.68 else INK, "ha": "center"}


def _slant(labels: list[str]) -> float:
    """The inches that column labels need if they must be slanted to fit, or else 0."""
    longest = min(max(map(len, labels)), 36)
    return 0.04 * longest if min(longest, 12) > 56 // len(labels) else 0


def _columns(ax: Axes, rows: Rows, labels: list[str], asides: Sequence[str] = ()) -> None:
    rows.draw(ax, asides)
    if _slant(labels):
        slanted: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(labels)), [wrap(label, 36) for label in labels], **slanted)
    else:
        ax.set_xticks(range(len(labels)), [wrap(label, 56 // len(labels)) for label in labels])
    ax.set_xlim(-0.5, len(labels) - 0.5)
    ax.tick_params(axis="x", length=0)
    ax.spines["bottom"].set_visible(False)
