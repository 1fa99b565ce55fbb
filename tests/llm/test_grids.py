"""Provider faults, end to end through `Grid.run`."""

import json
import random
import threading
import time

import pandas as pd
import pytest

import toolexp as tx
from tests.servers import BROKEN_JSON, HANG, RESET, Fail, Say, Server, Usage, query, tool_names

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
TOOLS = [{"name": name, "description": f"Does {name}.", "parameters": SCHEMA} for name in "ab"]
CALL_A = Say(calls=[("a", {})])


def suite(n=1, tools=TOOLS):
    cases = [{"id": f"c{i}", "query": f"Query {i}", "calls": [{"tool": "a"}]} for i in range(n)]
    return tx.Suite.load(tools=tools, cases=cases)


def grid(server, suite, route="openai", table=None, **factors):
    return tx.Grid(suite, model="m", models={"m": server.model(route, **(table or {}))}, **factors)


def test_an_error_inside_a_200_is_not_cached(tmp_path):
    with Server(lambda body: Fail(200, "Upstream fell over")) as server:
        one = grid(server, suite(), table={"retries": 0})
        assert list(one.run(tmp_path).status) == ["error"]
        server.script = lambda body: CALL_A
        assert list(one.run(tmp_path).outcome) == ["correct"]
    assert len(server.requests) == 2


@pytest.mark.parametrize("route", ["gemini", "ollama", "openai"])
def test_variants_that_a_route_makes_identical_are_unsupported(tmp_path, route):
    fives = {"type": "object", "properties": {"n": {"type": "integer", "multipleOf": 5}}}
    tools = [TOOLS[0] | {"parameters": fives}]
    levels = {"description": ["original", "loose"]}
    levels["descriptions"] = {"loose": {"a": {"parameters": SCHEMA}}}
    with Server(lambda body: Say(calls=[("a", {"n": 7})])) as server:
        both = grid(server, suite(1, tools), route, **levels)
        trials = both.run(tmp_path).set_index("description")
        alone = grid(server, suite(1, tools), route).run(tmp_path)
    if route == "openai":
        assert list(trials.status) == ["ok", "ok"]
    else:
        assert list(trials.status) == ["unsupported", "unsupported"]
        assert "description=loose would be the same request" in trials.reason["original"]
        assert list(alone.losses) == ["schema loses multipleOf"]
    assert list(alone.outcome) == ["bad_arguments"]


def test_retry_after_is_honoured(tmp_path):
    acts = [Fail(429, headers={"Retry-After": 3}), CALL_A]
    with Server(lambda body: acts.pop(0)) as server:
        assert list(grid(server, suite(), "anthropic").run(tmp_path).status) == ["ok"]
    first, second = server.visits
    assert second.time - first.time >= 3


def test_spent_credit_stops_one_model_and_the_run_resumes(tmp_path):
    spent = Fail(429, {"error": {"message": "No.", "type": "insufficient_quota", "code": "odd"}})
    with Server(lambda body: spent) as broke, Server(lambda body: CALL_A) as fine:
        models, said = {"broke": broke.model(concurrency=4), "fine": fine.model()}, []
        both = tx.Grid(suite(50), model=list(models), models=models)
        trials = both.run(tmp_path, notify=said.append)
        assert len(broke.requests) <= 4
        assert set(zip(trials.model, trials.status, strict=True)) == {
            ("broke", "error"),
            ("fine", "ok"),
        }
        assert sum(line.startswith("broke was stopped") for line in said) == 1
        assert said[-1].startswith("50 of 100 trials have no score") and "billing" in said[-1]
        broke.script = fine.script
        assert set(both.run(tmp_path).status) == {"ok"}
    assert len(fine.requests) == 50


def test_cached_tokens_are_billed_once_and_a_replay_spends_nothing(tmp_path):
    with Server(lambda body: Say("Hi.", usage=Usage(10_000, 100, cached=8000))) as server:
        one = grid(server, suite(), table={"prices": {"input": 2, "cached": 0.5, "output": 8}})
        first, again = one.run(tmp_path), one.run(tmp_path)
    assert first.cost[0] == again.cost[0] == first.attrs["spent"] == pytest.approx(0.0088)
    assert again.attrs["spent"] == 0


def test_a_capped_run_resumes(tmp_path):
    with Server(lambda body: Say("Hi.", usage=Usage(10, 1000))) as server:
        table = {"prices": {"input": 0, "output": 100}, "max_tokens": 1000}
        capped = grid(server, suite(10), table=table, max_cost=0.55)
        assert (capped.run(tmp_path).status == "ok").sum() == len(server.requests) == 5
        assert (capped.run(tmp_path).status == "ok").sum() == len(server.requests) == 10


def test_replies_that_break_the_mode_are_kept(tmp_path):
    def script(body):
        return Say("Prose.") if body["tool_choice"] == "required" else Say(calls=[("b", {})])

    with Server(script) as server:
        trials = grid(server, suite(), tool_choice=["required", "none", "named"]).run(tmp_path)
    assert (list(trials.status), list(trials.obeyed)) == (["ok"] * 3, [False] * 3)
    assert len(server.requests) == 3


class Billing:
    """Anthropic's rules: the prefix up to a marker, if 1,024 tokens or more, is written at 1.25
    times the input price, and read at 0.1 times once the reply that wrote it has begun."""

    def __init__(self):
        self.readable, self.bills, self.plain_bills, self.writes = set(), [], [], []

    def __call__(self, body):
        marks = [i + 1 for i, tool in enumerate(body["tools"]) if "cache_control" in tool]
        prefix = json.dumps(body["tools"][: max(marks, default=0)])
        total, output = len(json.dumps(body)) // 4, 60
        size = len(prefix) // 4 if len(prefix) // 4 >= 1024 else 0
        read, written = (size, 0) if prefix in self.readable else (0, size)
        time.sleep(0.05 if written else 0)
        self.readable.add(prefix)
        self.writes += [prefix] * bool(written)
        self.bills.append((3 * (total - 0.9 * read + 0.25 * written) + 15 * output) / 1e6)
        self.plain_bills.append((3 * total + 15 * output) / 1e6)
        return Say(calls=[(tool_names(body)[0], {})], usage=Usage(total, output, read, written))


def test_prompt_caching_quarters_the_bill_and_the_plan_holds_it(tmp_path):
    calls = tx.Suite.load(builtin="workplace", where={"needs_call": True})
    with Server(billing := Billing()) as server:
        factors = {"n_tools": [32, 64], "tool_choice": ["auto", "required"]}
        big = grid(server, calls, "anthropic", {"model": "anthropic/claude-sonnet-4-6"}, **factors)
        plan = big.plan(tmp_path).table.iloc[0]
        trials = big.run(tmp_path)
    bill, plain = sum(billing.bills), sum(billing.plain_bills)
    preamble = 512 * 346 * 3e-6  # Anthropic's own prompt for tools, if it is never cached
    print(f"${bill:.2f} against ${plain:.2f}, or {bill / plain:.2f}")
    print(f"with the preamble, {(bill + preamble) / (plain + preamble):.2f}")
    print(f"planned ${plan.cost_low:.2f} to ${plan.cost_high:.2f}")
    assert (trials.status == "ok").sum() == len(billing.bills) == 512
    assert len(billing.writes) == len(billing.readable) == 24  # each menu is written just once
    assert bill <= plain / 4
    assert plan.cost_low <= bill < bill + preamble <= plan.cost_high
    assert trials.attrs["spent"] == pytest.approx(bill)


def flaky_run(folder, size):
    """A clean run, then one on a server that fails 30% of requests and restarts midway."""
    luck, halfway, answered = random.Random(0), threading.Event(), []

    def clean(body):
        return Say(calls=[("ab"[int(query(body).split()[1]) % 3 == 0], {})])

    def flaky(body):
        if luck.random() < 0.3:
            return luck.choice([Fail(429), Fail(500), RESET, HANG, BROKEN_JSON])
        answered.append(body)
        if len(answered) >= size / 2:
            halfway.set()
        return clean(body)

    def serve():
        with first:
            halfway.wait()
        with Server(flaky, port=first.port):
            done.wait()

    with Server(clean) as server:
        same = grid(server, suite(size), table={"timeout": 1, "concurrency": 32})
        expected = same.run(folder / "clean")
    first, done = Server(flaky, port=server.port), threading.Event()
    threading.Thread(target=serve, daemon=True).start()
    try:
        return expected, same.run(folder / "flaky"), same.run(folder / "flaky")
    finally:
        done.set()


def test_a_flaky_server_gives_the_clean_table_after_one_rerun(tmp_path):
    expected, _, trials = flaky_run(tmp_path, 100)
    assert set(expected.outcome) == {"correct", "wrong_tool"}
    pd.testing.assert_frame_equal(*(t.drop(columns="latency") for t in (trials, expected)))
