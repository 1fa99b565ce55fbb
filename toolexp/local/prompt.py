"""The text that a model reads, and the calls in the text that it writes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any

Json = Mapping[str, Any]
Block = tuple[str | int, ...]
"""Plain text and special tokens that are evaluated together."""

START, END = 1, 2  # <|im_start|> and <|im_end|>
OPEN, CLOSE = "<tool_call>", "</tool_call>"
ROLE = "You are a helpful assistant."
TOOLS = f"{ROLE} You have access to the following tools:\n<tools>[\n"
RULES = (
    "]</tools>\n\nTo use tools, reply in this format:\n"
    f'{OPEN}[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}, ...]{CLOSE}\n'
    "If no tool is needed, reply in plain text."
)
GREETING = [("user", "Good morning!"), ("assistant", "Good morning! How can I help?")]
CALL = [
    ("user", "Is the greenhouse vent open?"),
    (
        "assistant",
        f'{OPEN}[{{"name": "check_vent", "arguments": {{"room": "greenhouse"}}}}]{CLOSE}',
    ),
    ("user", 'Result of check_vent: {"open_percent": 40}'),
    ("assistant", "Yes, the greenhouse vent is 40% open."),
]
FACT = [("user", "How many legs does a spider have?"), ("assistant", "A spider has eight legs.")]
EXAMPLES = {"all": GREETING + FACT + CALL, "no_fact": GREETING + CALL, "none": []}


class Unsupported(Exception):
    """The request asks for something that the embedded models cannot honour."""


def render(
    messages: Sequence[Json], tools: Sequence[Json], examples: str, schema: Json | None
) -> list[Block]:
    """The prompt, cut where two prompts often part, with what varies least coming first."""
    turns = list(_turns(messages))
    notes = [turns.pop(0)[1]] if turns and turns[0][0] == "system" else []
    if schema is not None:
        notes.append(f"Give your answer as JSON that follows this schema: {_json(schema)}")
    shown = EXAMPLES[examples] if tools else []
    texts = ["\n\n".join([RULES, *notes] if tools else notes or [ROLE])]
    texts += [text for _, text in shown + turns]
    roles = [*(role for role, _ in shown + turns), "assistant"]
    ends: list[Block] = [
        (text, END, "\n", START, f"{role}\n") for text, role in zip(texts, roles, strict=True)
    ]
    head: list[Block] = [(START, f"system\n{TOOLS}" if tools else "system\n")]
    if tools:
        head.append((",\n".join(_json(_shown(tool)) for tool in tools) + "\n",))
    fixed = 1 + len(shown)
    return [*head, tuple(chain(*ends[:fixed])), *ends[fixed:]]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _shown(tool: Json) -> Json:
    return {key: tool[key] for key in ("name", "description", "parameters") if tool.get(key)}


def _turns(messages: Sequence[Json]) -> Iterator[tuple[str, str]]:
    """Each turn's role and text. The models know no tool role, so results come from the user."""
    names: dict[str | None, str] = {}
    for role, group in groupby(messages, lambda message: message["role"]):
        if role == "tool":
            results = ((names.get(m.get("tool_call_id"), "the tool"), _text(m)) for m in group)
            yield "user", "\n".join(f"Result of {name}: {text}" for name, text in results)
        elif role in ("system", "developer"):
            yield "system", "\n\n".join(map(_text, group))
        else:
            for message in group:
                calls = message.get("tool_calls") or ()
                names.update({call.get("id"): call["function"]["name"] for call in calls})
                pairs = [(c["function"]["name"], c["function"]["arguments"]) for c in calls]
                yield role, _text(message) + (markup(pairs) if pairs else "")


def _text(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    if any(part.get("type") != "text" for part in content):
        raise Unsupported("the embedded models read text only")
    return "\n".join(part["text"] for part in content)


def markup(calls: Sequence[tuple[str, str]]) -> str:
    """Calls as a model writes them."""
    items = (f'{{"name": {_json(name)}, "arguments": {text or "{}"}}}' for name, text in calls)
    return f"{OPEN}[{', '.join(items)}]{CLOSE}"


def parse(reply: str) -> tuple[str, tuple[tuple[str, str], ...]]:
    """A reply's prose and calls. Raises ValueError if it holds markup that is no list of calls."""
    prose, *lists = reply.split(OPEN, 1)
    calls: list[tuple[str, str]] = []
    while lists:
        rest = lists[0].lstrip()
        items, end = json.JSONDecoder().raw_decode(rest)
        calls += map(_call, items if isinstance(items, list) else [items])
        after, *lists = rest[end:].split(OPEN, 1)
        if after.strip() and not after.lstrip().startswith(CLOSE):
            raise ValueError("the list is not closed")
        prose += after.replace(CLOSE, "", 1)
    if "<tool_call" in prose or "</tool_call" in prose:
        raise ValueError("stray markup")
    return prose.strip(), tuple(calls)


def first_call(reply: str) -> str:
    """The reply, ended after its first whole call."""
    if start := re.search(rf"{OPEN}\s*\[?\s*", reply):
        try:
            _, end = json.JSONDecoder().raw_decode(reply, start.end())
        except ValueError:
            return reply
        return reply[:end] + ("]" if "[" in start[0] else "") + CLOSE
    return reply


def _call(item: Any) -> tuple[str, str]:
    match item:
        case {"name": str(name), "arguments": arguments}:
            return name, json.dumps(arguments, ensure_ascii=False)
        case {"name": str(name), **others} if not others:
            return name, "{}"
    raise ValueError("not a call")
