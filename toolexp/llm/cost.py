"""What requests will cost: a range for a plan, and a ceiling for the cap."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from toolexp.llm.model import Model, Prices
from toolexp.llm.request import Request
from toolexp.llm.spelling import menu_json, needs_marker

ASSUMPTIONS = (
    "Input is 2.5 to 5 characters a token, plus up to 600 tokens that a provider adds for tools; "
    "a shared menu is written to the provider's prompt cache once and then read, but the high "
    "figure trusts only caches that take markers; replies are 10 to 300 tokens, or up to "
    "max_tokens where the model reasons."
)
FREE = Prices(0, 0, 0, 0)
_PREAMBLE = 600
_SHORTEST_CACHED = 1024


class Estimate(NamedTuple):
    """Input tokens, and a range in dollars that is None when the price is unknown."""

    tokens: int
    low: float | None
    high: float | None


def prices(model: Model) -> Prices | None:
    """The model's prices per million tokens; None when unknown."""
    if model.embedded:
        return FREE
    from toolexp.llm import client  # slow to import, and a plan for embedded models needs none

    return client.prices(model)


def estimate(model: Model, requests: Iterable[Request]) -> Estimate:
    """The size and cost of sending `requests` to `model`, under `ASSUMPTIONS`."""
    price = prices(model) or FREE
    reasons, shortest, marked = False, _SHORTEST_CACHED, False
    if any(price):
        from toolexp.llm import client

        entry, marked = client.listing(model), needs_marker(model)
        # Claude reasons only when asked. Of an unlisted model we cannot tell.
        reasons = not entry or (entry.get("supports_reasoning", False) and not marked)
        shortest = entry.get("prompt_cache_min_tokens", 4096)
    menus: dict[str, int] = {}
    characters = low = high = 0.0
    for request in requests:
        first = request.menu.digest not in menus
        if first:
            menus[request.menu.digest] = _bytes(menu_json(request.menu))
        menu, text = menus[request.menu.digest], _size(request)
        characters += menu + text
        settings = request.settings
        thinks = reasons or "thinking" in settings or "reasoning_effort" in settings
        thinks = thinks and settings.get("reasoning_effort") != "none"
        longest = settings["max_tokens"] if thinks else min(300, settings["max_tokens"])
        dearest = max(price.input, price.cache_write)
        best = price.cached if not first and menu / 2.5 >= _SHORTEST_CACHED else price.input
        worst = price.cached if not first and marked and menu / 5 >= shortest else dearest
        low += (menu * best + text * price.input) / 5 + min(10, longest) * price.output
        high += menu / 2.5 * worst + (text / 2.5 + _PREAMBLE) * price.input + longest * price.output
    if prices(model) is None:
        return Estimate(round(characters / 4), None, None)
    return Estimate(round(characters / 4), low / 1e6, high / 1e6)


def ceiling(request: Request, price: Prices) -> float:
    """The most that a request can cost: no tokeniser makes more than one token of a byte."""
    tokens = _bytes(menu_json(request.menu)) + _size(request) + _PREAMBLE
    dollars = tokens * max(price.input, price.cache_write)
    dollars += request.settings["max_tokens"] * price.output
    return float(dollars) / 1e6 * (2 if tokens > 128_000 else 1)  # long prompts can cost double


def cacheable(request: Request, price: Prices) -> bool:
    """Whether the provider's prompt cache could make this menu cheaper."""
    return price.cached < price.input and len(menu_json(request.menu)) / 2.5 >= _SHORTEST_CACHED


def _size(request: Request) -> int:
    sent = [request.messages, request.settings.get("response_format")]
    return _bytes(json.dumps(sent, ensure_ascii=False))


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
