"""Chat completions with tools from an embedded model."""

import atexit
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from toolexp.errors import InputError, unknown
from toolexp.local import grammar, prompt
from toolexp.local.catalog import CONTEXT, DEFAULTS, EXAMPLES, MODELS, SETTINGS
from toolexp.local.prompt import Json, Unsupported
from toolexp.local.server import Server, Tokens

__all__ = ["Completion", "Overflow", "Unsupported", "complete", "stop"]

BATCH = 128

_lock = threading.Lock()
_server: Server | None = None


class Overflow(Exception):
    """The prompt leaves no room in the context for a reply."""


@dataclass(frozen=True)
class Completion:
    """A reply. `calls` are names and JSON arguments; a malformed reply stays whole in `text`."""

    text: str
    calls: tuple[tuple[str, str], ...]
    malformed: bool
    finish_reason: str  # "stop" or "length"
    prompt_tokens: int
    completion_tokens: int
    p_call: float | None  # under `auto`, the chance that the first token opens a call


def complete(
    name: str,
    messages: Sequence[Json],
    tools: Sequence[Json] | None = None,
    tool_choice: str | Json | None = "auto",
    **settings: Any,
) -> Completion:
    """Answer an OpenAI-format request. Threads take turns; the model loads on first use."""
    if name not in MODELS:
        raise InputError(unknown("embedded model", name, MODELS))
    settings = DEFAULTS | {key: value for key, value in settings.items() if value is not None}
    if extra := settings.keys() - SETTINGS:
        raise Unsupported(f"{name} does not honour {', '.join(sorted(extra))}")
    if (examples := settings.get("examples", EXAMPLES[0])) not in EXAMPLES:
        raise Unsupported(unknown("level of examples", examples, EXAMPLES))
    offered = [tool["function"] for tool in tools or ()]
    mode, allowed = _mode(tool_choice or "auto", offered)
    schema = _schema(settings.get("response_format", {"type": "text"}))
    parallel, strict = settings.get("parallel_tool_calls", True), settings.get("strict", False)
    rules = grammar.build(mode, allowed, parallel=parallel, strict=strict, schema=schema)
    blocks = prompt.render(messages, offered, examples, schema)
    lead = grammar.LEAD if mode == "required" else ""
    choosing = mode == "auto" and bool(offered)
    with _lock:
        server = _load(name)
        tokens = [batch for block in blocks for batch in _encode(server, block)]
        size, forced = sum(map(len, tokens)), server.tokenize(lead)
        if size + len(forced) >= CONTEXT - 1:
            raise Overflow(f"the prompt has {size:,} tokens, and {name} holds {CONTEXT:,}")
        room = min(settings["max_tokens"], CONTEXT - size) - len(forced)
        if room < 1:
            return Completion("", (), False, "length", size, settings["max_tokens"], None)
        if rules and (strict or schema is not None):
            _check(server, rules)
        tokens[-1] += forced
        result = server.generate(
            tokens,
            n_predict=room,
            grammar=rules and grammar.lark(rules),
            n_probs=40 if choosing else 0,
            **_sampling(settings),
        )
        text, used = lead + result["content"], len(forced) + result["tokens_predicted"]
        ended = result["stop_type"] == "eos"
        may_call = bool(lead) or (choosing and (schema is None or text.startswith(prompt.OPEN)))
        if may_call and choosing and not parallel and (first := prompt.first_call(text)) != text:
            text, used, ended = first, len(server.tokenize(first)) + 1, True
    calls: tuple[tuple[str, str], ...] = ()
    malformed = False
    if may_call:
        try:
            text, calls = prompt.parse(text)
        except (ValueError, RecursionError):
            malformed = ended  # a call that was cut off may have been fine
    p_call = _p_call(result) if choosing else None
    return Completion(text, calls, malformed, "stop" if ended else "length", size, used, p_call)


@atexit.register
def stop() -> None:
    """Unload the model now, from any thread. A `complete` in flight raises RuntimeError."""
    if _server:
        _server.close()


def _load(name: str) -> Server:
    global _server
    if not (_server and _server.name == name and _server.alive):
        stop()
        _server = Server(name)
    return _server


def _encode(server: Server, block: prompt.Block) -> list[Tokens]:
    """A block's tokens, in batches short enough that two menus can share their first tools."""
    tokens = tuple(chain(*(server.tokenize(p) if isinstance(p, str) else [p] for p in block)))
    return [tokens[start : start + BATCH] for start in range(0, len(tokens), BATCH)]


def _mode(choice: Any, tools: list[Json]) -> tuple[str, list[Json]]:
    """The mode as `auto`, `required` or `none`, and the tools that may be called."""
    match choice:
        case "auto" | "none":
            return choice, tools
        case "required":
            chosen = tools
        case {"type": "function", "function": function}:
            chosen = [function]
        case {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": listed}}:
            chosen = [tool["function"] for tool in listed]
        case _:
            raise Unsupported(f"the embedded models cannot enforce tool_choice={choice!r}")
    names = {tool["name"] for tool in chosen}
    if not names or not names <= {tool["name"] for tool in tools}:
        raise Unsupported("tool_choice requires a tool that is not on offer")
    return "required", [tool for tool in tools if tool["name"] in names]


def _schema(response_format: Json) -> Json | None:
    match response_format:
        case {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
    raise Unsupported(f"the embedded models cannot enforce response_format={response_format!r}")


def _sampling(settings: Json) -> Json:
    """Only the samplers that were asked for: llama.cpp would add top-k, top-p and min-p."""
    return {
        "samplers": ["temperature", "top_k", "top_p"],
        "temperature": settings["temperature"],
        "top_k": settings.get("top_k", 0) if settings["temperature"] else 1,
        "top_p": settings.get("top_p", 1),
        "seed": settings.get("seed", 0) % (2**32 - 1),  # the last 32-bit value means "random"
    }


def _check(server: Server, rules: str) -> None:
    """llama.cpp ignores a grammar that does not compile, so see whether this one binds."""
    probe = server.rewind(-1, grammar=grammar.lark(rules, "^"), temperature=0)
    if not probe["content"].startswith("^"):
        raise Unsupported("the schema uses a keyword that the embedded models cannot enforce")


def _p_call(result: Json) -> float:
    likeliest = result["completion_probabilities"][0]["top_logprobs"]
    return sum(math.exp(token["logprob"]) for token in likeliest if token["token"] == "<")
