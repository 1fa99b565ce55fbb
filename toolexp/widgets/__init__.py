"""Widgets for JupyterLab: explore trials, build and run a grid, and try one query at a time."""

from toolexp.widgets.build import Builder as builder
from toolexp.widgets.explorer import Explorer as explore
from toolexp.widgets.play import Playground as playground

__all__ = ["builder", "explore", "playground"]
