"""The embedded models as a provider: requests to the engine, and its answers in OpenAI's format."""

import asyncio
from typing import Any

from toolexp.background import in_thread
from toolexp.llm.failures import Stop, Transient
from toolexp.llm.request import Failure, Request
from toolexp.llm.spelling import Json, sent_messages, tool_choice


def arguments(request: Request) -> Json:
    """One opaque parameter, so that litellm's mapping cannot touch the mode or settings."""
    job = dict(request.settings)
    if request.menu.tools:
        job["tools"] = [{"type": "function", "function": tool} for tool in request.menu.tools]
        job["tool_choice"] = tool_choice(request.mode)
    if job.get("temperature"):
        job["seed"] = int(request.key[:8], 16)
    return {"messages": sent_messages(request), "job": job}


async def complete(name: str, messages: Any, job: Json) -> Json:
    """The fields of a chat completion. Raises `Failure`, `Transient` or `Stop`."""
    from toolexp.local import engine, weights

    try:
        await in_thread(lambda: weights.path(name))
    except Exception as error:
        raise Stop(f"its weights could not be downloaded ({error})") from None
    try:
        done = await in_thread(lambda: engine.complete(name, messages, **job))
    except asyncio.CancelledError:
        engine.stop()  # or it would go on generating
        raise
    except engine.Overflow as error:
        raise Failure("overflow", str(error)) from None
    except engine.Unsupported as error:
        raise Failure("unsupported", str(error)) from None
    except Exception as error:
        raise Transient("unreachable", str(error)) from None
    calls = [
        {"id": f"call_{i}", "function": {"name": tool, "arguments": text}}
        for i, (tool, text) in enumerate(done.calls)
    ]
    native = "malformed_tool_use" if done.malformed else done.finish_reason
    choice = {
        "message": {"content": done.text, "tool_calls": calls or None},
        "finish_reason": done.finish_reason,
        "provider_specific_fields": {"p_call": done.p_call, "native_finish_reason": native},
    }
    usage = {"prompt_tokens": done.prompt_tokens, "completion_tokens": done.completion_tokens}
    return {"model": name, "choices": [choice], "usage": usage}
