"""litellm's response as our `Reply`."""

import json
from dataclasses import asdict
from typing import Any

from toolexp.llm.failures import Transient
from toolexp.llm.request import Call, Reply

_MALFORMED = ("malformed_", "unexpected_tool_call", "too_many_tool_calls")
_BROKEN = ("error", "network_error", "abort", "insufficient_system_resource")
_CARRIED = ("thinking_blocks", "reasoning_content", "reasoning_items", "reasoning_details")
_SHORTEST_KEY = 12  # a stand-in such as "none" or "ollama" is also a word that a model may say


def read(response: Any, raw: str) -> Reply:
    """`raw` is the provider's own text, which alone keeps some stop reasons and model names."""
    if not response.choices:
        raise Transient("failed", "the server's reply holds no answer")
    choice = response.choices[0]
    message = choice.message.model_dump(mode="json", exclude_none=True, warnings=False)
    extras = getattr(choice, "provider_specific_fields", None) or {}
    original = json.loads(raw) if raw.lstrip().startswith("{") else {}
    stated = original.get("stopReason") or original.get("done_reason")
    stated = stated or (original.get("candidates") or [{}])[0].get("finishReason")
    native = str(stated or extras.get("native_finish_reason")).lower()
    if native in _BROKEN:
        raise Transient("failed", f"the server broke off its reply ({native})")
    legacy = [{"function": message["function_call"]}] if "function_call" in message else []
    calls = message.get("tool_calls") or legacy
    usage = getattr(response, "usage", None)
    counted = usage if usage and usage.prompt_tokens else None  # litellm fills in zeros
    return Reply(
        text=message.get("content") or message.get("refusal") or "",
        calls=tuple(_call(call) for call in calls),
        stop_reason="length" if native in ("length", "max_tokens") else choice.finish_reason,
        malformed=native.startswith(_MALFORMED),
        reasoning=message.get("reasoning_content", ""),
        carry=_carry(message),
        input_tokens=counted and counted.prompt_tokens,
        output_tokens=counted and counted.completion_tokens,
        cached_tokens=getattr(counted and counted.prompt_tokens_details, "cached_tokens", 0) or 0,
        p_call=extras.get("p_call"),
        served=str(original.get("modelVersion") or original.get("model") or response.model or ""),
    )


def without_key(reply: Reply, key: str | None) -> Reply:
    """The reply, less any echo of the key that it was asked with."""
    if not key or len(key) < _SHORTEST_KEY or key not in repr(reply):
        return reply
    fields = json.loads(json.dumps(asdict(reply)).replace(key, "[key]"))
    return Reply(**fields | {"calls": tuple(map(Call._make, fields["calls"]))})


def _call(call: dict[str, Any]) -> Call:
    function = call.get("function", {})
    return Call(call.get("id", ""), function.get("name", ""), function.get("arguments", ""))


def _carry(message: dict[str, Any]) -> dict[str, Any]:
    """Thinking and its signatures, without which providers refuse the next step."""
    specific = message.get("provider_specific_fields", {})
    carry = {key: value for key in _CARRIED if (value := message.get(key) or specific.get(key))}
    if signatures := specific.get("thought_signatures"):
        carry["provider_specific_fields"] = {"thought_signatures": signatures}
    keys = ("provider_specific_fields", "extra_content")
    extras = [{k: call[k] for k in keys if call.get(k)} for call in message.get("tool_calls", [])]
    return carry | ({"tool_calls": extras} if any(extras) else {})
