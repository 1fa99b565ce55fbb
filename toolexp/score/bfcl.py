"""The verdict of BFCL's own checker (bfcl-eval 2026.3.23) on Python items, flaws and all."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from toolexp.suite.bfcl import KeyCall
from toolexp.suite.types import Case

_TYPES: dict[str, type] = {
    "string": str,
    "any": str,
    "integer": int,
    "float": float,
    "boolean": bool,
    "array": list,
    "tuple": list,
    "dict": dict,
}


def bfcl_valid(case: Case, calls: Sequence[tuple[str, Mapping[str, Any]]] | None) -> bool | None:
    """Whether BFCL accepts these calls; None if the case is not BFCL's.

    Names are the suite's. `calls` is None for a reply that could not be decoded.
    """
    if case.bfcl is None:
        return None
    if not case.bfcl:
        return bool(calls) == case.any_call
    if calls is None or len(calls) != len(case.bfcl):
        return False
    unused = list(calls)
    for key in case.bfcl:  # greedy, with no going back
        match = next((i for i, call in enumerate(unused) if _passes(key, *call)), None)
        if match is None:
            return False
        del unused[match]
    return True


def _passes(key: KeyCall, name: str, arguments: Mapping[str, Any]) -> bool:
    properties = key.parameters["properties"]
    return (
        name == key.name
        and all(required in arguments for required in key.parameters.get("required", ()))
        and all(given in properties and given in key.accepted for given in arguments)
        and all(listed in arguments or "" in values for listed, values in key.accepted.items())
        and all(_accepts(key.accepted[k], value, properties[k]) for k, value in arguments.items())
    )


def _accepts(accepted: list[Any], value: Any, schema: Mapping[str, Any]) -> bool:
    kind, key_kind = _TYPES[schema["type"]], _first_type(accepted)
    item = _TYPES[schema["items"]["type"]] if kind is list and "items" in schema else None
    if kind is float and type(value) is int and abs(value) < 1e308:
        value = float(value)
    if type(value) not in (kind, key_kind):
        return False
    if type(value) is list and item and not any(_items_fit(value, item, a) for a in accepted):
        return False
    if key_kind not in (None, kind):
        return value in accepted
    if kind is dict:
        return any(_object_fits(value, option) for option in accepted)
    if item is dict:
        return any(
            len(option) == len(value) and all(map(_object_fits, value, option))
            for option in accepted
        )
    if kind is list:
        return [*map(_squash, value)] in [[*map(_squash, option)] for option in accepted]
    return _squash(value) in map(_squash, accepted)


def _first_type(values: list[Any]) -> type | None:
    return next((type(value) for value in values if value != ""), None)


def _items_fit(value: list[Any], item: type, option: Any) -> bool:
    return type(option) is not list or all(type(v) in (item, _first_type(option)) for v in value)


def _object_fits(value: Any, option: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(option, dict)
        and all(k in option and _squash(v) in map(_squash, option[k]) for k, v in value.items())
        and all(k in value or "" in values for k, values in option.items())
    )


def _squash(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return re.sub(r"[ ,./\-_*^]", "", value).lower().replace("'", '"')
