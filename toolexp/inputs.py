"""Small helpers for reading and checking what a user gave."""

from collections.abc import Iterator
from contextlib import contextmanager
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
