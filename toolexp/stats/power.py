"""What a paired comparison can find: its power, the drop it detects and the cases it needs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtr

from toolexp.stats import interval
from toolexp.stats.contrast import Direction
from toolexp.stats.paired import differences, shown
from toolexp.stats.pairing import Arms
from toolexp.stats.table import Array, Names
from toolexp.stats.units import MIN_SHUFFLES
from toolexp.stats.variance import blended_df

POWER = 0.8
MOST_UNITS = 10**7
_QUANTILES = (np.arange(20) + 0.5) / 20


@dataclass(frozen=True)
class Noise:
    """All that the power of a comparison depends on, besides its size and the difference."""

    rate: bool
    variance: float  # of one unit's difference; for a rate, less what the change itself brings
    tail: float  # the chance of a false finding on the side that is sought
    cases: float = 1  # in a unit
    pairs: float = 1  # the independent pairs that a unit is worth
    shuffles: int = 1
    menu_variance: float = 0  # of the mean: more cases in the same shuffles do not lessen it

    def power(self, change: Any, units: Any) -> Array:
        """The chance that `compare` finds `change` with so many units; either may be an array.

        This is the normal approximation of Connor (1987), Sample size for testing differences in
        proportions for the paired-sample design, with our own interval as the test.
        """
        change, units = (np.reshape(a, (-1, 1)) for a in np.broadcast_arrays(change, units))
        # A change in a rate brings pairs that disagree, which are noise of their own.
        own = change * (1 - change) / self.pairs if self.rate else 0
        unit_variance = (self.variance + own) / units
        variance = unit_variance + self.menu_variance
        # The shuffles' variance is estimated from few of them, so average over how it may fall.
        freedom = max(self.shuffles - 1, 1)
        seen = variance * chdtri(freedom, _QUANTILES) / freedom
        excess = np.maximum(seen - unit_variance, 0) * (self.shuffles >= MIN_SHUFFLES)
        df = blended_df(units - 1, unit_variance, excess, np.array(self.shuffles))
        centre, error = change, np.sqrt(unit_variance + excess)
        if self.rate:
            centre, error = self._adjusted(change, units, unit_variance + excess)
        needed = interval.critical(df, self.tail) * error * change / centre
        with np.errstate(divide="ignore"):
            return np.asarray(ndtr((change - needed) / np.sqrt(variance)).mean(axis=1))

    def _adjusted(self, change: Array, units: Array, variance: Array) -> tuple[Array, Array]:
        columns = {
            "mean": change,
            "variance": variance,
            "units": units,
            "cases": units * self.cases,
            "effective_n": units * self.pairs,
        }
        flat = {name: np.broadcast_to(a, variance.shape).ravel() for name, a in columns.items()}
        found = interval.rate_difference(pd.DataFrame(flat))
        centre, error = (found[name].to_numpy() for name in ("centre", "error"))
        return centre.reshape(variance.shape), error.reshape(variance.shape)

    def units_needed(self, change: float) -> float:
        """The fewest units that find `change` four times in five; NaN if no number does."""
        if not change > 0:
            return np.nan
        units = np.unique(np.geomspace(2, MOST_UNITS, 800).round())
        return _first(units, self.power(change, units))

    def detectable(self, units: int) -> float:
        """The smallest change that so many units find four times in five; NaN if none is."""
        error = np.sqrt(self.variance / units + self.menu_variance)
        changes = np.linspace(0, 1 if self.rate else 30 * error, 1001)[1:]
        return _first(changes, self.power(changes, units))


def _first(options: Array, power: Array) -> float:
    enough = options[power >= POWER]
    return float(enough[0]) if len(enough) else np.nan


def _each_row(
    arms: Arms, found: pd.DataFrame, answer: Callable[[Any, Noise], float]
) -> list[float]:
    """`answer(row, its noise)` for each row of `differences`. One unit shows no noise: NaN."""
    rows: Iterable[Any] = found.itertuples()
    rate = arms.kind == "rate"
    return [answer(row, _noise(row, rate)) if row.n > 1 else np.nan for row in rows]


def _noise(row: Any, rate: bool) -> Noise:
    """The noise in one row of `differences`."""
    # Chance alone makes shuffles differ, so count only what is beyond its 95th percentile.
    freedom = max(row.shuffles - 1, 1)
    by_chance = row.unit_variance * (chdtri(freedom, interval.ALPHA) / freedom - 1)
    menu_variance = max(row.menu_variance - by_chance, 0)
    if rate:
        unit_variance = row.variance - row.menu_variance
        pairs = max(row.effective_n * (row.variance / unit_variance if unit_variance else 1), row.n)
        own = abs(row.mean) * (1 - abs(row.mean)) / pairs
        variance = max(unit_variance - own, 0) * row.n
    else:
        pairs, variance = row.n, (row.error**2 - row.menu_variance) * row.n
    cases, pairs = row.cases / row.n, pairs / row.n
    return Noise(rate, variance, row.tail, cases, pairs, row.shuffles, menu_variance)


def detectable(
    trials: pd.DataFrame,
    metric: str,
    factor: str,
    baseline: object = None,
    by: Names = None,
    cluster: str | None = None,
    *,
    factors: Names = None,
    direction: Direction | None = None,
) -> pd.DataFrame:
    """`compare`'s table plus `detectable`: the smallest drop that it finds four times in five.

    It is null where even the largest possible drop could go unseen.
    """
    arms = Arms(trials, metric, [factor], by, cluster, factors)
    found = differences(arms, baseline, direction)
    drops = _each_row(arms, found, lambda row, noise: noise.detectable(row.n))
    return shown(arms, found).assign(detectable=drops)


def cases_needed(
    trials: pd.DataFrame,
    metric: str,
    factor: str,
    baseline: object = None,
    by: Names = None,
    cluster: str | None = None,
    difference: float | str | None = None,
    *,
    factors: Names = None,
    direction: Direction | None = None,
) -> pd.DataFrame:
    """`compare`'s table plus `cases_needed`: how many such cases, in all, find `difference`.

    That is at 80% power, for the observed difference by default. Where the unit is the tool or a
    cluster, the new cases are for new ones. It is null for a difference of 0, and where the
    shuffles disagree so much that only more shuffles would help.
    """
    arms = Arms(trials, metric, [factor], by, cluster, factors)
    sought = None if difference is None else arms.size(difference, "difference")
    found = differences(arms, baseline, direction)

    def cases(row: Any, noise: Noise) -> float:
        change = abs(row.mean) if sought is None else sought
        return float(np.ceil(noise.units_needed(round(change, 12)) * noise.cases))

    needed = _each_row(arms, found, cases)
    return shown(arms, found).assign(cases_needed=pd.array(needed, "Int64"))
