"""The one error that users see for bad input, and the wording that points to a fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the file, the place and the fix."""


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is no valid `what`, and give the nearest one that is."""
    names = {option.casefold(): option for option in valid}
    if near := get_close_matches(str(name).casefold(), names, n=1, cutoff=0.5):
        return f"unknown {what} {name!r}; did you mean {names[near[0]]!r}?"
    options = list(names.values())
    listed = ", ".join(options[:12]) + (", …" if len(options) > 12 else "")
    return f"unknown {what} {name!r}; choose from: {listed or '(there are none)'}"
