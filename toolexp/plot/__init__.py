"""Figures in one look. Each takes a table of trials and returns an Axes."""

from toolexp.plot.canvas import caption, offscreen, render, save, table
from toolexp.plot.curves import curve, tradeoff
from toolexp.plot.default import overview
from toolexp.plot.rows import confusion, forest, heatmap, outcomes

__all__ = [
    "caption",
    "confusion",
    "curve",
    "forest",
    "heatmap",
    "offscreen",
    "outcomes",
    "overview",
    "render",
    "save",
    "table",
    "tradeoff",
]
