import asyncio
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.llm.kit import Run, ask, menu, model, send
from tests.servers import Say, Server, Usage
from toolexp.llm import client, cost, listing
from toolexp.llm.model import Model
from toolexp.llm.request import Reply

LONG = "Does {}. " + "And it does so at length. " * 80


@pytest.fixture(scope="module")
def idle():
    """For tests with a transport of their own."""
    with Server() as server:
        yield server


@pytest.mark.parametrize("route", ["anthropic", "bedrock"])
@pytest.mark.parametrize("prices", [None, {"input": 1, "output": 5, "cached": 0.1}])
def test_cache_reads_and_writes_are_each_billed_once(route, prices):
    with Server(lambda body: Say("Hi.", usage=Usage(10_000, 100, 6000, 3000))) as server:
        this = model(
            server, route, **({"prices": prices | {"cache_write": 1.25}} if prices else {})
        )
        reply = send(ask(this))
    per_token = 1e-6 if prices else {"anthropic": 3e-6, "bedrock": 3.3e-6}[route]
    assert reply.cost == pytest.approx((1000 + 600 + 3750 + 500) * per_token)
    assert (reply.input_tokens, reply.cached_tokens) == (10_000, 6000)
    assert "cache" in str(server.requests[0].get("tools") or server.requests[0]["toolConfig"])


@pytest.mark.parametrize("name", ["anthropic/claude-unheard-of", "openai/mine", "ollama_chat/x"])
def test_an_unknown_price_is_unknown(name):
    this = Model.parse(name)
    assert listing.prices(this) is None
    tokens, low, high = cost.estimate(this, [ask(this)])
    assert (tokens > 0, low, high) == (True, None, None)


def test_a_reply_without_usage_has_no_cost_but_counts_against_the_cap():
    with Server(lambda body: Say("Hi.", usage=Usage(0, 0))) as server:
        this = model(server, prices={"input": 0, "output": 100}, max_tokens=1000)
        run = Run([ask(this, f"Query {i}") for i in range(4)], max_cost=0.25)
    assert run.statuses == ["ok", "ok", "error", "error"]
    assert (run.results[0].cost, run.results[0].input_tokens) == (None, None)


def test_an_unpriced_hosted_model_needs_a_price_or_no_cap(monkeypatch):
    async def answer(request):
        return Reply("Hi.")

    async def body(request):
        return dict(request.settings)

    monkeypatch.setattr(client, "preview", body)
    request = ask(Model.parse("anthropic/claude-unheard-of"))
    capped = Run([request], transport=answer)
    assert capped.statuses == ["error"]
    assert "price is unknown" in capped.said[0]
    assert Run([request], math.inf, answer).statuses == ["ok"]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.floats(0, 1), st.integers(1, 16))
def test_the_cap_holds_and_is_used_up_whatever_replies_cost(idle, shares, cap, concurrency):
    async def transport(request):
        share = shares[int(request.messages[0]["content"])]
        await asyncio.sleep(0)
        return Reply(cost=0.1 * share)

    prices = {"input": 0, "output": 100}
    this = model(idle, prices=prices, max_tokens=1000, concurrency=concurrency)
    run = Run([ask(this, str(i)) for i in range(len(shares))], cap, transport)
    paid = sum(result.cost for result in run.results if isinstance(result, Reply))
    assert run.gateway.spent == pytest.approx(paid)
    assert paid <= cap + 1e-12
    if "error" in run.statuses:
        assert cap - paid < 0.1 + 1e-12
        assert len(run.said) == 1


@pytest.mark.parametrize(
    ("route", "description", "first"),
    [("anthropic", LONG, 2), ("anthropic", "Short.", 6), ("openai", LONG, 6)],
    ids=["cacheable", "too short to cache", "no cache price"],
)
def test_one_request_of_a_cacheable_menu_goes_first(idle, route, description, first):
    async def transport(request):
        events.append("start")
        await asyncio.sleep(0.3)
        events.append("end")
        return Reply()

    events, this = [], model(idle, route)
    menus = [menu(names, description) for names in ("abc", "bcd")]
    Run([ask(this, str(i), tools=m) for m in menus for i in range(3)], transport=transport)
    assert events.index("end") == first


def test_the_estimate_allows_for_reasoning():
    this = Model.parse("anthropic/claude-sonnet-4-5")
    plain, thinking = (cost.estimate(this, [ask(this, **more)]) for more in ({}, {"thinking": {}}))
    assert plain.low == thinking.low
    assert thinking.high - plain.high == pytest.approx((4096 - 300) * 15e-6)
    always = Model.parse("gpt-5")
    assert cost.estimate(always, [ask(always)]).high > 4096 * 10e-6


def test_a_cap_below_one_request_names_the_fix(idle):
    this = model(idle, prices={"input": 3, "output": 15})
    run = Run([ask(this), ask(this, "Again")], max_cost=0.05)
    assert {failure.reason for failure in run.results} == {
        "one request could cost more than max_cost = $0.05; raise max_cost or lower max_tokens"
    }
    [said] = run.said
    assert "again" not in said
