"""What a reply says that it used, in any provider's format, and whether that can be all we sent."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from toolexp.llm.model import Prices
from toolexp.llm.request import Failure, Menu, Request
from toolexp.llm.spelling import Json
from toolexp.llm.wire import dig, leaves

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

_WORD = re.compile(r"[^\W_]+")
_PLACEHOLDER = 10  # a query in a chat template takes more tokens, so this is no real count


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
    # Some providers leave reasoning out of the output, and count it only in the total.
    output = max(count(_OUTPUT), count(_TOTAL) - prompt if prompt else 0)
    return Usage(
        input=prompt,
        output=output,
        cached=count(_CACHED) or count(_READ),
        written=count(_CACHE_WRITES) or count(_WRITTEN),
        reasoning=count(_REASONING),
        dollars=_stated_cost(usage),
    )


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


def check_prompt(request: Request, counted: int) -> None:
    """Raise `Failure` if the server `counted` far fewer tokens than the request must take.

    Its template has then left out the tools, or it has cut the prompt to fit its context.
    """
    if counted <= _PLACEHOLDER:
        return
    # Templates may trim earlier replies, and leave out tools that may not be called.
    fewest = 0 if request.mode.kind == "none" else _fewest_tokens(request.menu)
    for message in request.messages:
        if message["role"] != "assistant":
            texts = leaves(message.get("content"), "text")
            fewest += sum(_words(text) for key, text in texts if key == "text")
    if counted < 0.75 * fewest:
        raise Failure(
            "unsupported",
            "the server counted too few prompt tokens to hold the request: its chat template "
            "leaves out the tools, or its context is too small and it cut the prompt",
        )


@lru_cache(maxsize=256)
def _fewest_tokens(menu: Menu) -> int:
    """A token for each word that every template shows, and a few for the marks around them."""
    tokens = 0
    for tool in menu.tools:
        tokens += 6 + _words(tool["name"]) + _words(tool.get("description"))
        for name, schema in tool["parameters"].get("properties", {}).items():
            tokens += 3 + _words(name) + _words(dig(schema, "description"))
    return tokens


def _words(text: object) -> int:
    return len(_WORD.findall(text)) if isinstance(text, str) else 0
