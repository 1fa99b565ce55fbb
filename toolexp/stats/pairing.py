"""Setting each case beside itself: a weighted sum of its scores at several levels.

A difference has the weights −1 and +1, and a slope those of least squares. Either way each case
gives one number for each setting of the other factors, and the estimate is the mean of those.
"""

from typing import Literal

import numpy as np
import pandas as pd

from toolexp.errors import InputError, unknown
from toolexp.inputs import share
from toolexp.stats import declared, table, units
from toolexp.stats.groups import Groups
from toolexp.stats.table import Array, Names
from toolexp.stats.versions import mixed_cells

Pair = Literal["case", "cluster"]


class Arms:
    """A table made ready to contrast the levels of `tested`, in each cell of `by`.

    `rows` has, for each of `trials`, the columns of `units.sampling`, its `cell`, its `value`,
    and the `worst` and `best` value that it could have had.
    """

    def __init__(
        self,
        trials: pd.DataFrame,
        metric: str,
        tested: list[str],
        by: Names = None,
        cluster: str | None = None,
        factors: Names = None,
        pair: Pair | None = None,
    ) -> None:
        trials = declared.completed(trials)
        self.tested, self.by, self.cluster = tested, table.grouping(trials, by), cluster
        if both := [name for name in tested if name in self.by]:
            raise InputError(f"cannot compare levels of {both[0]!r} within groups of {both[0]!r}")
        varied = declared.varying(trials, factors)
        self._labels = not set(tested) <= set(varied)
        apart = [*varied, *tested, *self.by, *table.listed(cluster)]
        self.trials = trials = declared.distinct(trials, metric, apart)
        declared.one_query_each(trials, self.by)
        others = [name for name in varied if name not in (*tested, *self.by)]
        self.others = {name: table.codes(trials, name) for name in others}
        values, self.kind = table.scores(trials, metric)
        cell, self.cells = table.cells(trials, self.by)

        self.rows = units.sampling(trials, self.by, cluster).assign(cell=cell, value=values)
        # A trial that could not be sent as labelled is no trial of its level.
        sent = (table.statuses(trials) != "unsupported").to_numpy()
        unknown_score = table.unknown_scores(trials, values) & sent & (self.kind == "rate")
        self.rows["worst"] = np.where(unknown_score, 0, values)
        self.rows["best"] = np.where(unknown_score, 1, values)
        request = table.optional(trials, "request")
        self.rows["request"] = np.where(request > 0, request, np.nan)
        for name in ("model", "served"):
            self.rows[name] = table.optional(trials, name)
        self.pair = self._pair_by(pair)
        if self.pair == "cluster":
            self._merge_clusters()

    def _pair_by(self, pair: Pair | None) -> Pair:
        """Cases pair with themselves, unless each has one level only: then with their cluster."""
        if pair not in (None, "case", "cluster"):
            raise InputError(unknown("pair", pair, ["case", "cluster"]))
        if pair is not None or not self.rows["cluster"].any():
            return pair or "case"
        cases = self.rows["case"].nunique()
        own = (table.count(self.trials, ["case", name]) == cases for name in self.tested)
        return "cluster" if any(own) else "case"

    def _merge_clusters(self) -> None:
        if not self.rows["cluster"].any():
            raise InputError("no case has a `cluster` to pair by")
        self.rows["case"] = units.cluster_or_case(self.rows)

    def size(self, change: float | str, name: str) -> float:
        """The size of a change in the metric. A rate's is a share, as 0.05 or "5%"."""
        if isinstance(change, str) or (self.kind == "rate" and abs(change) > 1):
            return share(change, name)
        return abs(change)

    def confounded(self, chosen: Array, level: Array) -> list[str]:
        """The other factors in which the chosen rows' levels always differ.

        A user's own column may be a label for those, and then they cannot be held fixed.
        """
        if not self._labels:
            return []
        return [
            name
            for name, codes in self.others.items()
            if Groups(codes[chosen]).distinct(level[chosen]).max() == 1
        ]

    def series(self, level: Array, weight: Array, loose: Names = None) -> pd.DataFrame:
        """A row for each case and setting: the sum over `level` of `weight` × the mean score.

        Trials whose weight is NaN take no part, and the factors in `loose` are not held fixed.
        `value` is null unless every level of the cell has a score; `worst` and `best` bound it.
        `first` is a difference's baseline score. `matched` says that the setting ran every level,
        `identical` that they all sent the same, and `row` points to a trial.
        """
        held = [codes for name, codes in self.others.items() if name not in table.listed(loose)]
        setting = Groups(self.rows["cell"], *held).of_row
        rows = self.rows.assign(setting=setting, level=level, weight=weight)[~np.isnan(weight)]
        cells, settings = Groups(rows["cell"]), Groups(rows["setting"])
        series = Groups(rows["setting"], rows["case"])
        repeats = Groups(series.of_row, rows["level"])
        levels = Groups(repeats.any_of(series.of_row))  # of each series, once repeats are averaged
        due = series.any_of(cells.distinct(rows["level"])[cells.of_row])
        ran = series.any_of(settings.distinct(rows["level"])[settings.of_row])
        asked = series.any_of(settings.count(rows["value"])[settings.of_row]) > 0

        def weighted(scores: Array) -> Array:
            terms = repeats.mean(scores * rows["weight"].to_numpy())
            total = levels.sum(terms)
            total[np.abs(total) <= 1e-12 * levels.sum(np.abs(terms))] = 0  # rounding is no slope
            # A setting in which no level has any score is no part of the question.
            return np.where(asked & (levels.count(terms) == due), total, np.nan)

        rises = rows["weight"] > 0
        request = repeats.min(rows["request"])
        # Where the levels were shown different shuffles, each combination is one of its own.
        shuffles = Groups(series.min(rows["shuffle"]), series.max(rows["shuffle"]))
        found = {
            **{name: series.max(rows[name]) for name in ("cell", "case", "cluster", "tool")},
            "shuffle": np.where(series.max(rows["shuffle"]) > 0, shuffles.of_row + 1, 0),
            "value": weighted(rows["value"].to_numpy()),
            "worst": weighted(np.where(rises, rows["worst"], rows["best"])),
            "best": weighted(np.where(rises, rows["best"], rows["worst"])),
            "first": weighted(np.where(rises, 0, -rows["value"])),
            "matched": ran == due,
            "identical": (levels.min(request) == levels.max(request)) & (levels.count(request) > 1),
            "row": series.min(rows.index),
        }
        used = ~np.isnan(found["value"][series.of_row] + rows["value"])
        mixed = mixed_cells(self.trials, rows[used], self.tested)
        return pd.DataFrame(found).assign(mixed_served=np.isin(found["cell"], mixed))
