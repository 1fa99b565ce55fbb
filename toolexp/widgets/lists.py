"""Under the explorer's figure: its cells' trials, disagreements, and flips between repeats."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd

from toolexp import stats
from toolexp.stats import table
from toolexp.stats.tallies import choices
from toolexp.widgets.parts import Panel, box, field, shown
from toolexp.widgets.rows import Rows, transcripts

TABS = ("Table", "Disagreements", "Flips")


class Cases:
    """Three lists, each of which leads to transcripts."""

    def __init__(
        self, panel: Panel, levels: Mapping[str, list[Any]], results: str | Path | None
    ) -> None:
        self._panel, self._levels, self._results = panel, levels, results
        self.tab = w.ToggleButtons(options=TABS)
        self.factor, self.a, self.b = w.Dropdown(options=list(levels)), w.Dropdown(), w.Dropdown()
        self._pair = box("row", *map(field, ("Factor", "a", "b"), (self.factor, self.a, self.b)))
        self.rows, self.trials = Rows(panel, self._open), Rows(panel, self._read)
        self.transcripts = w.HTML()
        parts = (self._pair, self.rows.widget, self.trials.widget, self.transcripts)
        self.widget = box("stack", box("tabs", self.tab), *parts)
        self._offer_levels()
        self.factor.observe(self._offer_levels, "value")
        for control in (self.tab, self.factor, self.a, self.b):
            control.observe(panel.guard(self._list), "value")

    def show(self, view: pd.DataFrame, metric: str, cells: pd.DataFrame, keys: list[str]) -> None:
        """List the `cells` of a figure of `view`. Its columns in `keys` say which cell a row is."""
        self._view, self._metric, self._cells, self._keys = view, metric, cells, keys
        self._list()

    def _offer_levels(self, *_: Any) -> None:
        self._ready, levels = False, self._levels.get(self.factor.value, [])
        for index, control in enumerate((self.a, self.b)):
            control.options = [(shown(level), place) for place, level in enumerate(levels)]
            control.index = index if levels else None
        self._ready = True

    def _sides(self) -> list[Any]:
        return [self._levels[self.factor.value][side.value] for side in (self.a, self.b)]

    def _list(self) -> None:
        if not self._ready:
            return
        self._panel.say("")
        self.rows.hide()
        self.trials.hide()
        self.transcripts.value, tab = "", self.tab.value
        self._pair.layout.display = None if tab == "Disagreements" else "none"
        if tab == "Table":
            self.rows.show(self._cells, "Click a row for its trials")
        elif tab == "Flips":
            flips = stats.flips(self._view, self._metric)
            self.rows.show(flips, f"Cases whose “{self._metric}” changes between repeats")
        elif self.factor.value is None:
            self.rows.show(pd.DataFrame(), "Factors with two levels to compare")
        else:
            found = stats.disagreements(self._view, self._metric, self.factor.value, *self._sides())
            self.rows.show(found, f"Cases where a and b differ in “{self._metric}”")

    def _open(self, row: "pd.Series[Any]") -> None:
        self.transcripts.value = ""
        if self.tab.value == "Table":
            return self._list_trials(row)
        same = matching(self._view, {n: [row[n]] for n in ("case", *self._levels) if n in row})
        same = same[~np.isnan(table.scores(same, self._metric)[0])].sort_values(self._metric)
        if self.tab.value == "Flips":
            return self._read(same.iloc[-1], same.iloc[0])
        a, b = (matching(same, {self.factor.value: [side]}) for side in self._sides())
        # Of several repeats, show two that differ the way the means do.
        self._read(*((a.iloc[0], b.iloc[-1]) if row["difference"] > 0 else (a.iloc[-1], b.iloc[0])))

    def _list_trials(self, cell: "pd.Series[Any]") -> None:
        view, wanted = self._view, {name: [cell[name]] for name in self._keys if name in cell}
        if "baseline" in cell:
            wanted[self._keys[-1]].append(cell["baseline"])
        if "outcome" in wanted:
            status = table.statuses(view).astype(object)
            view = view.assign(outcome=status.mask(status == "ok", view["outcome"].astype(object)))
            if cell["outcome"] == "no_value":
                wanted["outcome"].append(None)
        if "tools_called" in wanted:
            view = choices(view)
        found = matching(view, {name: wanted[name] for name in wanted if name in view})
        apart = [name for name in (*self._levels, "repeat", "status") if table.varies(found, name)]
        columns = ["case", *apart, "query", "target", "tools_called", "outcome", self._metric]
        title = " · ".join(f"{name}={shown(cell[name])}" for name in wanted) or "Trials"
        self.trials.show(found.sort_values(self._metric, kind="stable"), title, columns)

    def _read(self, *trials: "pd.Series[Any]") -> None:
        self.transcripts.value = transcripts(list(trials), self._results)


def matching(trials: pd.DataFrame, wanted: Mapping[str, list[Any]]) -> pd.DataFrame:
    """The trials that have one of the wanted levels in each column. A null stands for "not set"."""
    keep = np.ones(len(trials), bool)
    for name, levels in wanted.items():
        given = [level for level in levels if pd.notna(level)]
        unset = trials[name].isna() & (len(given) < len(levels))
        keep &= (trials[name].isin(given) | unset).to_numpy(bool)
    return trials[keep]
