"""Likely faults in tool definitions, found without a model. All of them are heuristics."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolexp.suite.names import PORTABLE
from toolexp.suite.similarity import similarity, stems, words
from toolexp.suite.tools import read_tools
from toolexp.suite.types import Tool
from toolexp.suite.variants import first_sentence

NOTE = "These are heuristics: run a grid to learn which of them cost accuracy."
Finding = tuple[str, float, str]  # the check, its priority from 0 to 1, and what to do

_NEAREST = 20  # tools that each one is compared with in detail
_MOST_TOOLS = {"Gemini": 512, "OpenAI": 128}
_VERB = re.compile(
    "add|analy[sz]e|append|apply|approve|archive|ask|assign|book|browse|build|buy|calculate|call|"
    "cancel|change|check|classify|clear|close|compare|complete|compute|convert|copy|count|create|"
    "define|delete|deploy|describe|detect|disable|dismiss|download|draft|edit|enable|estimate|"
    "evaluate|execute|export|extract|fetch|filter|find|fork|format|forward|generate|get|import|"
    "insert|invite|list|load|log|look|lookup|make|mark|merge|move|notify|open|order|parse|pay|play|"
    "post|predict|publish|push|query|read|record|refund|remove|rename|reply|report|request|"
    "(re)?(schedule|set|start|prioriti[sz]e)|reserve|(un)?(resolve|star|lock|subscribe)|restore|"
    "retrieve|run|save|search|send|share|show|sort|stop|submit|summari[sz]e|sync|track|transfer|"
    "translate|trigger|update|upload|validate|verify|view|write|accept|attach|confirm|connect|"
    "extend|install|join|pause|print|recommend|register|reject|renew|replace|resume|scan|select"
)
_READS = ("check", "fetch", "find", "get", "list", "look", "lookup", "search")
_VAGUE = {
    *stems("get do handle manage process perform helper utility function data information"),
    *stems("info details things stuff various general operations result useful"),
}
_RETURNS = re.compile(r"(?i)\b(return|output|respon|yield|gives|result|provides)")
_WHEN = re.compile(r"(?i)\b(use[ds]?|call|useful|best)\b[^.]{0,30}\b(when|whenever|for|to|if)\b")
_WHEN_NOT = re.compile(
    r"(?i)\b(do not|don't|never|not for|instead|rather than|only|avoid|unless)\b"
)
_CHANGING = re.compile(r"(?i)\b(price|weather|news|rate|stock|status|availab|balance|forecast)")
_FRESH = re.compile(r"(?i)\b(current|live|latest|real.time|up.to.date|today|now|recent|as of)")
_OPTIONS = re.compile(
    r"""(?i)\b(one of|either|(possible|allowed|valid) values)\b|['"]\w+['"],? or ['"]"""
)


def lint(tools: Any) -> pd.DataFrame:
    """Findings for a Suite, or anything that `read_tools` takes, the most pressing first.

    They are heuristics. `priority` orders them, and is not a measured effect.
    """
    tools = read_tools(getattr(tools, "tools", tools))
    alike = similarity(tools) - np.eye(len(tools))
    rows = [*_overlaps(tools, alike), *(("(all)", *finding) for finding in _catalogue(tools))]
    for tool, nearest in zip(tools, alike, strict=True):
        found = (*_description(tool, nearest.max()), *_name(tool), *_parameters(tool))
        rows += [(tool.name, *finding) for finding in found]
    table = pd.DataFrame(rows, columns=["tool", "check", "priority", "finding"])
    table = table.sort_values("priority", ascending=False, kind="stable", ignore_index=True)
    table.attrs["note"] = NOTE
    return table.round({"priority": 2})


def _overlaps(tools: Sequence[Tool], alike: NDArray[np.float64]) -> Iterator[tuple[Any, ...]]:
    covered: dict[Tool, list[str]] = {}
    near = np.zeros(alike.shape, dtype=bool)
    np.put_along_axis(near, np.argsort(-alike, axis=1, kind="stable")[:, :_NEAREST], True, axis=1)
    for i, j in np.argwhere(np.triu((near | near.T) & (alike >= 0.15))):
        a, b = tools[i], tools[j]
        if _mentions(a, b) or _mentions(b, a):
            continue
        if pair := next((pair for pair in ((a, b), (b, a)) if _covers(*pair)), None):
            covered.setdefault(pair[0], []).append(pair[1].name)
        elif (score := alike[i, j] * _confusable(a, b)) >= 0.5:
            advice = f"reads like {b.name} (similarity {alike[i, j]:.2f}); say when to use which"
            yield a.name, "overlap", 0.9 * score, advice
        elif _twin_searches(a, b):
            yield a.name, "overlap", 0.6, f"one word tells it from {b.name}; say what each holds"
    for tool, names in covered.items():
        advice = (
            f"seems to do the job of {', '.join(names)} too; drop one, or say when to use which"
        )
        yield tool.name, "overlap", min(0.85 + 0.01 * len(names), 0.94), advice


def _confusable(a: Tool, b: Tool) -> float:
    """Less than 1 where the names tell two tools apart, by their verbs or by their objects."""
    first, second = (set(stems(t.name)) - set(stems(_verb(t) or "")) for t in (a, b))
    nested = first <= second or second <= first
    return (1 if _verb(a) == _verb(b) else 0.7) * (1 if nested else 0.7)


def _twin_searches(a: Tool, b: Tool) -> bool:
    """Whether two searches take the same input, and differ by a word in what they say they hold."""
    differing = set(stems(a.description)) ^ set(stems(b.description))
    alike = _verb(a) == _verb(b) == "search" and _properties(a).keys() == _properties(b).keys()
    return alike and len(differing) <= 2


def _mentions(tool: Tool, other: Tool) -> bool:
    named = re.search(rf"(?<!\w){re.escape(other.name)}(?!\w)", tool.description)
    return bool(named) and len(words(other.name)) > 1


@lru_cache(maxsize=4096)
def _verb(tool: Tool) -> str | None:
    return next(filter(_VERB.fullmatch, words(tool.name)), None)


def _properties(tool: Tool) -> dict[str, dict[str, Any]]:
    listed = tool.parameters.get("properties", {})
    return {name: schema if isinstance(schema, dict) else {} for name, schema in listed.items()}


def _covers(broad: Tool, narrow: Tool) -> bool:
    """Whether `narrow`'s name is spelt out by `broad`'s name, parameters and their options."""
    listed = _properties(broad)
    options = " ".join(str(option) for p in listed.values() for option in p.get("enum", ()))
    own, wanted = set(stems(broad.name)), set(stems(narrow.name))
    verb = set(stems(_verb(narrow) or ""))
    fields = "" if _verb(narrow) in _READS else " ".join(listed)  # a reader's are only filters
    return (
        own - set(stems("read write manage")) <= wanted
        and bool(verb)
        and verb <= own | set(stems(options))
        and wanted <= own | set(stems(f"{options} {fields}"))
    )


def _tokens(tool: Tool) -> int:
    return len(json.dumps([tool.name, tool.description, tool.parameters])) // 4


def _catalogue(tools: Sequence[Tool]) -> Iterator[Finding]:
    if over := [f"{name} ({most})" for name, most in _MOST_TOOLS.items() if len(tools) > most]:
        yield "provider_limit", 1.0, f"{len(tools)} tools is over the limit of {' and '.join(over)}"
    total = sum(map(_tokens, tools))
    yield (
        "tokens",
        min(total / 25_000, 0.8),
        f"these {len(tools)} tools add about {total:,} tokens to each request",
    )


def _description(tool: Tool, nearest: float) -> Iterator[Finding]:
    text = tool.description.strip()
    if not text:
        yield "description", 1.0, "has no description"
        return
    opening = set(stems(first_sentence(text))) - _VAGUE
    if not opening - set(stems(tool.name)) or len(opening) < 2:
        advice = f"{first_sentence(text)!r} says no more than the name; say what it acts on and how"
        yield "first_sentence", (0.7 if len(opening) < 2 else 0.35) + 0.2 * nearest, advice
    # Guidance matters most where another tool is close.
    if not _WHEN.search(text):
        yield "use_when", 0.2 + 0.3 * nearest, "say when to use it"
    if not _WHEN_NOT.search(text):
        yield "do_not_use", 0.1 + 0.35 * nearest, "say when not to use it, and what to use instead"
    if not _RETURNS.search(text):
        yield "returns", 0.25, "say what it returns"
    reads = _verb(tool) in (None, *_READS)
    topic = _CHANGING.search(" ".join(words(f"{tool.name} {first_sentence(text)}")))
    if reads and topic and not _FRESH.search(text):
        yield "freshness", 0.4, "say that its data is current, or a model may answer from memory"
    if _tokens(tool) > 500:
        yield (
            "tokens",
            min(_tokens(tool) / 2000, 0.6),
            f"costs about {_tokens(tool):,} tokens a request",
        )


def _name(tool: Tool) -> Iterator[Finding]:
    if not PORTABLE.fullmatch(tool.name):
        advice = "some providers take only letters, digits, _ and -, 64 at most, a letter first"
        yield "provider_limit", 0.95, advice
    if not _verb(tool) or len(words(tool.name)) < 2:
        yield "name", 0.35, "name it with a verb and an object, like search_contracts"


def _parameters(tool: Tool) -> Iterator[Finding]:
    listed = _properties(tool)
    typed = {"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"}
    free = {n: p for n, p in listed.items() if p.get("type") == "string" and "enum" not in p}
    faults = {
        ("parameter_missing", 0.97, "required but not defined"): [
            name for name in tool.parameters.get("required", ()) if name not in listed
        ],
        ("parameter_type", 0.65, "give a type to"): [
            n for n, p in listed.items() if not typed & p.keys()
        ],
        ("parameter_description", 0.55, "add a description to"): [
            n for n, p in listed.items() if not p.get("description")
        ],
        ("parameter_constraint", 0.5, "the options are only in prose, so add an enum to"): [
            name for name, p in free.items() if _OPTIONS.search(p.get("description", ""))
        ],
    }
    for (check, priority, advice), names in faults.items():
        if names:
            yield check, priority, f"{advice}: {', '.join(names)}"


def describe_tool(
    does: str,
    *,
    returns: str = "",
    use_when: str | Sequence[str] = (),
    do_not_use: str | Sequence[str] = (),
    examples: str | Sequence[str] = (),
) -> str:
    """A description that says what a tool does and returns, when to use it, and when not."""
    lines = [does.strip().rstrip(".") + "."]
    if returns:
        lines[0] += f" Returns {returns.strip().rstrip('.')}."
    parts = {"USE WHEN": use_when, "DO NOT use for": do_not_use, "Examples": examples}
    for label, given in parts.items():
        items = [given] if isinstance(given, str) else given
        if shown := [f'"{item}"' if label == "Examples" else item for item in items if item]:
            lines.append(f"{label}: {'; '.join(shown)}")
    return "\n".join(lines)
