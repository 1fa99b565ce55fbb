"""The keys of a `[suite]` table, and the tools and cases that they point to."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolexp import paths
from toolexp.errors import InputError, unknown
from toolexp.inputs import many
from toolexp.suite import hub
from toolexp.suite.bfcl import read_bfcl
from toolexp.suite.cases import make_cases
from toolexp.suite.public import read_metatool, read_when2call
from toolexp.suite.records import read_rows
from toolexp.suite.tools import read_tools
from toolexp.suite.types import Case, Tool

_PUBLIC = {"bfcl": read_bfcl, "when2call": read_when2call, "metatool": read_metatool}
_PATHS = ("tools", "cases", "descriptions", *_PUBLIC)
_SETTINGS: dict[str, Any] = {
    "builtin": str,
    "pool": bool,
    "columns": dict,
    "where": dict,
    "sample": int,
    "seed": int,
}
KEYS = (*_PATHS, *_SETTINGS)


def checked(key: str, value: Any, base: Path) -> Any:
    """One key's value, with its paths made absolute."""
    if key in _SETTINGS:
        if type(value) is not _SETTINGS[key]:
            raise InputError(f"{key} must be of type {_SETTINGS[key].__name__}, not {value!r}")
        if key == "sample" and value < 1:
            raise InputError("sample must be at least 1")
    elif key not in _PATHS:
        raise InputError(unknown("suite key", key, KEYS))
    elif key in _PUBLIC and isinstance(value, list):
        return [checked(key, item, base) for item in value]
    elif key in _PUBLIC and hub.is_id(value):
        return value
    elif isinstance(value, str | Path):
        return (base / Path(value).expanduser()).resolve()
    elif key in _PUBLIC:
        raise InputError(f"{key} must be a path or a hub id, not {value!r:.60}")
    return value


def on_disk(keys: Mapping[str, Any]) -> bool:
    """Whether the keys name files and no Python objects, and so can be saved."""
    return all(_is_location(value) for key, value in keys.items() if key in _PATHS)


def _is_location(value: Any) -> bool:
    items = many(value)
    return bool(items) and all(isinstance(item, str | Path) for item in items)


def with_builtin(keys: Mapping[str, Any]) -> Mapping[str, Any]:
    """The keys, with a built-in suite's files for those left out. They must name one source."""
    public = keys.keys() & _PUBLIC
    if len(public) + bool(keys.keys() & {"builtin", "tools", "cases"}) != 1:
        raise InputError(f"a suite needs tools and cases, or one of builtin, {', '.join(_PUBLIC)}")
    if "builtin" not in keys:
        return keys
    shipped = under(paths.KIT)
    if keys["builtin"] not in shipped:
        raise InputError(unknown("built-in suite", keys["builtin"], sorted(shipped)))
    return {**shipped[keys["builtin"]], **keys}


def under(root: Path) -> dict[str, dict[str, Path]]:
    """The keys that load each suite in a project's `data/suites/`, by its name."""
    found = {}
    for cases in sorted(root.glob("data/suites/*/cases.jsonl")):
        parts = (cases, cases.with_name("tools.json"), cases.with_name("descriptions.json"))
        found[cases.parent.name] = {path.stem: path for path in parts if path.is_file()}
    return found


def read(keys: Mapping[str, Any]) -> tuple[str, dict[str, Tool], list[Case]]:
    """The name, catalogue and cases of the source that the keys name."""
    file = keys["cases"] if isinstance(keys.get("cases"), Path) else None
    if kind := next((key for key in _PUBLIC if key in keys), None):
        given = many(keys[kind])
        tools, cases = _PUBLIC[kind]([hub.local(item) for item in given])
        name = Path(given[0]).stem if len(given) == 1 else kind
    else:
        if "cases" not in keys:
            raise InputError("a suite needs cases as well as tools")
        tools = {tool.name: tool for tool in read_tools(keys.get("tools", []))}
        rows = read_rows(keys["cases"], keys.get("columns", {}))
        if not tools and "tools" in keys and any("tools" not in row for _, row in rows):
            raise InputError(f"{keys['tools']}: there are no tools here, and a case brings none")
        cases = make_cases(rows, tools)
        name = keys.get("builtin") or (file.stem if file else "suite")
        if not tools and (bare := [case.id for case in cases if case.tools is None]):
            raise InputError(f"{name}: there are no tools, and case {bare[0]!r} brings none")
    if not cases:
        raise InputError(f"{file or name}: no cases")
    return name, tools, cases
