"""Seeded simulations: each run is one cell of a single call. `pytest -s` prints the figures."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri

from toolexp.stats import cases_needed, compare, detectable, summarize

RUNS = 2000


def layout(cases, repeats=1, per_target=1):
    run, case, repeat = np.indices((RUNS, cases, repeats)).reshape(3, -1)
    target = case // per_target
    columns = {"run": run, "case": case, "repeat": repeat, "target": target, "shuffle": target % 8}
    return pd.DataFrame(columns)


def effect(rng, trials, *names):
    key = trials.groupby(["run", *names]).ngroup().to_numpy()
    return rng.standard_normal(key.max() + 1)[key]


def menu_effect(rng, trials, n_tools):
    """One draw for each menu: 64 targets dealt over 8 shuffles, each seeing its block of tools."""
    places = rng.permuted(np.tile(np.arange(64), (RUNS, 8, 1)), axis=2)
    block = places[trials.run, trials.shuffle, trials.target] // n_tools
    return effect(rng, trials.assign(block=block), "shuffle", "block")


def draw(rng, trials, rate, shares):
    """Yes/no scores at `rate`, from a latent normal whose variance the effects share."""
    latent = sum(share**0.5 * values for share, values in shares)
    rest = 1 - sum(share for share, _ in shares)
    return ndtr(latent + rest**0.5 * rng.standard_normal(len(trials))) < rate


def check(found, truth, least=0.93):
    covered = ((found.low <= truth) & (truth <= found.high)).mean()
    print(f" covered {covered:.3f}, width {(found.high - found.low).mean():.3f}", end=" ")
    assert len(found) == RUNS
    assert covered >= least
    assert (found.high > found.low).all()


@pytest.mark.parametrize(
    ("rate", "cases", "repeats", "shared"),
    [
        (0.97, 40, 1, 0),
        (0.5, 40, 1, 0),
        (0.8, 12, 1, 0),
        (0.7, 40, 5, 0.9),
        (0.97, 40, 5, 0.9),
        (0.9, 40, 5, 0.99),
        (0.9, 40, 5, 0.3),
    ],
)
def test_rates(rate, cases, repeats, shared):
    rng, trials = np.random.default_rng(1), layout(cases, repeats)
    trials["correct"] = draw(rng, trials, rate, [(shared, effect(rng, trials, "case"))])
    check(summarize(trials, by="run"), rate)


@pytest.mark.parametrize(("n_tools", "shared"), [(64, 0), (8, 0.1), (64, 0.1), (64, 0.25)])
def test_rates_with_tool_and_menu_effects(n_tools, shared):
    rng, trials = np.random.default_rng(2), layout(128, per_target=2)
    shares = [(0.3, effect(rng, trials, "target")), (shared, menu_effect(rng, trials, n_tools))]
    trials["correct"] = draw(rng, trials, 0.7, shares)
    check(summarize(trials, by="run"), 0.7)


def paired(trials, before, after):
    return pd.concat(
        [trials.assign(model=0, correct=before), trials.assign(model=1, correct=after)]
    )


@pytest.mark.parametrize(
    ("cases", "repeats", "gain", "loss"),
    [
        (40, 1, 0, 0.02),
        (40, 1, 0, 0.05),
        (40, 1, 0, 0.075),
        (40, 1, 0.02, 0.02),
        (128, 1, 0, 0.02),
        (40, 3, 0, 0.05),
        (40, 1, 0.1, 0.25),
        (40, 1, 0.2, 0.2),
    ],
)
def test_differences(cases, repeats, gain, loss):
    rng, trials = np.random.default_rng(3), layout(cases, repeats)
    luck = ndtr(effect(rng, trials, "case"))
    slip = rng.random(len(trials)) < 0.01 * (repeats > 1)
    trials = paired(trials, (luck > gain) & ~slip, luck < 1 - loss)
    found = compare(trials, "correct", "model", by="run")
    check(found, gain - loss + 0.01 * (repeats > 1))
    assert ((found.p < 0.05) == ((found.low > 0) | (found.high < 0))).all()


def test_differences_with_a_menu_effect():
    rng, trials = np.random.default_rng(4), layout(128, per_target=2)
    tool = (0.4, effect(rng, trials, "target"))
    small = draw(rng, trials, 0.85, [tool, (0.1, menu_effect(rng, trials, 2))])
    large = draw(rng, trials, 0.6, [tool, (0.1, menu_effect(rng, trials, 64))])
    check(compare(paired(trials, small, large), "correct", "model", by="run"), -0.25)


def test_unequal_clusters():
    rng, trials = np.random.default_rng(5), layout(100)
    trials["cluster"] = np.sqrt(trials.case).astype(int)
    trials["correct"] = draw(rng, trials, 0.7, [(0.5, effect(rng, trials, "cluster"))])
    check(summarize(trials, by="run"), 0.7)


def test_counts():
    rng, trials = np.random.default_rng(6), layout(40)
    check(summarize(trials.assign(steps=1 + rng.poisson(0.3, len(trials))), "steps", "run"), 1.3)


@pytest.mark.parametrize("cases", [40, 100])
def test_the_detectable_drop_is_found_four_times_in_five(cases):
    rng, trials = np.random.default_rng(7), layout(cases).drop(columns="shuffle")
    pilot = paired(trials, True, True).query("run == 0")
    drop = detectable(pilot, "correct", "model").detectable.item()
    after = rng.standard_normal(len(trials)) > ndtri(drop)
    power = (compare(paired(trials, True, after), "correct", "model", by="run").p < 0.05).mean()
    print(f" drop {drop}, power {power:.3f}", end=" ")
    assert 0.72 < power < 0.9
    needed = cases_needed(pilot, "correct", "model", difference=drop).cases_needed.item()
    assert needed == pytest.approx(cases, abs=2)
