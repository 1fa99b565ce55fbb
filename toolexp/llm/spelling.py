"""A request as litellm's arguments, in the spelling that reaches each provider unchanged."""

import json
from functools import lru_cache
from typing import Any

from toolexp.llm import strict
from toolexp.llm.model import Model
from toolexp.llm.request import Menu, Mode, Request

Json = dict[str, Any]


@lru_cache(maxsize=256)
def menu_json(menu: Menu) -> str:
    return json.dumps(menu.tools, ensure_ascii=False, separators=(",", ":"))


def needs_marker(model: Model) -> bool:
    """Whether the provider caches a prompt only up to a marker."""
    routes = ("anthropic", "bedrock", "vertex_ai", "openrouter")
    return model.provider == "anthropic" or (model.provider in routes and "claude" in model.name)


def tool_choice(mode: Mode) -> str | Json:
    """A mode in OpenAI's format."""
    listed = [{"type": "function", "function": {"name": name}} for name in mode.tools]
    if mode.kind == "allowed":
        return {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": listed}}
    return listed[0] if mode.kind == "named" else mode.kind


def arguments(request: Request) -> Json:
    """Everything is a fresh copy, because litellm edits schemas and messages in place."""
    model = request.model
    asked = {**request.settings, "messages": request.messages}
    if "response_format" in asked:
        asked["response_format"] = strict.response_format(request)
    call: Json = json.loads(json.dumps(asked))
    call.pop("strict", None)
    extra = call.pop("extra_body", {})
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
    if needs_marker(model):
        tools[-1]["cache_control"] = {"type": "ephemeral"}
    return tools
