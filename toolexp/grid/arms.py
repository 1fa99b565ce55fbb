"""Crossing factor levels into arms."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from toolexp.errors import InputError, unknown
from toolexp.grid.factors import FACTORS, SETTINGS, UNSET, Arm
from toolexp.grid.options import NAMES, Options
from toolexp.inputs import at

MAX_ARMS = 20_000
MAX_TRIALS = 5_000_000
_ALL = FACTORS | SETTINGS


def levels_of(factors: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each factor's levels as a list of plain values; one level needs no list."""
    if not isinstance(factors, Mapping):
        raise InputError("must be a table that maps factors to their levels")
    levels = {}
    for name, given in factors.items():
        if name in NAMES:
            raise InputError(f"{name} is not a factor; put it at the top of the file")
        if name not in _ALL:
            raise InputError(unknown("factor", name, [*_ALL, *NAMES]))
        many = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        values = [v.item() if hasattr(v, "item") else v for v in (given if many else [given])]
        if not values:
            raise InputError(f"{name}: has no levels")
        levels[name] = [_ALL[name][0] if value is None else value for value in values]
    return levels


def cross(crosses: Sequence[Mapping[str, list[Any]]], options: Options) -> list[Arm]:
    """Every combination of levels in each cross, once."""
    size = sum(math.prod(map(len, levels.values())) for levels in crosses)
    trials = size * len(options.suite.cases) * options.repeats
    if size > MAX_ARMS or trials > MAX_TRIALS:
        raise InputError(
            f"the grid has {size:,} combinations and {trials:,} trials; "
            f"the limits are {MAX_ARMS:,} and {MAX_TRIALS:,}"
        )
    named = {name for levels in crosses for name in levels}
    names = [name for name in _ALL if name in FACTORS or name in named]
    meanings: dict[str, dict[str, Any]] = {name: {} for name in names}
    arms = {}
    for levels in crosses:
        full = {name: levels.get(name, [_ALL[name][0]]) for name in names}
        for name, values in full.items():
            with at(name):
                _read(name, values, meanings[name], options)
        for combination in product(*full.values()):
            chosen = dict(zip(names, combination, strict=True))
            meant = {name: meanings[name][repr(level)] for name, level in chosen.items()}
            arm = _arm(chosen, meant, options)
            arms[repr(arm.levels)] = arm
    return list(arms.values())


def _read(name: str, levels: list[Any], meanings: dict[str, Any], options: Options) -> None:
    """Add each level's meaning to `meanings`, and refuse a level given twice."""
    seen: list[Any] = []
    for level in levels:
        if repr(level) not in meanings:
            unset = level == UNSET == _ALL[name][0]
            meanings[repr(level)] = None if unset else _ALL[name][1](level, options)
        if (meaning := meanings[repr(level)]) in seen:
            raise InputError(f"{level!r} is the same level as {levels[seen.index(meaning)]!r}")
        seen.append(meaning)


def _arm(levels: dict[str, Any], meant: dict[str, Any], options: Options) -> Arm:
    chosen = {name: meant.pop(name) for name in SETTINGS if name in meant}
    settings = {**meant["model"].settings, **{k: v for k, v in chosen.items() if v is not None}}
    # Naming a default makes the same request as leaving it out.
    settings = {
        name: int(value) if isinstance(value, float) and value.is_integer() else value
        for name, value in settings.items()
        if name not in SETTINGS or value != SETTINGS[name][0]
    }
    labels = levels | {name: value for name, value in chosen.items() if value is not None}
    arm = Arm(labels | {"n_tools": meant["n_tools"]}, settings=settings, **meant)
    if arm.model.embedded and options.repeats > 1 and not settings.get("temperature"):
        raise InputError(
            f"repeats: {arm.model.label} decodes greedily, so its repeats would be copies; "
            "set a temperature above 0, or repeats = 1"
        )
    for name in ("tool_choice", "n_tools", "retrieval", "guard"):
        if arm.output != "none" and levels[name] != FACTORS[name][0]:
            raise InputError(f"output: {arm.output!r} sets the menu and mode itself; drop {name}")
    return arm
