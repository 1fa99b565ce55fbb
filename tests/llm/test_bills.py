"""What a run says it spent is what the server billed, and stays within the cap."""

import json
import math
import random
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import toolexp as tx
from tests.kit import case, grid, replies, suite
from tests.llm.kit import Run, ask, completion, menu, model, send
from tests.servers import BROKEN_JSON, MODELS, RESET, Fail, Say, Server, Usage, query, tool_names
from toolexp.cli import app
from toolexp.llm import listing
from toolexp.llm.model import Model, Prices
from toolexp.llm.usage import read as read_usage

PRICES = {"input": 2, "output": 10}
OWN_KEY = {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}
CREDITS = {"cost": 0.2, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.2}}


@pytest.fixture
def far(monkeypatch):
    """Our loopback server stands in for one on another machine."""
    monkeypatch.setattr(Model, "on_this_machine", False)


def twenty(this):
    return [ask(this, f"Query {i}") for i in range(20)]


@pytest.mark.parametrize(
    ("endpoint", "local"),
    [
        ("http://127.0.0.1:8000", True),
        ("http://localhost:8000/v1", True),
        ("http://[::1]:8000", True),
        ("http://0.0.0.0:4000", True),
        ("http://192.0.2.1:8000", False),
        ("https://localhost.example.org", False),
        ("https://127.0.0.1.example.org", False),
    ],
)
def test_only_loopback_is_this_machine(endpoint, local):
    assert Model.parse("openai/m", {"api_base": endpoint}).on_this_machine == local


@pytest.mark.parametrize(("name", "sent"), [("azure/my-deployment", 0), ("openai/gateway", 1)])
def test_with_neither_a_price_nor_a_stated_cost_a_run_stops_and_asks(far, name, sent):
    with Server() as server:
        this = model(server, model=name)
        run = Run(twenty(this))
        assert len(server.requests) == run.statuses.count("ok") == sent
        [line] = run.said
        assert "prices = " in line and "max_cost = inf" in line
        assert set(Run(twenty(this), math.inf).statuses) == {"ok"}


def test_the_probe_command_can_lift_the_cap(far):
    with Server() as server:
        command = ["probe", "hosted_vllm/m", "--api-base", f"{server.url}/v1"]
        assert (CliRunner().invoke(app, command).exit_code, server.requests) == (1, [])
        assert CliRunner().invoke(app, [*command, "--max-cost", "inf"]).exit_code == 0


def test_a_cap_of_nothing_buys_no_first_reply(far):
    with Server() as server:
        assert Run([ask(model(server))], max_cost=0).statuses == ["error"]
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "stated", "each"),
    [
        ("openrouter/new/model", CREDITS, 0.2),
        ("openrouter/new/model", OWN_KEY, 0.21),
        ("openai/gateway", {"cost": 0.2}, 0.2),
        ("xai/grok-next", {"cost_in_usd_ticks": 2_000_000_000}, 0.2),
    ],
)
def test_a_cost_that_replies_state_is_counted_and_capped(far, name, stated, each):
    with Server(lambda body: completion(**stated)) as server:
        run = Run(twenty(model(server, model=name)), max_cost=0.9)
    assert len(server.requests) == run.statuses.count("ok") == 4
    assert run.gateway.spent == pytest.approx(4 * each)


def test_a_stated_cost_counts_on_this_machine_and_above_the_grids_prices():
    with Server(lambda body: completion(cost=0.2)) as server:
        assert Run(twenty(model(server, concurrency=1)), 0.9).gateway.spent == pytest.approx(0.8)
        assert send(ask(model(server, prices=PRICES))).cost == 0.2


@pytest.mark.parametrize("name", ["openai/team-model", "litellm_proxy/team-model"])
def test_the_cost_in_a_litellm_proxys_header_is_counted(far, name):
    stated = {"x-litellm-response-cost": "2.5e-05"}
    with Server(lambda body: Fail(200, completion().body, stated)) as server:
        assert Run(twenty(model(server, model=name))).gateway.spent == pytest.approx(20 * 2.5e-5)


def test_a_free_model_runs_under_a_cap(far):
    with Server(lambda body: completion(cost=0)) as server:
        run = Run(twenty(model(server, model="openrouter/new/model:free")))
    assert (set(run.statuses), run.gateway.spent) == ({"ok"}, 0)


@pytest.mark.parametrize("table", [{"prices": PRICES}, {"model": "openai/gpt-6-sol"}])
def test_reasoning_that_only_the_total_shows_is_counted(table):
    with Server(lambda body: completion(total_tokens=3110)) as server:
        reply = send(ask(model(server, **table)))
    assert (reply.output_tokens, reply.cost) == (3010, pytest.approx(0.0303))


def test_a_billed_failure_is_counted_on_any_route():
    used = Usage(1000, 100)
    with Server(lambda body: Say(finish="MALFORMED_FUNCTION_CALL", usage=used)) as server:
        assert send(ask(model(server, "gemini", prices=PRICES))).cost == pytest.approx(0.003)
    no_content = Fail(200, {"usage": {"input_tokens": 1000, "output_tokens": 100}})
    with Server(replies(no_content, Say("Hi.", usage=used))) as server:
        run = Run([ask(model(server, "anthropic", prices=PRICES))])
    assert (run.results[0].cost, run.gateway.spent) == pytest.approx((0.003, 0.006))


TEN_CENTS = {"prices": {"input": 0, "output": 100}, "max_tokens": 1000}


@pytest.mark.parametrize("route", MODELS)
@pytest.mark.parametrize("act", [BROKEN_JSON, Fail(200, b"<html>"), RESET])
def test_an_unreadable_200_or_a_reset_counts_against_the_cap(route, act):
    with Server(lambda body: act) as server:
        run = Run([ask(model(server, route, **TEN_CENTS))], max_cost=0.25)
    assert len(server.requests) == 2
    assert "up to $0.2000 more may have been billed" in run.said[0]


@pytest.mark.parametrize("route", MODELS)
def test_an_error_status_or_no_connection_does_not(route):
    with Server(replies(Fail(500), Fail(429, b"<html>"))) as server:
        request = ask(model(server, route, retries=1, **TEN_CENTS))
        assert Run([request]).gateway.left == 5
    assert Run([request]).gateway.left == 5


def test_a_reset_does_not_stop_a_model_whose_replies_state_their_cost(far):
    with Server(replies(RESET, completion(cost=0.2))) as server:
        assert send(ask(model(server))).cost == 0.2


@pytest.mark.parametrize("table", [{"prices": PRICES}, {"model": "openai/gpt-6-sol"}])
def test_a_stated_cost_of_nothing_gives_way_to_a_price(table):
    with Server(lambda body: completion(cost=0)) as server:
        assert send(ask(model(server, **table))).cost == pytest.approx(0.0003)


@pytest.mark.parametrize(
    "apart",
    [
        {"cache_read_input_tokens": 30_000},
        {"prompt_tokens_details": {"cached_tokens": 30_000}, "total_tokens": 30_024},
    ],
)
def test_cached_tokens_may_be_counted_apart_from_the_prompt(apart):
    with Server(lambda body: completion(prompt_tokens=14, **apart)) as server:
        reply = send(ask(model(server, prices=PRICES | {"cached": 0.1})))
    assert (reply.input_tokens, reply.output_tokens) == (30_014, 10)
    assert reply.cost == pytest.approx((14 * 2 + 3000 + 10 * 10) / 1e6)


COUNTS = ("prompt_tokens", "input_tokens", "completion_tokens", "total_tokens", "cached_tokens")
PARTS = ("cache_read_input_tokens", "cache_creation_input_tokens", "thoughtsTokenCount")


@given(st.dictionaries(st.sampled_from(COUNTS + PARTS), st.integers(-5, 10**5)))
def test_no_usage_has_a_negative_cost(counts):
    used = read_usage({"usage": counts})
    assert used.cached + used.written <= used.input and used.reasoning <= used.output
    assert used.at(Prices(input=3, output=0, cached=0, cache_write=0)) >= 0


class Meter:
    """A server that bills for every 200, whether or not it is of any use."""

    def __init__(self, seed, most_output, states_cost):
        self.luck, self.lock, self.bills = random.Random(seed), threading.Lock(), []
        self.most_output, self.states_cost = most_output, states_cost

    def __call__(self, body):
        with self.lock:
            kind = self.luck.choice(
                ["call"] * 4 + ["text", "broken", "malformed", "empty", 429, 500]
            )
            output, pause = self.luck.randint(10, self.most_output), self.luck.random() / 200
        time.sleep(pause)
        if kind in (429, 500):
            return Fail(kind)
        prompt = len(json.dumps(body)) // 4
        usage = {"prompt_tokens": prompt, "total_tokens": prompt + output}  # mostly reasoning
        if cached := (output % 3 == 0) * (prompt - 12):  # which this server then counts apart
            usage |= {"prompt_tokens": 12, "cache_read_input_tokens": cached}
        bill = (2 * (prompt - cached) + 0.2 * cached + 10 * output) / 1e6
        self.bills.append(bill)
        usage |= {"cost": bill if self.states_cost else 0} if self.states_cost or output % 2 else {}
        call = {"id": "1", "type": "function", "function": {"name": "a", "arguments": "{}"}}
        finish = {"broken": "error", "malformed": "MALFORMED_FUNCTION_CALL"}.get(kind, "stop")
        act = completion({"tool_calls": [call]} if kind == "call" else None, finish, **usage)
        return Fail(200, act.body | {"choices": []}) if kind == "empty" else act


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["priced", "priced, reasons past max_tokens", "stated"])
def test_spent_is_the_servers_bill_and_the_cap_holds(tmp_path, far, seed, kind):
    luck = random.Random(seed)
    cap, width = luck.choice([0.03, 0.1, 0.2, 5]), luck.choice([1, 4, 8])
    meter = Meter(seed, 1000 if kind == "priced" else 3000, states_cost=kind == "stated")
    table = {"concurrency": width, "retries": 2, "max_tokens": 1000}
    table |= {} if kind == "stated" else {"prices": PRICES | {"cached": 0.2}}
    cases = suite([case(f"c{i}", "a") for i in range(15)])
    with Server(meter) as server:
        trials = grid(server, cases, table=table, max_steps=3, max_cost=cap).run(tmp_path)
    bill = sum(meter.bills)
    assert trials.attrs["spent"] == pytest.approx(bill) and bill > 0
    assert bill <= cap + (0 if kind == "priced" else width * max(meter.bills))
    if cap == 5:
        assert trials["cost"].sum() < bill and trials["steps"].max() > 1


class OpenAiBilling:
    """The rules of OpenAI's guides to prompt caching and flex processing, for GPT-6 Sol.

    A prefix is cached only at a breakpoint and from 1,024 tokens. The end of the last message is
    one unless the mode is explicit. Writes cost 1.25 times the input price and reads 0.1 times,
    once the reply that wrote them has begun. Flex halves it all.
    """

    def __init__(self):
        self.readable, self.bills, self.list_prices, self.prompts = set(), [], [], set()

    def __call__(self, body):
        prompt, breakpoints = json.dumps(body["tools"]), []
        for message in body.get("input") or body["messages"]:
            prompt += f"<{message['role']}>"
            content = message["content"]
            for part in [{"text": content}] if isinstance(content, str) else content:
                prompt += part["text"]
                breakpoints += [prompt] if "prompt_cache_breakpoint" in part else []
        if body.get("prompt_cache_options", {}).get("mode") != "explicit":
            breakpoints.append(prompt)
        breakpoints = [prefix for prefix in breakpoints if len(prefix) // 4 >= 1024]
        total, output = len(prompt) // 4, 60
        read = max((len(p) // 4 for p in breakpoints if p in self.readable), default=0)
        written = max((len(p) // 4 for p in breakpoints), default=0) - read
        time.sleep(0.05 if written else 0)
        self.readable.update(breakpoints)
        self.prompts.add(prompt)
        standard = (2 * (total - 0.9 * read + 0.25 * written) + 10 * output) / 1e6
        self.bills.append(standard / 2 if body.get("service_tier") == "flex" else standard)
        self.list_prices.append((2 * total + 10 * output) / 1e6)
        return Say(calls=[(tool_names(body)[0], {})], usage=Usage(total, output, read, written))


@pytest.mark.parametrize(
    ("name", "effort"), [("openai/responses/gpt-6-sol", None), ("openai/gpt-6-sol", "none")]
)
def test_breakpoints_and_flex_cut_the_bill_and_the_plan_holds_it(tmp_path, name, effort):
    calls = tx.Suite.load(builtin="workplace", where={"needs_call": True})
    table = {"model": name, "service_tier": "flex", "concurrency": 8}
    factors = {"n_tools": [32, 64], "tool_choice": ["auto", "required"], "reasoning_effort": effort}
    with Server(billing := OpenAiBilling()) as server:
        big = grid(server, calls, table=table, **factors)
        plan, trials = big.plan(tmp_path).table.iloc[0], big.run(tmp_path)
    bill, list_price = sum(billing.bills), sum(billing.list_prices)
    print(f"${bill:.2f} against ${list_price:.2f}, or {bill / list_price:.3f}")
    print(f"planned ${plan.cost_low:.2f} to ${plan.cost_high:.2f}")
    assert (trials["status"] == "ok").sum() == len(billing.bills) == 512
    assert len(billing.readable) == 24  # one prefix for each menu
    assert bill <= 0.15 * list_price
    assert plan.cost_low <= bill <= plan.cost_high
    assert trials.attrs["spent"] == pytest.approx(bill)


@pytest.mark.parametrize("route", ["openai/", "openai/responses/"])
@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be brief."}]])
def test_a_breakpoint_changes_nothing_that_the_model_reads(route, system):
    long = menu(description="Does {}. " + "And it does so at length. " * 80)
    messages = [*system, {"role": "user", "content": "Hi"}]
    with Server(billing := OpenAiBilling()) as server:
        for name in ("gpt-6-sol", "gpt-5.5"):
            send(ask(model(server, model=route + name), messages, tools=long))
    marked = ["prompt_cache" in json.dumps(body) for body in server.requests]
    assert (marked, len(billing.prompts)) == ([True, False], 1)
    assert query(server.requests[0]) == "Hi"


def test_a_tier_has_its_own_prices_or_none():
    flex = Model.parse("openai/gpt-6-sol", {"service_tier": "flex"})
    assert (listing.prices(flex), flex.timeout) == (pytest.approx((1, 5, 0.1, 1.25)), 900)
    assert listing.prices(Model.parse("openai/gpt-6-sol", {"service_tier": "scale"})) is None


def test_a_reply_is_billed_at_the_tier_that_served_it():
    with Server(lambda body: Fail(200, completion().body | {"service_tier": "default"})) as server:
        reply = send(ask(model(server, model="openai/gpt-6-sol", service_tier="priority")))
    assert reply.cost == pytest.approx((2 * 100 + 10 * 10) / 1e6)


def test_a_long_prompts_higher_rates_are_reserved_and_counted():
    with Server(lambda body: Say("Hi.", usage=Usage(120_000, 0))) as server:
        request = ask(model(server, "anthropic", model="anthropic/claude-haiku-5-5"), "x" * 120_000)
        assert Run([request], max_cost=0.05).statuses == ["error"]
        assert send(request).cost == pytest.approx(0.06)


@pytest.mark.parametrize("name", ["claude-sonnet-5", "claude-opus-5-5"])
def test_the_plan_holds_a_claude_that_thinks_unasked(tmp_path, name):
    with Server(lambda body: Say("Hi.", thinking="Hm.", usage=Usage(400, 2000))) as server:
        made = grid(server, route="anthropic", table={"model": f"anthropic/{name}"})
        plan, spent = made.plan(tmp_path).table.iloc[0], made.run(tmp_path).attrs["spent"]
    assert 0 < plan.cost_low <= spent <= plan.cost_high
