"""A panel for each facet, and a colour for each series."""

from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from toolexp.errors import InputError
from toolexp.plot import words
from toolexp.plot.canvas import COLOURS, Canvas, look, wrap
from toolexp.stats import table

MAX_PANELS, MAX_SERIES = 36, 56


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
        if table.count(cells, kinds + facet) < len(kinds_at) * len(sides):
            # A gap in the cross would part a row from its labels, so the panels run on instead.
            (kind, kinds_at), (side, sides) = (table.cells(cells, by) for by in ([], kinds + facet))
        across = len(sides) if facet else len(kinds_at)
        self.columns = ceil(across / ceil(across / 4))  # at most 4, in rows of even length
        stride = ceil(len(sides) / self.columns) * self.columns if facet else 1
        self.panel, self.rows = kind * stride + side, len(kinds_at) * stride // self.columns
        if self.rows * self.columns > MAX_PANELS or len(levels) > MAX_SERIES:
            raise InputError(f"a figure holds {MAX_PANELS} panels and {MAX_SERIES} series at most")
        heads = zip(words.labels(cells, kinds), words.labels(cells, facet, True), strict=True)
        parts, width = [[part for part in head if part] for head in heads], 84 // self.columns
        joint = " · " if all(len(" · ".join(head)) <= width for head in parts) else "\n"
        titles = [joint.join(wrap(part, width) for part in head) for head in parts]
        self.titles = dict(zip(self.panel, titles, strict=True))
        self.tall = 2.8 if self.rows == 1 else 2.0  # inches for a row of panels

    def canvas(self, ax: Axes | None) -> Canvas:
        """A canvas with room for every panel."""
        return Canvas(ax, 0.6 + self.tall * self.rows, self.rows, self.columns)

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
