"""Faults that users of other harnesses have reported, each with its right value."""

import json
import os
import signal
import subprocess
import sys
import threading

import nbformat
import pandas as pd
import pytest
import tomli_w
from nbclient import NotebookClient

import toolexp as tx
from tests.kit import case, grid, replies, suite, tool
from tests.servers import Fail, Say, Server, query, tool_names

A, B = Say(calls=[("a", {})]), Say(calls=[("b", {})])
TEN = [case(f"c{i}", "a") for i in range(10)]


def grid_file(folder, server, cases=TEN, tools=None, **table):
    (folder / "tools.json").write_text(json.dumps(tools or [tool("a"), tool("b")]))
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    content = {
        "suite": {"tools": "tools.json", "cases": "cases.jsonl"},
        "factors": {"model": ["m"]},
        "models": {"m": server.model(**{"concurrency": 1, **table})},
    }
    (folder / "g.toml").write_text(tomli_w.dumps(content))
    return folder / "g.toml"


def start(path, then="", **env):
    code = f"import toolexp as tx; t = tx.Grid.load('g.toml').run('results'); {then}"
    return subprocess.Popen([sys.executable, "-c", code], cwd=path.parent, env=os.environ | env)


def test_each_repeat_keeps_its_own_reply_and_more_cost_only_the_new(tmp_path):
    with Server(replies(A, B, A, B, B)) as server:
        first = grid(server, repeats=3).run(tmp_path)
        again = grid(server, repeats=3).run(tmp_path)
        assert len(server.requests) == 3
        more = grid(server, repeats=5).run(tmp_path)
    assert list(first["tools_called"]) == ["a", "b", "a"]
    assert first.equals(again)
    assert tx.summarize(again, "selected")["estimate"].item() == pytest.approx(2 / 3)
    assert len(server.requests) == 5
    assert more.head(3).equals(first)


def test_every_setting_is_in_the_key(tmp_path):
    table = {"model": "openai/gpt-5"}
    with Server(lambda body: A) as server, Server(lambda body: A) as other:
        crossed = {"tool_choice": ["required", "none"], "reasoning_effort": ["low", "high"]}
        grid(server, table=table, **crossed).run(tmp_path)
        assert len({(r["tool_choice"], r["reasoning_effort"]) for r in server.requests}) == 4
        variants = [
            grid(server),
            grid(other),
            grid(server, order="reversed"),
            grid(server, description="v2", descriptions={"v2": {"b": "Other words."}}),
            grid(server, route="ollama", table={"num_ctx": 4096}),
            grid(server, route="ollama", table={"num_ctx": 8192}),
        ]
        assert [variant.run(tmp_path).attrs["requests"] for variant in variants] == [1] * 6
    assert len(server.requests) + len(other.requests) == 10


def test_a_new_process_with_other_incidentals_asks_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "first-secret-key")
    with Server(lambda body: A) as server:
        tx.Grid.load(grid_file(tmp_path, server, api_key_env="MY_KEY")).run(tmp_path / "results")
        path = grid_file(tmp_path, server, api_key_env="MY_KEY", concurrency=7, timeout=9)
        light = "import sys; assert not {'litellm', 'xllamacpp', 'matplotlib'} & set(sys.modules)"
        assert start(path, light, PYTHONHASHSEED="77", MY_KEY="second-secret-key").wait() == 0
    assert len(server.requests) == 10
    stored = [p.read_bytes() for p in (tmp_path / "results").rglob("*") if p.is_file()]
    assert not any(b"secret-key" in content for content in stored)


def test_a_call_that_cannot_be_parsed_is_no_abstention(tmp_path):
    markup = '<tool_call>{"name": "a", "arguments": {}}</tool_call>'
    script = replies(Say("Hello!"), Say(calls=[("a", '{"city": "Os')]), Say(markup))
    with Server(script) as server:
        trials = grid(server, suite([case("hi")]), repeats=3).run(tmp_path)
    assert list(trials["outcome"]) == ["correct", "malformed", "malformed"]
    assert list(trials["called"]) == [False, True, True]
    assert tx.summarize(trials, "selected")["estimate"].item() == pytest.approx(1 / 3)


def test_whole_numbers_match_floats_but_booleans_and_text_do_not(tmp_path):
    tools = [tool("a", xs={"type": "array", "items": {"type": "number"}})]
    cases = [case("c", {"tool": "a", "arguments": {"xs": [1.0, 2.0]}})]
    said = (Say(calls=[("a", {"xs": xs})]) for xs in ([1, 2], [True, 2], ["1", 2]))
    with Server(replies(*said)) as server:
        trials = grid(server, suite(cases, tools), repeats=3).run(tmp_path)
    assert list(trials["correct"]) == [True, False, False]


def test_a_key_that_breaks_its_schema_is_refused_before_any_request(tmp_path):
    cases = [case("c7", {"tool": "book", "arguments": {"seats": "2"}})]
    with Server() as server, pytest.raises(tx.InputError, match=r"cases.jsonl.*c7.*seats"):
        tx.Grid.load(grid_file(tmp_path, server, cases, [tool("book", seats="integer")]))
    assert not server.requests


def test_a_public_sets_broken_key_has_no_correct_value(tmp_path, public_data):
    bfcl = tx.Suite.load(bfcl=public_data / "bfcl" / "BFCL_v4_live_simple.json")
    assert "live_simple_106-63-0" in bfcl.broken
    with Server(lambda body: Say(calls=[(tool_names(body)[0], {})])) as server:
        trials = grid(server, bfcl.subset(bfcl.broken)).run(tmp_path)
    assert trials["correct"].isna().all()
    assert trials["selected"].all()


def test_names_that_sanitise_alike_stay_apart(tmp_path):
    def second(body):
        found = next(t for t in body["tools"] if t["function"]["description"] == "Second.")
        return Say(calls=[(found["function"]["name"], {})])

    tools = [tool("a.b", "First."), tool("a_b", "Second.")]
    with Server(second) as server:
        trials = grid(server, suite([case("x", "a_b"), case("y", "a.b")], tools)).run(tmp_path)
    assert all(len(set(tool_names(body))) == 2 for body in server.requests)
    assert list(trials["tools_called"]) == ["a_b", "a_b"]
    assert list(trials["correct"]) == [True, False]


def test_errors_are_not_answers_and_are_shown(tmp_path):
    def script(body):
        return ([A] * 6 + [B] * 2 + [Fail(503)] * 2)[int(query(body)[1])]

    with Server(script) as server:
        trials = grid(server, suite(TEN)).run(tmp_path)
    row = tx.summarize(trials, "correct").iloc[0]
    assert (row["estimate"], row["planned"], row["scored"], row["error"]) == (0.75, 10, 8, 2)
    assert tx.summarize(trials.query("status == 'error'"), "correct")["estimate"].isna().all()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_an_interrupt_loses_only_the_request_in_flight(tmp_path, how):
    fifth, ended = threading.Event(), threading.Event()

    def script(body):
        if len(server.requests) == 5:
            fifth.set()
            ended.wait(60)
        return A if int(query(body)[1]) % 3 else B

    with Server(script) as server:
        process = start(path := grid_file(tmp_path, server))
        assert fifth.wait(120)
        process.send_signal(getattr(signal, how))
        assert process.wait(30) != 0
        ended.set()
        resumed = tx.Grid.load(path).run(tmp_path / "results")
        assert len(server.requests) == 5 + 6
        unbroken = tx.Grid.load(path).run(tmp_path / "fresh")
    assert resumed["case"].nunique() == len(resumed) == 10
    assert tx.summarize(resumed).equals(tx.summarize(unbroken))


def test_two_processes_share_a_cache(tmp_path):
    with Server(lambda body: Say(f"reply {len(server.requests)}")) as server:
        path = grid_file(tmp_path, server, [case(f"c{i}") for i in range(60)])
        both = [start(path, f"t.to_parquet('{name}')") for name in "xy"]
        assert [process.wait() for process in both] == [0, 0]
    assert pd.read_parquet(tmp_path / "x").equals(pd.read_parquet(tmp_path / "y"))
    assert len((tmp_path / "results/g/replies.jsonl").read_text().splitlines()) == 60


def test_blocking_calls_work_twice_in_a_kernel(tmp_path):
    cell = """
import asyncio, toolexp as tx
assert asyncio.get_running_loop()
grid = tx.Grid.load("g.toml").replace(tool_choice=["auto", "required"], seed=SEED)
assert grid.plan("results").trials == 20
trials = grid.run("results")
assert tx.transcript(trials).verdict == "correct"
assert tx.probe("openai/scripted", api_base="URL")["sent"].any()
assert tx.compare(trials, "correct", "tool_choice")["difference"].item() == 0
assert tx.check(trials)
tx.plot.curve(trials, "correct", x="tool_choice")
tx.summarize(trials).to_parquet("SEED.parquet")
"""
    with Server(lambda body: A) as server:
        path = grid_file(tmp_path, server)
        cells = [cell.replace("URL", f"{server.url}/v1").replace("SEED", seed) for seed in "01"]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
        script = tx.Grid.load(path).replace(tool_choice=["auto", "required"]).run(tmp_path / "r")
    for seed in "01":
        assert pd.read_parquet(tmp_path / f"{seed}.parquet").equals(tx.summarize(script))


def test_a_finish_reason_is_not_a_call(tmp_path):
    with Server(lambda body: Say("Sure.", finish="tool_calls")) as server:
        row = grid(server, tool_choice="required").run(tmp_path).iloc[0]
    assert (row["n_calls"], row["obeyed"], row["outcome"]) == (0, False, "no_call")


def test_text_survives_a_windows_file_in_a_legacy_locale(tmp_path):
    text = "東京 Łódź"
    with Server(lambda body: Say(text)) as server:
        path = grid_file(tmp_path, server, [{"id": "007", "query": text, "calls": []}])
        clean = tx.Grid.load(path).run(tmp_path / "clean")
        (tmp_path / "cases.csv").write_bytes(
            f"id,query,tool\r\n007,{text},none\r\n".encode("utf-8-sig")
        )
        toml = path.read_text().replace("cases.jsonl", "cases.csv").replace("\n", "\r\n")
        path.write_bytes(toml.encode("utf-8-sig"))
        legacy = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        assert start(path, "tx.export(t, 'out.csv')", **legacy).wait() == 0
    row = pd.read_csv(tmp_path / "out.csv", dtype=str).iloc[0]
    assert list(row[["case", "query", "text"]]) == ["007", text, text]
    assert row["request"] == clean["request"].item()
    assert text in (tmp_path / "results/g/replies.jsonl").read_text(encoding="utf-8")


def test_an_invented_argument_is_wrong(tmp_path):
    cases = [case("c", {"tool": "a", "arguments": {"city": "Oslo"}})]
    with Server(lambda body: Say(calls=[("a", {"city": "Oslo", "urgent": True})])) as server:
        row = grid(server, suite(cases, [tool("a", city="string")])).run(tmp_path).iloc[0]
    assert (row["selected"], row["correct"], row["outcome"]) == (True, False, "bad_arguments")
