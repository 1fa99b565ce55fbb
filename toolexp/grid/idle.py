"""Levels that change no request of a grid, whose trials would be copies under another label."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from toolexp.grid.factors import Arm
from toolexp.suite.types import Case

Shown = Callable[[Arm, Case], Hashable]
"""What an arm makes of a case, in all that the factors below can change."""

# The level that is truly sent where several come to the same, as on a case's own menu.
_PLAIN = {
    "description": "original",
    "distractors": "random",
    "order": "listed",
    "retrieval": "none",
    "history": "none",
    "guard": "none",
}


def idle_arms(arms: Sequence[Arm], cases: Sequence[Case], shown: Shown) -> dict[Arm, str]:
    """The arms that have such a level, each with the reason."""
    idle: dict[Arm, str] = {}
    for factor, plain in _PLAIN.items():
        by_level: dict[str, list[Arm]] = {}
        for arm in sorted(arms, key=lambda arm: str(arm.levels[factor]).lower() != plain):
            by_level.setdefault(arm.levels[factor], []).append(arm)
        kept = {}
        if factor == "distractors":
            kept[plain] = plain  # distractors that are never drawn mislead even on their own
        for level, own in by_level.items():
            meaning = getattr(own[0], factor)
            twins = (
                name
                for name, other in kept.items()
                if other != meaning and _same(own, {factor: other}, cases, shown)
            )
            if twin := next(twins, None):
                reason = f"{factor}={level} changes no request: each is the same as under {twin}"
                idle |= dict.fromkeys(own, reason)
            else:
                kept[level] = meaning
    return idle


def _same(arms: list[Arm], change: dict[str, object], cases: Sequence[Case], shown: Shown) -> bool:
    twins = ((arm, replace(arm, **change)) for arm in arms)  # type: ignore[arg-type]
    return all(shown(arm, case) == shown(twin, case) for arm, twin in twins for case in cases)
