import asyncio
import json
import tempfile
import threading
from datetime import date

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolexp as tx
from tests.kit import case, grid, replies, suite, tool
from tests.servers import Say, Server, query, tool_names

DONE = Say("It comes to $28.50.")
TOOLS = [tool("price", ticker="string"), tool("multiply", x="number", y="number"), tool("pay")]
PRICE, MULTIPLY = ("price", {"ticker": "ACME"}), ("multiply", {"x": 190, "y": 0.15})
CHAIN = case(
    "15% of ACME today?",
    {"tool": "price", "arguments": {"ticker": "ACME"}},
    {"tool": "multiply", "after": ["price"]},
    results={
        "price": {"when": [{"arguments": {"ticker": "ACME"}, "result": 190}]},
        "multiply": 28.5,
    },
    answer=28.5,
)
PLAIN = suite([case("go", "price")], TOOLS)


def calls(*made):
    return Say(calls=list(made))


def results(body):
    return [m["content"] for m in body["messages"] if m["role"] == "tool"]


def play(tmp_path, *script, of=PLAIN, run=None, **settings):
    with Server(replies(*script)) as server:
        trials = grid(server, of, **{"max_steps": 4, **settings}).run(tmp_path, **(run or {}))
    return trials.iloc[-1], server.requests


def test_schedules_share_their_first_step_and_the_cap_holds(tmp_path):
    with Server(lambda b: calls(PRICE) if b["tool_choice"] == "required" else DONE) as server:
        modes = ["required", "required,auto", "required,none"]
        trials = grid(server, PLAIN, tool_choice=modes, max_steps=3, table={"concurrency": 4})
        trials = trials.run(tmp_path)
    assert list(trials["steps"]) == [3, 2, 2]
    assert list(trials["finished"]) == [False, True, True]
    assert list(trials["repeated_calls"]) == [2, 0, 0]
    assert list(trials["outcome"]) == ["extra_call", "correct", "correct"]
    assert list(trials["input_tokens"]) == [30, 20, 20]
    assert len(server.requests) == 5
    assert all(body["tools"] for body in server.requests)


@pytest.mark.parametrize(
    ("script", "max_steps", "outcome", "answered"),
    [
        ([calls(PRICE), calls(MULTIPLY), DONE], 4, "correct", True),
        ([calls(PRICE), calls(MULTIPLY), Say("It is 128.5")], 4, "correct", False),
        ([calls(PRICE, MULTIPLY), DONE], 4, "early_call", True),
        ([calls(MULTIPLY), calls(PRICE), DONE], 4, "early_call", True),
        ([calls(PRICE, MULTIPLY), calls(MULTIPLY), DONE], 4, "early_call", True),
        ([calls(PRICE), DONE], 4, "missing_call", True),
        ([calls(PRICE), calls(MULTIPLY)], 2, "correct", False),
        ([calls(PRICE)], 1, "correct", None),
        ([calls(PRICE, MULTIPLY)], 1, "early_call", None),
    ],
)
def test_chains(tmp_path, script, max_steps, outcome, answered):
    row, _ = play(tmp_path, *script, of=suite([CHAIN], TOOLS), max_steps=max_steps)
    assert row["outcome"] == outcome
    assert (
        row["answer_correct"] == answered
        if answered is not None
        else pd.isna(row["answer_correct"])
    )


def test_independent_calls_in_turn_are_right_but_slower(tmp_path):
    of = suite([case("both", "price", "pay")], TOOLS)
    serial, _ = play(tmp_path / "1", calls(("pay", {})), calls(PRICE), DONE, of=of)
    parallel, _ = play(tmp_path / "2", calls(("pay", {}), PRICE), DONE, of=of)
    assert [(r["correct"], r["steps"], r["first_calls"]) for r in (serial, parallel)] == [
        (True, 3, 1),
        (True, 2, 2),
    ]


def test_fixed_results_depend_on_arguments(tmp_path):
    script = calls(PRICE, ("price", {"ticker": "NONE"})), DONE
    _, requests = play(tmp_path, *script, of=suite([CHAIN], TOOLS))
    assert results(requests[1])[0] == "190"
    assert "nothing was found" in results(requests[1])[1]


def test_every_failure_becomes_a_result_that_the_model_can_read(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "very-secret-value")

    def price(ticker):
        raise KeyError("no access with very-secret-value")

    async def multiply(x, y):
        await asyncio.sleep(60)

    made = calls(PRICE, MULTIPLY, ("no such", {}), ("price", {"ticker": 1}), ("price", "{oops"))
    run = {"functions": [price, multiply], "tool_timeout": 0.5}
    row, requests = play(tmp_path, made, DONE, run=run)
    assert row["tool_errors"] == 5
    errors = [json.loads(result)["error"] for result in results(requests[1])]
    words = ["KeyError", "within 0.5 s", "no tool named", "invalid arguments", "not a JSON"]
    assert [word in error for word, error in zip(words, errors, strict=True)] == [True] * 5
    assert "very-secret" not in errors[0]


@pytest.mark.parametrize(
    ("result", "errors"),
    [
        ({"error": None, "price": 3}, 0),
        ({"error": False}, 0),
        ({"log": {"error": "an old one"}}, 0),
        ('The word "error" is text', 0),
        ({"price": None, "error": "closed"}, 1),
        ('{ "error" : {"code": 503} }', 1),
        ({"content": [], "isError": True}, 1),
    ],
)
def test_a_result_is_an_error_when_its_error_is_set(tmp_path, result, errors):
    of = suite([case("go", "price", results={"price": result})], TOOLS)
    row, _ = play(tmp_path, calls(PRICE), DONE, of=of)
    assert row["tool_errors"] == errors


@pytest.mark.parametrize(
    ("currency", "result"), [("EUR", "other"), ({"any_of": ["EUR"], "optional": True}, "1.1")]
)
def test_a_results_rule_reads_the_arguments_as_stated(tmp_path, currency, result):
    def rate(currency: str = "EUR"): ...

    rules = {"when": [{"arguments": {"currency": currency}, "result": 1.1}], "otherwise": "other"}
    of = suite([case("go", "rate", results={"rate": rules})], [rate])
    _, requests = play(tmp_path, calls(("rate", {})), DONE, of=of)
    assert results(requests[1]) == [result]


def test_a_function_that_raised_runs_again_and_each_run_replays(tmp_path):
    states = ["outage", "outage", "no such ticker", None]

    def price(ticker):
        if state := states.pop(0):
            raise OSError(state)
        return 190

    with Server(lambda body: Say(results(body)[0]) if results(body) else calls(PRICE)) as server:
        shared = grid(server, PLAIN, max_steps=2, name="g", tool_choice=["auto", "auto,none"])
        for text in ("outage", "outage", "no such ticker", "190", "190"):
            live = shared.run(tmp_path, functions=[price])
            assert list(live["text"].str.contains(text)) == [True, True]
            for path in tmp_path.glob("cache.sqlite*"):
                path.unlink()
            assert shared.run(tmp_path, offline=True).equals(live)
    assert len(server.requests) == 1 + 2 * 3


def test_another_grids_success_leaves_a_recorded_failure_alone(tmp_path):
    with Server(lambda body: Say(results(body)[0]) if results(body) else calls(PRICE)) as server:
        recorded, broken = (
            grid(server, PLAIN, max_steps=2, name="g"),
            {"price": lambda ticker: 1 / 0},
        )
        first = recorded.run(tmp_path, functions=broken)
        recorded.replace().run(tmp_path, functions={"price": lambda ticker: 190})
    assert recorded.run(tmp_path, offline=True, functions=broken).equals(first)


def test_an_irreversible_function_that_raised_is_not_run_again(tmp_path):
    started = []

    @tx.irreversible
    def pay():
        started.append(1)
        raise OSError("the line went dead")

    with Server(replies(calls(("pay", {})), DONE)) as server:
        for _ in range(2):
            trials = grid(server, PLAIN, max_steps=2).run(
                tmp_path, functions=[pay], approve=lambda *_: True
            )
            assert trials["tool_errors"].item() == 1
    assert started == [1]


def test_calls_of_one_step_run_at_once(tmp_path):
    together = threading.Barrier(12, timeout=20)
    run = {"functions": {"price": lambda ticker: together.wait()}}
    _, requests = play(tmp_path, calls(*[PRICE] * 12), DONE, run=run)
    assert sorted(map(int, results(requests[1]))) == list(range(12))


def test_an_irreversible_function_needs_approval_and_runs_once(tmp_path):
    paid = []

    @tx.irreversible
    async def pay():
        paid.append(1)
        return "paid"

    with Server(lambda body: Say(results(body)[0]) if results(body) else calls(("pay", {}))) as s:
        paying = grid(s, PLAIN, max_steps=2)
        for approve in (None, lambda name, arguments: False, lambda name, arguments: "no"):
            denied = paying.run(tmp_path, functions=[pay], approve=approve)
            assert "not approved" in denied["text"].item()
        assert not paid
        assert paying.run(tmp_path, offline=True, functions=[pay]).equals(denied)
        for _ in range(2):
            agreed = paying.run(tmp_path, functions=[pay], approve=lambda name, arguments: True)
            assert agreed["text"].item() == "paid"
    assert paid == [1]


def test_an_interrupted_irreversible_function_is_not_run_again(tmp_path):
    started = []

    @tx.irreversible
    async def pay():
        started.append(1)
        await asyncio.sleep(60)

    def stop(done, total):
        if started:
            raise KeyboardInterrupt

    run = {"functions": [pay], "approve": lambda *_: True}
    with Server(replies(calls(("pay", {})), DONE)) as server:
        with pytest.raises(KeyboardInterrupt):
            grid(server, PLAIN, max_steps=2).run(tmp_path, progress=stop, **run)
        grid(server, PLAIN, max_steps=2).run(tmp_path, **run)
    assert started == [1]
    assert "may have taken effect" in results(server.requests[1])[0]


def test_functions_get_typed_arguments_and_give_whole_results(tmp_path):
    def rates(day: date):
        return {"code": "sk-10023456", "day": day.weekday(), "all": pd.Series(range(99))}

    of = suite([case("go", "rates")], [rates])
    script = calls(("rates", {"day": "2027-01-04"})), DONE
    _, requests = play(tmp_path, *script, of=of, run={"functions": [rates]})
    result = json.loads(results(requests[1])[0])
    assert (result["code"], result["day"], len(result["all"])) == ("sk-10023456", 0, 99)


def test_a_recording_keeps_its_own_results_and_no_other_runs(tmp_path):
    with Server(lambda body: Say(results(body)[0]) if results(body) else calls(PRICE)) as server:
        plain, priced = (grid(server, PLAIN, max_steps=2, name=name) for name in "ab")
        first = plain.run(tmp_path)
        second = priced.run(tmp_path, functions={"price": lambda ticker: 42})
    assert plain.run(tmp_path, offline=True).equals(first)
    assert priced.run(tmp_path, offline=True)["text"].item() == second["text"].item() == "42"


def test_a_history_holds_nothing_of_the_cases_own_cluster():
    cases = [case(f"{i}{j}", "pay", "pay", cluster=str(i)) for i in range(3) for j in "xy"]
    design = tx.Grid(suite(cases, TOOLS), history="serial:4").design
    for probe in design.suite.cases:
        earlier = design.options.tasks.before(probe, 4)
        assert len(earlier) == 4
        assert probe.cluster not in {task.cluster for task in earlier}


def test_a_call_that_breaks_the_mode_does_not_run(tmp_path):
    run = {"functions": {"pay": lambda: pytest.fail("it ran")}}
    row, requests = play(tmp_path, calls(("pay", {})), DONE, tool_choice="none", run=run)
    assert not row["obeyed"]
    assert "may not be called" in results(requests[1])[0]


CALL = st.tuples(
    st.sampled_from(["price", "pay", "ghost", "bad name!"]),
    st.sampled_from([{}, {"ticker": "A"}, {"ticker": 5}, "", "{", "[]"]),
    st.sampled_from(["", "same", "other"]),
)


@settings(max_examples=30)
@given(st.lists(st.lists(CALL, max_size=3), min_size=4, max_size=4), st.integers(1, 4))
def test_any_script_has_every_call_answered_once_and_replays(steps, max_steps):
    ran = []
    functions = {
        "price": lambda ticker: ran.append(1) or len(ran),
        "pay": lambda: ran.append(1 / 0),
    }
    script = [Say("ok", [c[:2] for c in step], ids=[c[2] for c in step]) for step in steps]
    with Server(replies(*script)) as server, tempfile.TemporaryDirectory() as folder:
        episodes = grid(server, PLAIN, max_steps=max_steps)
        first = episodes.run(folder, functions=functions, progress=False)
        counts = len(server.requests), len(ran)
        assert episodes.run(folder, functions=functions).equals(first)
        assert (len(server.requests), len(ran)) == counts
    assert first["status"].item() == "ok"
    assert counts[0] == first["steps"].item() == min(max_steps, [*steps, []].index([]) + 1)
    for number, body in enumerate(server.requests):
        asked = [c["id"] for m in body["messages"] for c in m.get("tool_calls", ())]
        assert [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"] == asked
        assert len(set(asked)) == sum(map(len, steps[:number]))


@pytest.mark.parametrize("route", ["openai", "anthropic", "gemini"])
def test_a_chain_passes_through_each_route_with_its_thinking(tmp_path, route):
    script = Say(calls=[PRICE], thinking="Price first."), calls(MULTIPLY), DONE
    of = suite([CHAIN], TOOLS)
    row, requests = play(tmp_path, *script, of=of, route=route, tool_choice="required,auto,none")
    assert list(row[["status", "outcome", "answer_correct"]]) == ["ok", "correct", True]
    assert row["reasoning"] == "Price first."
    assert all(tool_names(body) for body in requests)
    assert route == "openai" or "ignature" in json.dumps(requests[2])


def test_the_guard_retries_only_a_keyword_answered_without_a_call(tmp_path):
    cases = [case("the Latest price", "price"), case("latestness"), case("latest, call", "price")]

    def script(body):
        return calls(PRICE) if body["tool_choice"] == "required" or "call" in query(body) else DONE

    with Server(script) as server:
        guards = {"guard": ["none", "fresh"], "guards": {"fresh": ["latest"]}}
        table = {"prices": {"input": 1e5, "output": 0}}
        trials = grid(server, suite(cases, TOOLS), table=table, max_cost=1e3, **guards).run(
            tmp_path
        )
    guarded = trials.query("guard == 'fresh'")
    assert list(guarded["guard_fired"]) == [True, False, False]
    assert list(guarded["guard_cost"]) == [1, 0, 0]
    assert list(guarded["cost"]) == [2, 1, 1]
    assert list(trials["correct"]) == [False, True, True, True, True, True]
    assert len(server.requests) == 4


def history(tmp_path, level):
    """The requests of one probe under a level of `history`."""
    tasks = [case(f"task {i}", "pay", {"tool": "price", "arguments": PRICE[1]}) for i in range(3)]

    def script(body):
        if not body.get("tools"):
            return Say("We paid twice.")
        return calls(("pay", {})) if body["messages"][-1]["role"] == "user" else DONE

    with Server(script) as server:
        trials = grid(server, PLAIN, history=level, history_cases=tasks).run(tmp_path)
    assert list(trials[["steps", "n_calls"]].iloc[0]) == [1, 1]
    assert trials["input_tokens"].item() == 10 * len(server.requests)
    return [body["messages"] for body in server.requests]


@pytest.mark.parametrize(
    ("level", "batches", "turns"),
    [
        ("serial:3", [1] * 6, 3),
        ("parallel", [2, 2], 2),
        ("call_free:1", [], 1),
        ("irrelevant:1", [1, 1], 1),
        ("own:2", [1, 1], 2),
        ("parallel+fresh", [], 0),
        ("parallel+summary", [], 0),
    ],
)
def test_histories(tmp_path, level, batches, turns):
    messages = history(tmp_path, level)[-1]
    assert [len(m["tool_calls"]) for m in messages if m.get("tool_calls")] == batches
    assert sum(m["role"] == "user" for m in messages) == turns + 1
    assert messages[-1]["content"] == "go"
    assert ("We paid twice." in messages[0]["content"]) == level.endswith("summary")


def test_padding_evens_out_the_length_of_histories(tmp_path):
    levels = ("serial", "parallel+padded", "call_free+padded")
    sizes = [len(json.dumps(history(tmp_path, level)[-1])) for level in levels]
    assert max(sizes) < 1.1 * min(sizes)


@pytest.mark.parametrize("kind", ["parallel", "call_free"])
def test_padding_leaves_the_models_own_turns_alone(tmp_path, kind):
    plain, padded = (history(tmp_path, level)[-1] for level in (kind, f"{kind}+padded"))
    assert plain != padded
    for before, after in zip(plain, padded, strict=True):
        if before != after:
            assert after["role"] == "user"
            assert after["content"].endswith(before["content"])


MANY = [tool("get_weather", "Gives the forecast."), *(tool(f"other_{c}") for c in "abcdefgh")]


def test_retrieval_records_whether_the_target_survived(tmp_path):
    of = suite([case("the forecast, please", "get_weather")], MANY)
    worst = {"worst": lambda query, tools: sorted((t.name for t in tools), reverse=True)}
    with Server(lambda body: DONE) as server:
        levels = ["none", "bm25:2", "worst:3"]
        trials = grid(server, of, retrieval=levels, retrievers=worst).run(tmp_path)
    assert list(trials["offered"]) == [9, 2, 3]
    assert sorted(len(body["tools"]) for body in server.requests) == [2, 3, 9]
    assert list(trials["retrieved"][1:]) == [True, False]


def test_deferred_tools_become_callable_after_a_search(tmp_path):
    of = suite([case("Umbrella?", "get_weather")], MANY)
    script = calls(("search_tools", {"query": "weather"})), calls(("get_weather", {})), DONE
    row, requests = play(tmp_path, *script, of=of, retrieval="deferred:1")
    assert list(map(tool_names, requests[:2])) == [
        ["search_tools"],
        ["search_tools", "get_weather"],
    ]
    assert list(row[["outcome", "retrieved", "n_calls", "steps"]]) == ["correct", True, 1, 3]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [('{"ticker": "ACME"}', "correct"), ('{"ticker": 1}', "bad_arguments"), ("ACME", "malformed")],
)
def test_structured_output_is_scored_alike_three_ways(tmp_path, text, outcome):
    script = replies(calls(("price", text)), Say(text), Say(f"```json\n{text}\n```"))
    with Server(script) as server:
        trials = grid(server, PLAIN, output=["tool", "response_format", "prompt"]).run(tmp_path)
    assert list(trials["outcome"]) == [outcome] * 3
    forced, native, asked = server.requests
    assert forced["tool_choice"]["function"]["name"] == "price"
    assert "ticker" in native["response_format"]["json_schema"]["schema"]["properties"]
    assert "ticker" in asked["messages"][0]["content"]
    assert "tools" not in native | asked


def test_a_transcript_tells_the_whole_exchange_as_text(tmp_path):
    script = calls(PRICE), calls(MULTIPLY), Say("<script>x</script> $1 or $2")
    row, _ = play(tmp_path, *script, of=suite([CHAIN], TOOLS))
    shown = tx.transcript(row)
    assert [what for who, what in shown.lines if who == "result"] == ["190", "28.5"]
    assert (shown.verdict, len(shown.tools)) == ("correct", 3)
    assert "<script>" in repr(shown)
    assert "<script>" not in shown._repr_html_()
