"""Comparing a call's arguments with the expected ones.

An expected value is a JSON value in which, at any depth, `{"any_of": [...]}` lists what is
accepted. Beside it, `"optional": true` lets the argument be left out, and `"loose": true`
also ignores spacing and punctuation in text.
"""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeGuard

from toolexp.errors import InputError, unknown
from toolexp.suite.schema import alternatives
from toolexp.suite.types import Tool

_CHOICE_KEYS = ("any_of", "optional", "loose")
# What loose text ignores. Signs, decimal points and the gaps between numbers all stay.
_LOOSE = (
    (re.compile(r"(?<=[\w)])\s*\*\*\s*(?=[\d(-])"), "^"),
    (re.compile(r"(?<=\d)[\s,*_]+(?=\d)"), ";"),
    (re.compile(r"""[\s,*_'"]"""), ""),
    (re.compile(r"[./-](?!\.?\d)"), ""),
)


@dataclass(frozen=True)
class _LeftOut:
    """An argument that a call does not state, and the default that its tool then takes."""

    default: Any


def with_defaults(tool: Tool, arguments: Mapping[str, Any]) -> Any:
    """The arguments as `mismatch` should see them: one left out also counts as its default."""

    def fill(value: Any, schemas: list[Any]) -> Any:
        options = alternatives(schemas, tool.parameters)
        if isinstance(value, list):
            return [fill(item, [option.get("items") for option in options]) for item in value]
        if not isinstance(value, Mapping):
            return value
        listed = defaultdict(list)
        for option in options:
            for name, schema in option.get("properties", {}).items():
                listed[name].append(schema)
        filled = {name: fill(inner, listed[name]) for name, inner in value.items()}
        for name in sorted(listed.keys() - value.keys()):
            described = alternatives(listed[name], tool.parameters)
            defaults = [schema["default"] for schema in described if "default" in schema]
            if defaults and all(default == defaults[0] for default in defaults):
                filled[name] = _LeftOut(defaults[0])
        return filled

    return fill(arguments, [tool.parameters])


def mismatch(expected: Mapping[str, Any] | None, arguments: Any) -> str | None:
    """How `arguments` differ from the expected ones, or None. Only those listed are compared."""
    if expected is None or matches(expected, arguments):
        return None
    if not _is_choice(expected) and isinstance(arguments, Mapping):
        for name, value in expected.items():
            if not matches({name: value}, arguments):
                got = _show(arguments[name]) if name in arguments else "nothing"
                return f"{name}: expected {_show(value)}, got {got}"
    return f"expected {_show(expected)}, got {_show(arguments)}"


def _is_choice(expected: Any) -> TypeGuard[Mapping[str, Any]]:
    return isinstance(expected, dict) and "any_of" in expected


def _is_optional(expected: Any) -> bool:
    return _is_choice(expected) and bool(expected.get("optional"))


def matches(expected: Any, value: Any, loose: bool = False) -> bool:
    """Whether `value` is one that `expected` accepts."""
    if isinstance(value, _LeftOut):
        return _is_optional(expected) or matches(expected, value.default, loose)
    if isinstance(expected, str):
        return isinstance(value, str) and _fold(expected, loose) == _fold(value, loose)
    if _is_choice(expected):
        loose = expected.get("loose", loose)
        return any(matches(option, value, loose) for option in expected["any_of"])
    if isinstance(expected, Mapping):
        return isinstance(value, Mapping) and all(
            (value.get(name) is None and _is_optional(inner))
            or (name in value and matches(inner, value[name], loose))
            for name, inner in expected.items()
        )
    if isinstance(expected, list):
        return (
            isinstance(value, list)
            and len(value) == len(expected)
            and all(matches(e, v, loose) for e, v in zip(expected, value, strict=True))
        )
    return bool(expected == value) and isinstance(expected, bool) == isinstance(value, bool)


def _fold(text: str, loose: bool) -> str:
    text = unicodedata.normalize("NFC", text.strip().casefold())
    for pattern, replacement in _LOOSE if loose else ():
        text = pattern.sub(replacement, text)
    return text


def _show(value: Any) -> str:
    if isinstance(value, _LeftOut):
        return f"nothing, which means {_show(value.default)}"
    if _is_choice(value):
        return " or ".join(map(_show, value["any_of"])) or "nothing"
    return json.dumps(value, ensure_ascii=False, default=_shown_default)[:200]


def _shown_default(value: Any) -> Any:
    return value.default if isinstance(value, _LeftOut) else str(value)


def examples(expected: Any) -> list[Any]:
    """Plain values that match `expected`: enough for each accepted option to occur in one."""
    if _is_choice(expected):
        for key in expected:
            if key not in _CHOICE_KEYS:
                raise InputError(unknown("key beside any_of", key, _CHOICE_KEYS))
        options = expected["any_of"]
        if not isinstance(options, list) or not (options or expected.get("optional")):
            raise InputError("any_of must be a list of the accepted values")
        return [example for option in options for example in examples(option)]
    if isinstance(expected, list):
        return [list(example.values()) for example in examples(dict(enumerate(expected)))]
    if not isinstance(expected, Mapping):
        return [expected]
    for key, value in expected.items():
        if isinstance(value, list) and re.fullmatch("(?i)(any|one).?of", str(key)):
            raise InputError(unknown("key", key, ["any_of"]))
    parts = {key: found for key, value in expected.items() if (found := examples(value))}
    count = max(map(len, parts.values()), default=1)
    return [{key: part[i % len(part)] for key, part in parts.items()} for i in range(count)]
