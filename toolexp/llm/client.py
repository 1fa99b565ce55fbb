"""One attempt at a request, through litellm. No other module imports litellm."""

import json
import logging
import os
import re
import time
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

from toolexp.llm import embedded, keys, responses, spelling, strict, wire
from toolexp.llm.failures import Malformed, Stop, Transient, classify
from toolexp.llm.model import Model, Prices
from toolexp.llm.request import Failure, Reply, Request
from toolexp.llm.spelling import Json

# Read at import: no downloads of litellm's own, and no `.env` from beside someone's grid file.
os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_OFFLINE_MODE="true")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")

import litellm
from litellm._internal_context import is_internal_call
from litellm.integrations.custom_logger import CustomLogger
from litellm.llms.custom_llm import CustomLLM
from litellm.types.utils import ModelResponse

_SURCHARGE = re.compile(r"above_\d+k|_pricing|regional|reasoning_token|per_request|_specific")
# The hosts that `litellm.get_api_base` does not know.
_HOSTS = {
    "anthropic": "api.anthropic.com",
    "openrouter": "openrouter.ai",
    "bedrock": "amazonaws.com",
    "vertex_ai": "googleapis.com",
}


async def attempt(request: Request) -> Reply:
    """Send `request` once, unless its body is unfaithful.

    Raises `Failure`, `Transient` or `Stop`. Keys are read here, so it can run on a worker.
    """
    model, tap, start = request.model, _Tap(request, send=True), time.perf_counter()
    try:
        response = await _call(tap)
    except Malformed as error:
        reply = Reply(text=str(error), malformed=True)
    else:
        reply = responses.read(response, tap.raw)
        strict.restore(request, reply)
        reply.cost = _cost(model, reply, response)
        tap.host += f" ({via})" if (via := getattr(response, "provider", None)) else ""
    reply.latency, reply.date = round(time.perf_counter() - start, 3), time.strftime("%Y-%m-%d")
    reply.host, reply.losses = "embedded" if model.embedded else tap.host, tap.losses
    return reply if model.embedded else responses.without_key(reply, keys.key(model))


async def preview(request: Request) -> Json:
    """The body that `attempt` would send, or the exception it would raise. Sends nothing."""
    tap = _Tap(request, send=False)
    await _call(tap)
    return tap.body


def listing(model: Model) -> Json:
    """The model's entry in litellm's table of prices and abilities; empty when it has none."""
    bare = re.sub(r"^[^/]+/(responses/|converse/)?", "", model.name)
    table: dict[str, Json] = litellm.model_cost
    if entry := table.get(f"{model.provider}/{bare}"):
        return entry
    entry = table.get(bare, {})
    return entry if entry.get("litellm_provider", "").startswith(model.provider) else {}


def prices(model: Model) -> Prices | None:
    """The grid's prices, or else litellm's. None is unknown, which litellm often gives as 0."""
    entry = {} if model.prices else listing(model)
    if not (plain := entry.get("input_cost_per_token")) or "output_cost_per_token" not in entry:
        return model.prices
    read = entry.get("cache_read_input_token_cost") or plain
    write = entry.get("cache_creation_input_token_cost") or plain
    return Prices(*(1e6 * each for each in (plain, entry["output_cost_per_token"], read, write)))


def default_host(model: Model) -> str:
    """Where litellm sends a model that has no api_base."""
    host = _HOSTS.get(model.provider) or urlsplit(litellm.get_api_base(model.name, {}) or "").netloc
    return host or "the provider's own API"


@lru_cache
def _flat_rate(model: Model) -> bool:
    """Whether `prices` is the whole tariff, with no rates for long prompts, hours or regions."""
    return bool(model.prices) or not any(map(_SURCHARGE.search, listing(model)))


def _cost(model: Model, reply: Reply, response: Any) -> float | None:
    if model.embedded:
        return 0.0
    if reply.input_tokens is None or reply.output_tokens is None:
        return None
    billed = getattr(response.usage, "cost", None)  # OpenRouter's own figure
    if not model.prices and model.provider == "openrouter" and billed is not None:
        return float(billed)
    if not (price := prices(model)):
        return None
    if not _flat_rate(model) and (listed := response._hidden_params.get("response_cost")):
        return float(listed)
    written = getattr(response.usage, "cache_creation_input_tokens", 0) or 0
    plain = reply.input_tokens - reply.cached_tokens - written
    tokens = (plain, reply.output_tokens, reply.cached_tokens, written)
    return sum(count * rate for count, rate in zip(tokens, price, strict=True)) / 1e6


class _Abort(BaseException):
    """Leaves litellm from inside a hook, where it would swallow or rewrap an `Exception`."""


@dataclass
class _Tap:
    """What the hooks saw of one call. Headers hold keys, so none are kept."""

    request: Request
    send: bool
    body: Json | Any = None
    host: str = ""
    losses: str = ""
    raw: str = ""


_TAP: ContextVar[_Tap | None] = ContextVar("tap", default=None)


class _Hooks(CustomLogger):
    def log_pre_api_call(self, model: Any, messages: Any, kwargs: Any) -> None:
        tap = _TAP.get()
        if tap is None or tap.request.model.embedded:
            return
        try:
            if tap.body is not None:
                raise Failure("unsupported", "the server refused the request as it was written")
            seen, ours = kwargs["additional_args"], tap.request.model
            keys.check_headers(ours, seen.get("headers") or {})
            raw = seen["complete_input_dict"]
            body = json.loads(raw) if isinstance(raw, str | bytes) else dict(raw)
            body.update(body.pop("extra_body", None) or {})  # as the OpenAI SDK does
            tap.body = wire.as_read(ours.provider, body)
            tap.host = urlsplit(ours.endpoint or _address(seen["api_base"])).netloc
            tap.losses = wire.check(tap.request, tap.body)
        except (Failure, Stop) as error:
            raise _Abort(error) from None
        except Exception as error:
            unreadable = f"cannot check what this route sends ({type(error).__name__})"
            raise _Abort(Failure("unsupported", unreadable)) from None
        if not tap.send:
            raise _Abort(None)

    def log_post_api_call(self, kwargs: Any, *args: Any, **more: Any) -> None:
        if tap := _TAP.get():
            raw = kwargs.get("original_response")
            tap.raw = raw if isinstance(raw, str) else ""
            # This skips litellm's pricing, which takes a third of a call's processor time.
            kwargs["cache_hit"] = _flat_rate(tap.request.model)


def _address(api_base: Any) -> str:
    return api_base if isinstance(api_base, str) else f"//{getattr(api_base, 'host', '')}"


async def _call(tap: _Tap) -> Any:
    model = tap.request.model
    call = embedded.arguments(tap.request) if model.embedded else _hosted(tap.request)
    # An internal call skips litellm's logging, which is slow and could reach other services.
    token, internal = _TAP.set(tap), is_internal_call.set(True)
    try:
        response = await litellm.acompletion(
            model.name, **call, max_retries=0, num_retries=0, caching=False, drop_params=False
        )
    except _Abort as abort:
        if abort.args[0]:
            raise abort.args[0] from None
        return None
    except Exception as error:
        reason = keys.scrub(str(error), keys.variable(model))
        raise classify(error, reason, sent=tap.body is not None) from None
    finally:
        _TAP.reset(token)
        is_internal_call.reset(internal)
    if tap.body is None and not model.embedded:
        raise Stop("litellm does not show what it sends on this route")
    return response


def _hosted(request: Request) -> Json:
    model, call = request.model, spelling.arguments(request)
    if model.provider.startswith("ollama"):  # or litellm asks the default port about the model
        litellm.model_cost.setdefault(model.name, {"litellm_provider": "ollama", "mode": "chat"})
    if call.get("tool_choice") == "auto" and not _takes_tool_choice(model.name):
        del call["tool_choice"]
    where = {"api_base": model.endpoint, "api_key": keys.key(model), "timeout": model.timeout}
    return call | model.routing | where


@cache
def _takes_tool_choice(name: str) -> bool:
    return "tool_choice" in (litellm.get_supported_openai_params(name) or ["tool_choice"])


class _Embedded(CustomLLM):
    async def acompletion(self, model: str, messages: Any, *args: Any, **kwargs: Any) -> Any:
        job = kwargs["optional_params"]["job"]
        try:
            return ModelResponse(**await embedded.complete(f"local/{model}", messages, job))
        except (Failure, Stop, Transient) as error:
            raise _Abort(error) from None


litellm.suppress_debug_info = True
litellm.telemetry = False
logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # its messages can quote a key
litellm.input_callback.append(_Hooks())
litellm.custom_provider_map.append({"provider": "local", "custom_handler": _Embedded()})
litellm.utils.custom_llm_setup()  # type: ignore[no-untyped-call]
