"""From a row of a table back to the grid that it came from, and so to its exchange."""

from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from toolexp import background
from toolexp.errors import InputError
from toolexp.experiment import RECENT, Run, recorded_grid
from toolexp.paths import results_dir
from toolexp.run import provenance
from toolexp.run.functions import Functions
from toolexp.run.transcript import Transcript, find_transcript


def transcript(
    trials: "pd.DataFrame | pd.Series[Any]",
    index: Hashable | None = None,
    results: str | Path | None = None,
) -> Transcript:
    """The whole exchange of one trial: a row, the row at `index`, or else the first row."""
    if isinstance(trials, pd.DataFrame):
        rows = trials.head(1) if index is None else trials[trials.index == index]
        if len(rows) != 1:
            raise InputError(f"{len(rows)} rows match; give one, such as trials.iloc[0]")
        trials = rows.iloc[0]
    name = trials["grid"] if isinstance(trials.get("grid"), str) else None
    for grid, folder, tools in _homes(name, results_dir(results)):
        if found := background.wait(find_transcript(grid.design, folder, name, tools, trials)):
            return found
    raise InputError("this trial's grid is not known here: run it first (offline=True is free)")


def _homes(name: str | None, results: Path) -> Iterator[Run]:
    """The grids that a trial may have come from, each with its results folder."""
    yield from [run for run in RECENT if run[0].name == name]
    if not name or not (results / name / provenance.FILE).exists():
        return
    if recorded := recorded_grid(results / name):
        yield recorded, results, Functions()
