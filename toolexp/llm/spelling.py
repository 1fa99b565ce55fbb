"""A request as litellm's arguments, in the spelling that reaches each provider unchanged."""

import json
from functools import lru_cache
from typing import Any

from toolexp.llm import listing, strict
from toolexp.llm.model import MAX_TOKENS, Model
from toolexp.llm.request import Menu, Message, Mode, Request
from toolexp.suite.types import THINKING

Json = dict[str, Any]

SHORTEST_CACHED = 1024
"""Tokens below which most providers cache no prompt."""
# litellm's budgets for Claude models that take no effort. Lower efforts fit in MAX_TOKENS.
_THINKING_BUDGETS = {"high": 4096, "xhigh": 8192, "max": 16384}


@lru_cache(maxsize=256)
def menu_json(menu: Menu) -> str:
    return json.dumps(menu.tools, ensure_ascii=False, separators=(",", ":"))


def worth_caching(menu: Menu) -> bool:
    """Whether a menu could be long enough for a provider's prompt cache."""
    return len(menu_json(menu)) / 2.5 >= SHORTEST_CACHED


def max_tokens(request: Request) -> int:
    """The limit that is sent. Claude's must exceed its thinking budget, so the default grows."""
    model, settings = request.model, request.settings
    limit: int = settings["max_tokens"]
    if limit != MAX_TOKENS or not listing.is_claude(model):
        return limit
    budget: int = settings.get("thinking", {}).get("budget_tokens", 0)
    if not listing.entry(model).get("supports_adaptive_thinking"):
        budget = budget or _THINKING_BUDGETS.get(settings.get("reasoning_effort", ""), 0)
    return limit + budget if budget >= limit else limit


def deepseek_thinks(model: Model, settings: Json) -> bool:
    """Whether this is DeepSeek in its thinking mode, which is on unless turned off."""
    if model.provider != "deepseek":
        return False
    if "thinking" in settings:
        return bool(settings["thinking"].get("type") != "disabled")
    if "reasoning_effort" in settings:
        return bool(settings["reasoning_effort"] != "none")
    return listing.thinks_unasked(model)


def tool_choice(mode: Mode) -> str | Json:
    """A mode in OpenAI's format."""
    listed = [{"type": "function", "function": {"name": name}} for name in mode.tools]
    if mode.kind == "allowed":
        return {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": listed}}
    return listed[0] if mode.kind == "named" else mode.kind


def sent_messages(request: Request) -> list[Json]:
    """The messages without what only files hold. A request's key is made from them as given."""
    return [_as_sent(message) for message in request.messages]


def _as_sent(given: Message) -> Json:
    message = {key: value for key, value in given.items() if key != "weight"}  # for fine-tuning
    if isinstance(blocks := message.get("content"), list):
        message["content"] = [block for block in blocks if block.get("type") not in THINKING] or ""
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [call | {"function": _function(call["function"])} for call in calls]
    return message


def _function(function: Json) -> Json:
    if isinstance(function["arguments"], str):
        return function
    return function | {"arguments": json.dumps(function["arguments"], ensure_ascii=False)}


def arguments(request: Request) -> Json:
    """Everything is a fresh copy, because litellm edits schemas and messages in place."""
    model = request.model
    asked = {**request.settings, "messages": sent_messages(request)}
    if "response_format" in asked:
        asked["response_format"] = strict.response_format(request)
    call: Json = json.loads(json.dumps(asked))
    call.pop("strict", None)
    extra = call.pop("extra_body", {})
    call["max_tokens"] = max_tokens(request)
    if listing.takes_breakpoints(model):
        extra.setdefault("prompt_cache_options", {"mode": "explicit"})
        if worth_caching(request.menu):
            _mark_end_of_menu(call["messages"])
    if deepseek_thinks(model, call | extra):  # it refuses an earlier turn that has no reasoning
        for message in call["messages"]:
            if message["role"] == "assistant":
                message.setdefault("reasoning_content", " ")
    if request.menu.tools:
        call["tools"] = _tools(request)
        call["tool_choice"] = tool_choice(request.mode)
        if model.provider == "hosted_vllm":  # litellm strips `strict` and more from `tools`
            extra["tools"] = _tools(request)
        if request.mode.kind == "allowed" and _is_gemini(model):
            call["tool_choice"] = "required"
            subset = {"mode": "ANY", "allowedFunctionNames": list(request.mode.tools)}
            extra["toolConfig"] = {"functionCallingConfig": subset}
    else:
        call.pop("parallel_tool_calls", None)
    if model.provider.startswith("ollama"):
        extra["truncate"] = False
    if model.provider == "openrouter":  # or it may pick a host that ignores a parameter
        pinned = {"require_parameters": True, "allow_fallbacks": False}
        extra["provider"] = pinned | extra.get("provider", {})
    if extra:
        call["extra_body"] = extra
    return call


def _mark_end_of_menu(messages: list[Json]) -> None:
    """OpenAI's breakpoints go on text and not on tools, so an empty text follows the menu."""
    first = next(message for message in messages if message["role"] != "assistant")
    content = first["content"]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    marker = {"type": "text", "text": "", "prompt_cache_breakpoint": {"mode": "explicit"}}
    first["content"] = [marker, *parts]


def _is_gemini(model: Model) -> bool:
    return model.provider == "gemini" or model.name.startswith(("vertex_ai/gemini", "gemini-"))


def _tools(request: Request) -> list[Json]:
    model, enforced = request.model, request.settings.get("strict", False)
    tools: list[Json] = json.loads(menu_json(strict.menu(request)))
    for tool in tools:
        # OpenAI's Responses API, to which litellm moves some requests, is strict unless told.
        if enforced or model.provider in ("openai", "azure"):
            tool["strict"] = enforced
    if enforced and model.provider == "anthropic":  # litellm keeps `strict` only in this shape
        for tool in tools:
            tool["input_schema"] = tool.pop("parameters")
    else:
        tools = [{"type": "function", "function": tool} for tool in tools]
    if listing.is_claude(model):
        tools[-1]["cache_control"] = {"type": "ephemeral"}
    return tools
