"""All that a grid says besides its factors: counts, limits, and the definitions of levels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from toolexp.columns import UNITS
from toolexp.errors import InputError, unknown
from toolexp.grid.history import Tasks
from toolexp.grid.retrieval import Retriever
from toolexp.inputs import number
from toolexp.llm.model import Model
from toolexp.suite.suite import Suite
from toolexp.suite.variants import Variant, read_variants

MIN_TARGETS = 5  # fewer tools say nothing about tools like them


@dataclass
class Options:
    suite: Suite
    unit: str | None = None  # None: that of the grid's record, or else "case"
    deal: str | None = None  # what is dealt to the shuffles; None: the unit
    repeats: int = 1
    seed: int = 0
    shuffles: int = 8
    max_steps: int = 1
    max_cost: float = 5  # dollars a run
    history_cases: Any = None
    models: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    descriptions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    systems: Mapping[str, str] = field(default_factory=dict)
    guards: Mapping[str, Sequence[str]] = field(default_factory=dict)
    retrievers: Mapping[str, Retriever] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.suite, Suite):
            raise InputError("a grid's first argument is a suite, from tx.Suite.load(...)")
        for name, (low, high, whole) in _NUMBERS.items():
            setattr(self, name, number(getattr(self, name), low, high, whole, name))
        self._check_unit()
        for name, (what, fits) in _TABLES.items():
            table = getattr(self, name)
            if not isinstance(table, Mapping):
                raise InputError(f"{name}: must be a table that maps each name to {what}")
            for key, value in table.items():
                if not fits(value):
                    raise InputError(f"{name}.{key}: must be {what}")
                if key == "none":
                    raise InputError(f"{name}.none: that level is built in; choose another name")
        if isinstance(self.history_cases, str | Path):
            self.history_cases = Path(self.history_cases).resolve()
        for label, table in self.models.items():
            Model.parse(label, table)
        own = read_variants(self.descriptions, self.suite.tool_names, "descriptions")
        self.variants: dict[str, Mapping[str, Variant]] = dict(self.suite.descriptions)
        for level, variants in own.items():
            self.variants[level] = {**self.variants.get(level, {}), **variants}

    def _check_unit(self) -> None:
        for name, value in (("unit", self.unit), ("deal", self.deal)):
            if value not in (None, *UNITS):
                raise InputError(unknown(name, value, UNITS))
        if self.unit == "tool" and (targets := len(self.suite.targets)) < MIN_TARGETS:
            raise InputError(
                f'unit = "tool" needs cases for at least {MIN_TARGETS} tools, and these have '
                f'{targets}; unit = "case" asks how these very tools do'
            )

    @cached_property
    def tasks(self) -> Tasks:
        if self.history_cases is None:
            return Tasks(self.suite, self.seed)
        tools = list(self.suite.tools.values()) or None
        return Tasks(Suite.load(tools=tools, cases=self.history_cases), self.seed)


NAMES = tuple(option.name for option in fields(Options))[1:]

_NUMBERS = {
    "repeats": (1, 10_000, True),
    "seed": (0, 2**53, True),
    "shuffles": (1, 10_000, True),
    "max_steps": (1, 100, True),
    "max_cost": (0, math.inf, False),
}


def _keywords(value: object) -> bool:
    listed = isinstance(value, list | tuple) and value
    return bool(listed and all(isinstance(word, str) and word.strip() for word in listed))


_TABLES: dict[str, tuple[str, Any]] = {
    "models": ("a table of settings", lambda value: isinstance(value, Mapping)),
    "descriptions": ("a table of tools' descriptions", lambda value: isinstance(value, Mapping)),
    "systems": ("a system prompt", lambda value: isinstance(value, str)),
    "guards": ("a list of keywords", _keywords),
    "retrievers": ("a Python function", callable),
}
