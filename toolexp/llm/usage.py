"""What a reply says that it used, in any provider's format."""

import re
from typing import Any, NamedTuple

from toolexp.llm.model import Prices
from toolexp.llm.spelling import Json
from toolexp.llm.wire import dig

# Each count's names, in OpenAI's chat and Responses, then Anthropic, Bedrock, Gemini and Ollama.
_WHOLE_INPUT = ("prompt_tokens", "promptTokenCount", "prompt_eval_count")
_INPUT = ("input_tokens", "inputTokens")  # to which the next two are added
_READ = ("cache_read_input_tokens", "cacheReadInputTokens")
_WRITTEN = ("cache_creation_input_tokens", "cacheWriteInputTokens")
_CACHED = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "cachedContentTokenCount",
    "prompt_eval_cached_count",
    "prompt_cache_hit_tokens",  # DeepSeek
    "cached_tokens",  # Moonshot
)
_CACHE_WRITES = (
    "prompt_tokens_details.cache_write_tokens",
    "input_tokens_details.cache_write_tokens",
)
_OUTPUT = (
    "completion_tokens",
    "output_tokens",
    "outputTokens",
    "candidatesTokenCount",
    "eval_count",
)
_REASONING = ("completion_tokens_details.reasoning_tokens", "thoughtsTokenCount")
_TOTAL = ("total_tokens", "totalTokens", "totalTokenCount")


class Usage(NamedTuple):
    """Tokens, where 0 is also "not stated". The last four are parts of the first two."""

    input: int = 0
    output: int = 0
    cached: int = 0
    written: int = 0
    reasoning: int = 0
    dollars: float | None = None  # where the reply states its cost

    def at(self, price: Prices) -> float:
        """Dollars at these prices."""
        plain = self.input - self.cached - self.written
        prompt = plain * price.input + self.cached * price.cached + self.written * price.cache_write
        return (prompt + self.output * price.output) / 1e6


def read(body: Json) -> Usage:
    """The usage in the body of a reply."""
    usage = body.get("usage") or body.get("usageMetadata") or body

    def count(names: tuple[str, ...]) -> int:
        return int(_number(usage, *names) or 0)

    prompt = count(_WHOLE_INPUT) or count(_INPUT) + count(_READ) + count(_WRITTEN)
    cached, written = count(_CACHED) or count(_READ), count(_CACHE_WRITES) or count(_WRITTEN)
    # A part that does not fit in its whole was counted apart from it.
    if cached > prompt:
        prompt += cached + written
    elif cached + written > prompt:
        prompt += written
    # Some providers leave reasoning out of the output, and count it only in the total.
    output = max(count(_OUTPUT), count(_TOTAL) - prompt if prompt else 0)
    if (reasoning := count(_REASONING)) > output:
        output += reasoning
    return Usage(prompt, output, cached, written, reasoning, _stated_cost(usage))


def _number(usage: Any, *paths: str) -> float | None:
    """The first of these dotted paths that holds a count or a price."""
    for path in paths:
        value = dig(usage, *path.split("."))
        if type(value) in (int, float) and 0 <= value < 1e15:
            return float(value)
    return None


def _stated_cost(usage: Any) -> float | None:
    if ticks := _number(usage, "cost_in_usd_ticks"):  # xAI
        return ticks / 1e10
    dollars = _number(usage, "cost", "cost.total_cost", "estimated_cost")
    # With your own provider key, OpenRouter's `cost` is only its fee. Otherwise it is the whole.
    if dollars is not None and usage.get("is_byok") is not False:
        dollars += _number(usage, "cost_details.upstream_inference_cost") or 0
    return dollars


def proxy_cost(headers: Json) -> float | None:
    """The cost that litellm's proxy states, among the headers as litellm's client renames them."""
    stated = str(headers.get("llm_provider-x-litellm-response-cost"))
    return float(stated) if re.fullmatch(r"\d+(\.\d+)?(e-\d+)?", stated) else None
