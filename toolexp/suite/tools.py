"""Reading tools: OpenAI, Anthropic, Gemini and MCP definitions, and typed Python functions."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

from toolexp.errors import InputError, unknown
from toolexp.inputs import at
from toolexp.suite.files import numbered, read_records
from toolexp.suite.schema import checked, standard
from toolexp.suite.types import Tool

_WRAPPERS = ("function", "tools", "functions", "functionDeclarations", "function_declarations")
_SCHEMAS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
    "parameters_json_schema",
)


def read_tools(source: Any) -> list[Tool]:
    """The tools in a JSON or JSON Lines file, or in a list of definitions or functions."""
    if isinstance(source, str | Path):
        placed = read_records(source)
    elif isinstance(source, Mapping) and all(isinstance(t, Tool) for t in source.values()):
        placed = numbered(source.values(), "tool")
    elif isinstance(source, Iterable) and not isinstance(source, Mapping):
        placed = numbered(source, "tool")
    else:
        placed = [("tools", source)]
    tools: dict[str, Tool] = {}
    for place, item in placed:
        with at(place):
            for definition in _unwrap(item):
                tool = _tool(definition)
                if tools.setdefault(tool.name, tool) is not tool:
                    raise InputError(f"two tools are named {tool.name!r}")
    return list(tools.values())


def _unwrap(item: Any) -> Iterator[Any]:
    """The definitions inside a request, a `tools/list` result or a provider's envelope."""
    if hasattr(item, "model_dump") and not isinstance(item, type):  # a provider SDK's object
        item = item.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(item, list):
        for inner in item:
            yield from _unwrap(inner)
    elif isinstance(item, Mapping) and (keys := [k for k in (*_WRAPPERS, "result") if k in item]):
        yield from _unwrap(item[keys[0]])
    else:
        yield item


def _tool(definition: Any) -> Tool:
    if isinstance(definition, Tool):
        return checked(definition)
    if callable(definition):
        from toolexp.suite.functions import define

        definition = define(definition)
    name = definition.get("name") if isinstance(definition, Mapping) else None
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"a tool needs a name, a description and parameters: {definition!r:.80}")
    with at(f"tool {name!r}"):
        refuse_near_misses(
            definition, ("description", *_SCHEMAS), ("outputSchema", "output_schema")
        )
        description = definition.get("description") or ""
        if not isinstance(description, str):
            raise InputError("the description must be text")
        parameters: Any = next((definition[key] for key in _SCHEMAS if definition.get(key)), {})
        return checked(Tool(name, description, standard(parameters)))


def refuse_near_misses(
    keys: Iterable[str], real: tuple[str, ...], fine: tuple[str, ...] = ()
) -> None:
    """Refuse a key that looks like a misspelling of a real one, which would be ignored."""
    for key in keys:
        if key not in real and key not in fine and _is_near(str(key).casefold(), real):
            raise InputError(unknown("key", key, real))


@lru_cache(maxsize=1024)
def _is_near(key: str, real: tuple[str, ...]) -> bool:
    swapped = any(sorted(key) == sorted(name) for name in real)
    return swapped or bool(get_close_matches(key, real, n=1, cutoff=0.85))
