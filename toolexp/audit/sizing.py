"""Power before paying: the cases, and the dollars, that a grid needs to find a difference."""

import math
from collections import Counter
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import pandas as pd

from toolexp.errors import InputError, unknown
from toolexp.experiment import Grid
from toolexp.inputs import number, share
from toolexp.stats import interval
from toolexp.stats.power import Noise


@dataclass(frozen=True)
class Power:
    """What a grid needs. Cases are those that need a call, and a cost that is unknown is NaN.

    The grid has `cases`, which find the difference with probability `power`. The cost, and the
    `minutes` of embedded models, are for the whole grid at `cases_needed` with nothing stored.
    """

    difference: float
    factor: str
    cases: int
    power: float
    cases_needed: int
    cost_low: float
    cost_high: float
    minutes: float
    assumptions: str

    def __repr__(self) -> str:
        costs = []
        if math.isnan(self.cost_high):
            costs.append("an unknown amount (give the model's prices)")
        elif self.cost_high:
            costs.append(f"${self.cost_low:,.2f} to ${self.cost_high:,.2f}")
        if self.minutes:
            costs.append(f"about {math.ceil(self.minutes):,} min on two cores")
        return (
            f"Finding a difference of {100 * self.difference:g} points between levels of "
            f"{self.factor} four times in five takes about {self.cases_needed:,} cases.\n"
            f"The {self.cases:,} of this grid would find it {self.power:.0%} of the time.\n"
            f"With {self.cases_needed:,}, and nothing stored, the grid would cost "
            f"{' and '.join(costs) or 'nothing'}.\n{self.assumptions}"
        )


def power(
    grid: Grid,
    difference: float | str,
    factor: str | None = None,
    *,
    flips: float | str = 0.1,
    alike: float = 0.2,
    one_sided: bool = False,
) -> Power:
    """The cases and dollars that `compare` needs to find `difference` in a rate. Sends nothing.

    `factor` defaults to the one with the most levels. `flips` is the share of cases that change
    between two levels to no net effect, and `alike` is the correlation of the changes within a
    cluster, or within a tool where that is the unit.
    """
    change, noisy = share(difference, "difference"), share(flips, "flips")
    if not 0 < change <= 1 - noisy:
        raise InputError("difference must be above 0, and at most 100% together with flips")
    design = grid.settled().design
    levels = {name: len({arm.levels[name] for arm in design.arms}) for name in design.columns}
    factor = factor or max(levels, key=levels.__getitem__)
    if factor not in levels:
        raise InputError(unknown("factor", factor, levels))
    if levels[factor] < 2:
        raise InputError(f"the grid has one level of {factor}, so there is nothing to compare")

    cases = [case for case in grid.suite.cases if case.needs_call] or grid.suite.cases
    by_tool = design.unit == "tool"
    units = Counter((by_tool and case.target) or case.cluster or case.id for case in cases)
    size = len(cases) / len(units)
    # Kish's (1965) design effect, on the size of the average case's unit.
    usual_size = sum(count**2 for count in units.values()) / len(cases)
    pairs = size / (1 + (usual_size - 1) * number(alike, 0, 1, name="alike"))
    varied_menus = any(map(design.draws, cases)) and not design.pins_positions
    noise = Noise(
        rate=True,
        variance=noisy / pairs,
        tail=interval.ALPHA / (1 if one_sided else 2) / (levels[factor] - 1),
        cases=size,
        pairs=pairs,
        shuffles=design.options.shuffles if varied_menus else 1,
    )
    if math.isnan(needed := noise.units_needed(change) * size):
        raise InputError(f"no feasible number of cases finds a difference of {change:g}")
    low, high, minutes = _whole_cost(grid) * needed / len(cases)
    assumptions = (
        f"This assumes a {'one' if one_sided else 'two'}-sided test at 5% in one setting of the "
        f"other factors, that {noisy:.0%} of cases flip either way besides, and that the "
        "difference is the same in every menu."
    )
    if size > 1:
        unit = "tool" if by_tool else "cluster"
        assumptions += f" New cases come {size:.3g} to a new {unit}, correlated at {alike:g}."
    assumptions += " After a pilot, cases_needed measures these."
    now = float(noise.power(change, len(units))[0]) if len(units) > 1 else 0
    return Power(
        change, factor, len(cases), now, math.ceil(needed), low, high, minutes, assumptions
    )


def _whole_cost(grid: Grid) -> "pd.Series[float]":
    with TemporaryDirectory() as nothing_stored:
        models = grid.plan(nothing_stored).table
    return models[["cost_low", "cost_high", "minutes"]].fillna({"minutes": 0}).sum(skipna=False)
