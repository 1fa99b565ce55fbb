"""A catalogue of tools, and cases with known right answers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from toolexp import markup, paths
from toolexp.errors import InputError, unknown
from toolexp.hashing import digest
from toolexp.inputs import many
from toolexp.suite import files, hub
from toolexp.suite.bfcl import read_bfcl
from toolexp.suite.cases import make_cases
from toolexp.suite.public import read_metatool, read_when2call
from toolexp.suite.rows import read_rows
from toolexp.suite.tools import read_tools
from toolexp.suite.types import Case, Tool
from toolexp.suite.variants import Variant, read_variants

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


@dataclass(frozen=True, eq=False, repr=False)
class Suite:
    """Tools and cases. Make one with `Suite.load`."""

    name: str
    tools: dict[str, Tool]  # the catalogue; empty when every case brings its own
    cases: tuple[Case, ...]
    descriptions: dict[str, dict[str, Variant]] = field(default_factory=dict)
    source: dict[str, Any] | None = None  # the keys that load it again, if any can
    left_out: dict[str, str] = field(default_factory=dict)  # cases that pooling dropped, and why

    @classmethod
    def load(
        cls,
        tools: Any = None,
        cases: Any = None,
        *,
        descriptions: Any = None,
        builtin: str | None = None,
        bfcl: Any = None,
        when2call: Any = None,
        metatool: Any = None,
        pool: bool | None = None,
        columns: dict[str, str] | None = None,
        where: dict[str, Any] | None = None,
        sample: int | None = None,
        seed: int | None = None,
        **misspelt: Any,
    ) -> "Suite":
        """Read and check a suite: your `tools` and `cases`, a `builtin` one or a public set.

        Tools are a file, or a list of definitions or functions. Cases are a file, a list, a
        DataFrame or a Dataset, and `columns` maps our names to theirs. `pool` gathers the cases'
        own tools into one catalogue. `where` keeps the cases with these values of `needs_call` or
        of their own fields. `sample` takes a subset that only grows with the number.
        """
        given = {key: value for key, value in locals().items() if key in (*_PATHS, *_SETTINGS)}
        return cls.from_table(given | misspelt, Path.cwd())

    @classmethod
    def from_table(cls, table: Mapping[str, Any], base: Path) -> "Suite":
        """Load a grid file's `[suite]` table, whose paths are relative to `base`."""
        keys = {k: _checked(k, value, base) for k, value in table.items() if value is not None}
        suite = _read(keys)
        if keys.get("pool"):
            from toolexp.suite.pool import pool

            tools, cases, left_out = pool(suite.cases)
            suite = replace(suite, tools=tools, cases=cases, left_out=left_out)
        if where := keys.get("where"):
            kept = [_having(suite, name, many(values)) for name, values in where.items()]
            suite = suite.subset(set.intersection(*kept))
        if "sample" in keys:
            seed = keys.get("seed", 0)
            ids = sorted((case.id for case in suite.cases), key=lambda id: digest([seed, id]))
            suite = suite.subset(ids[: keys["sample"]])
        on_disk = all(_is_location(value) for key, value in keys.items() if key in _PATHS)
        return replace(suite, source=keys if on_disk else None)

    def subset(self, keep: Iterable[str] | Callable[[Case], bool]) -> "Suite":
        """The same tools, with the cases that have these ids or pass this test."""
        if callable(keep):
            cases = tuple(filter(keep, self.cases))
        else:
            ids = {keep} if isinstance(keep, str) else set(keep)
            if missing := ids - (known := {case.id for case in self.cases}):
                raise InputError(unknown("case", min(missing, key=str), sorted(known)))
            cases = tuple(case for case in self.cases if case.id in ids)
        if not cases:
            raise InputError(f"the subset of {self.name!r} holds no cases")
        return replace(self, cases=cases, source=None)

    @property
    def tool_names(self) -> dict[str, None]:
        """The names in the catalogue and in the cases' own menus, as an ordered set."""
        own = (tool.name for case in self.cases for tool in case.tools or ())
        return dict.fromkeys((*self.tools, *own))

    @property
    def broken(self) -> dict[str, str]:
        """The cases of a public set whose key no reply could satisfy, and why."""
        return {case.id: case.broken for case in self.cases if case.broken}

    @cached_property
    def digest(self) -> str:
        """A hash of the tools, cases and descriptions, wherever they were read from."""
        return digest([self.tools, self.cases, self.descriptions], default=str)

    def __repr__(self) -> str:
        counts = {
            "tools": len(self.tool_names),
            "cases": len(self.cases),
            "needing no call": sum(not case.needs_call for case in self.cases),
            "with a broken key": len(self.broken),
            "left out by pooling": len(self.left_out),
        }
        return f"<Suite {self.name}: {', '.join(f'{n} {k}' for k, n in counts.items() if n)}>"

    def _repr_html_(self) -> str:
        rows = [
            (case.id, case.query[:200] + "…" * (len(case.query) > 200), _label(case))
            for case in self.cases[:5]
        ]
        more = [("…", "", "")] * (len(self.cases) > len(rows))
        return markup.card(repr(self)[1:-1], markup.table(rows + more, ("case", "query", "tool")))


def _label(case: Case) -> str:
    return case.target or ("any" if case.any_call else "none")


def _having(suite: Suite, name: str, values: list[Any]) -> set[str]:
    """The ids of the cases whose field `name` has one of these values."""
    rows = {case.id: {"needs_call": case.needs_call, **case.fields} for case in suite.cases}
    if name not in (names := dict.fromkeys(key for row in rows.values() for key in row)):
        raise InputError(f"where: {unknown('field', name, names)}")
    held = [row.get(name) for row in rows.values()]
    if absent := [value for value in values if value not in held]:
        raise InputError(f"where: {unknown(name, absent[0], dict.fromkeys(map(str, held)))}")
    return {id for id, row in rows.items() if row.get(name) in values}


def _is_location(value: Any) -> bool:
    items = many(value)
    return bool(items) and all(isinstance(item, str | Path) for item in items)


def _checked(key: str, value: Any, base: Path) -> Any:
    """One key's value, with its paths made absolute."""
    if key in _SETTINGS:
        if type(value) is not _SETTINGS[key]:
            raise InputError(f"{key} must be of type {_SETTINGS[key].__name__}, not {value!r}")
        if key == "sample" and value < 1:
            raise InputError("sample must be at least 1")
    elif key not in _PATHS:
        raise InputError(unknown("suite key", key, (*_PATHS, *_SETTINGS)))
    elif key in _PUBLIC and isinstance(value, list):
        return [_checked(key, item, base) for item in value]
    elif isinstance(value, str | Path):
        return (
            value
            if key in _PUBLIC and hub.is_id(value)
            else (base / Path(value).expanduser()).resolve()
        )
    elif key in _PUBLIC:
        raise InputError(f"{key} must be a path or a hub id, not {value!r:.60}")
    return value


def _read(keys: Mapping[str, Any]) -> Suite:
    public = [key for key in _PUBLIC if key in keys]
    if len(public) + bool(keys.keys() & {"builtin", "tools", "cases"}) != 1:
        raise InputError(f"a suite needs tools and cases, or one of builtin, {', '.join(_PUBLIC)}")
    if public:
        given = many(keys[public[0]])
        tools, cases = _PUBLIC[public[0]]([hub.local(item) for item in given])
        name = Path(given[0]).stem if len(given) == 1 else public[0]
    else:
        keys = {**_builtin(keys["builtin"]), **keys} if "builtin" in keys else keys
        if "cases" not in keys:
            raise InputError("a suite needs cases as well as tools")
        tools = {tool.name: tool for tool in read_tools(keys.get("tools", []))}
        cases = make_cases(read_rows(keys["cases"], keys.get("columns", {})), tools)
        name = keys.get("builtin") or (
            keys["cases"].stem if isinstance(keys["cases"], Path) else "suite"
        )
        if not tools and (bare := [case.id for case in cases if case.tools is None]):
            raise InputError(f"{name}: there are no tools, and case {bare[0]!r} brings none")
    if not cases:
        raise InputError(
            f"{keys['cases'] if isinstance(keys.get('cases'), Path) else name}: no cases"
        )
    suite = Suite(name, tools, tuple(cases))
    levels, where = keys.get("descriptions", {}), "descriptions"
    if isinstance(levels, Path):
        read = files.read_toml if levels.suffix.lower() == ".toml" else files.read_json
        levels, where = read(levels), str(levels)
    return replace(suite, descriptions=read_variants(levels, suite.tool_names, where))


def _builtin(name: str) -> dict[str, Path]:
    folders = {
        path.parent.name: path.parent for path in paths.KIT.glob("data/suites/*/cases.jsonl")
    }
    if name not in folders:
        raise InputError(unknown("built-in suite", name, sorted(folders)))
    found = (folders[name] / file for file in ("tools.json", "cases.jsonl", "descriptions.json"))
    return {path.stem: path for path in found if path.is_file()}
