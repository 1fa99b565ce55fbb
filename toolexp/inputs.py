"""Small helpers for reading and checking what a user gave."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

from toolexp.errors import InputError


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put `place` before the message of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def many(value: Any) -> list[Any]:
    """A list as it is, and anything else as a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def number(
    value: Any, low: float, high: float = math.inf, whole: bool = False, name: str = ""
) -> float:
    """`value` as a plain number, where 1.0 becomes 1 so that both make the same request.

    A refusal starts with `name`, if there is one.
    """
    if isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high:
        if float(value).is_integer():
            return int(float(value))
        if not whole:
            return float(value)
    kind = "whole number" if whole else "number"
    span = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
    why = f"{value!r} is not a {kind} {span}"
    raise InputError(f"{name}: {why}" if name else why)


def share(value: Any, name: str) -> float:
    """A share, given as 0.1 or as "10%". A bare 10 is refused, as it could mean either."""
    text = str(value).strip()
    try:
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        fraction = math.nan
    if not (fraction >= 0 and (fraction < 1 or text.endswith("%"))):
        raise InputError(f"{name}: write {value!r} as a share below 1 or with %, as 0.1 or 10%")
    return fraction
