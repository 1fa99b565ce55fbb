"""Coverage and power on real grids' rows. `pytest -s` prints the figures."""

import numpy as np
import pandas as pd
import pytest

import toolexp as tx
from tests.stats.planted import Study, catalogue, layout


def covered(found, truth):
    truth = np.asarray(truth)
    assert len(found) == len(truth)
    return ((found.low <= truth) & (truth <= found.high)).mean()


def measure(study):
    """The lower coverage of the two rates, that of their difference, and its power and width."""
    trials, truth = study.draw()
    rates = tx.summarize(trials, by=["description", "run"])
    change = tx.compare(trials, "correct", "description", by="run")
    sides = ("before", "after")
    figures = (
        min(covered(rates[rates.description == side], truth[side]) for side in sides),
        covered(change, truth["after"] - truth["before"]),
        (change.verdict == "higher").mean(),
        (change.high - change.low).mean(),
    )
    print(" rate {:.3f}, difference {:.3f}, power {:.2f}, width {:.2f}".format(*figures), end=" ")
    return figures, set(rates.holds_for) | set(change.holds_for)


@pytest.mark.parametrize(("tools", "cases"), [(4, 60), (8, 20), (22, 6), (64, 2)])
@pytest.mark.parametrize(("menu", "pull"), [(0, 0), (0.1, 0.5)])
def test_a_rewrite_worth_17_points_is_found_by_case(tools, cases, menu, pull):
    (rate, difference, power, _), question = measure(Study(tools, cases, "case", menu, pull))
    assert min(rate, difference) >= 0.93
    assert power >= 0.9
    assert question == {"these tools"}


@pytest.mark.parametrize(
    ("unit", "tools", "cases"),
    [
        *[("case", 3, 2), ("case", 3, 100), ("case", 19, 10), ("case", 20, 10), ("case", 200, 2)],
        *[("tool", 5, 2), ("tool", 5, 100), ("tool", 8, 20), ("tool", 22, 6), ("tool", 64, 2)],
        ("tool", 200, 2),
    ],
)
def test_each_unit_covers_its_own_question(unit, tools, cases):
    (rate, difference, _, _), question = measure(Study(tools, cases, unit))
    assert min(rate, difference) >= 0.93
    # A handful of cases may fall in too few shuffles to speak of other menus.
    subjects = {said.removesuffix(", in these menus only") for said in question}
    assert subjects == {"these tools" if unit == "case" else "tools like these"}


@pytest.mark.parametrize("shuffles", [1, 2, 4])
def test_a_few_shuffles_cover_their_own_menus_and_say_so(shuffles):
    (rate, difference, _, _), question = measure(Study(8, 20, menu=0.5, shuffles=shuffles))
    assert min(rate, difference) >= 0.93
    assert question == {"these tools, in these menus only"}


@pytest.mark.parametrize(
    ("unit", "tools", "cases", "least_power"),
    [
        *[("case", 3, 2, 0), ("case", 4, 60, 0), ("case", 16, 6, 0.8), ("case", 64, 2, 0.9)],
        *[("tool", 5, 40, 0), ("tool", 16, 6, 0), ("tool", 64, 2, 0.9)],
    ],
)
def test_slopes_and_their_differences_cover(unit, tools, cases, least_power):
    sizes = tuple(sorted({size for size in (2, 4, 8, 16, 32) if size < tools} | {tools}))
    trials, truth = Study(tools, cases, unit, sizes=sizes, runs=400).draw()
    true = {
        side: np.polyfit(np.log2(sizes), truth[side].unstack().to_numpy(), 1)[0]
        for side in ("before", "after")
    }
    slopes = tx.trend(trials.query("description == 'after'"), "correct", "n_tools", by="run")
    apart = tx.trend(trials, "correct", "n_tools", by="run", versus="description")
    figures = (
        covered(slopes, true["after"]),
        covered(apart, true["after"] - true["before"]),
        (slopes.verdict == "lower").mean(),
    )
    print(" slope {:.3f}, difference {:.3f}, power {:.2f}".format(*figures), end=" ")
    assert min(figures[:2]) >= 0.93
    assert figures[2] >= least_power


def flipping(tools, cases, unit, gain, flips, alike=0.0, runs=600, seed=0):
    """Runs in which `flips` of the cases change to no effect, and `gain` more get better."""
    rng = np.random.default_rng(seed)
    rows = layout(tools, cases, unit, ("all",), 8, 0).drop(columns=["menu", "place"])
    trials = pd.concat([rows] * runs, ignore_index=True)
    trials["run"] = np.arange(len(trials)) // len(rows)
    of_tool = rng.random((runs, tools))[trials.run, trials.target]
    luck = np.where(rng.random(len(trials)) < alike**0.5, of_tool, rng.random(len(trials)))
    before = trials.assign(description="before", correct=luck > gain + flips / 2)
    return pd.concat([before, trials.assign(description="after", correct=luck < 1 - flips / 2)])


def power_of(trials, **options):
    found = tx.compare(trials, "correct", "description", by="run", **options)
    return (found.verdict == "higher").mean()


def assert_within_a_quarter(needed, power_with):
    """Simulation reaches 80% power between `needed` / 1.25 and `needed` / 0.75."""
    fewer, more = power_with(needed / 1.25), power_with(needed / 0.75)
    print(f" {needed:.0f} cases: {fewer:.2f}, {power_with(needed):.2f}, {more:.2f}", end=" ")
    assert fewer < 0.8 < more


@pytest.mark.parametrize(("gain", "flips"), [(0.25, 0), (0.1, 0.1), (0.15, 0.3)])
def test_the_cases_needed_agree_with_simulation(gain, flips):
    pilots = flipping(4, 60, "case", gain, flips, runs=25)
    pilots = tx.cases_needed(pilots, "correct", "description", by="run", difference=gain)
    grid = tx.Grid(catalogue(4, 20), description=["original", "minimal"])
    planned = tx.power(grid, gain, flips=flips)
    for needed in (pilots.cases_needed.median(), planned.cases_needed):
        assert_within_a_quarter(
            needed, lambda n: power_of(flipping(4, round(n / 4), "case", gain, flips))
        )
    assert planned.power == pytest.approx(power_of(flipping(4, 20, "case", gain, flips)), rel=0.25)


def test_the_tools_needed_agree_with_simulation():
    def power_with(cases):
        return power_of(flipping(round(cases / 4), 4, "tool", 0.15, 0.1, alike=0.2))

    pilots = flipping(40, 4, "tool", 0.15, 0.1, alike=0.2, runs=25)
    pilots = tx.cases_needed(pilots, "correct", "description", by="run", difference=0.15)
    grid = tx.Grid(catalogue(20, 4), unit="tool", description=["original", "minimal"])
    assert_within_a_quarter(pilots.cases_needed.median(), power_with)
    assert_within_a_quarter(tx.power(grid, "15%").cases_needed, power_with)


def test_a_direction_fixed_beforehand_gains_power_and_keeps_its_level():
    trials = flipping(4, 30, "case", 0.1, 0.1)
    assert power_of(trials, direction="higher") > power_of(trials) + 0.08
    assert power_of(trials, direction="lower") == 0
    assert power_of(flipping(4, 30, "case", 0, 0.3), direction="higher") <= 0.05
