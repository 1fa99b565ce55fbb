import pandas as pd
import pytest

import toolexp as tx
from tests.kit import case, grid, suite, tool
from tests.servers import Fail, Say, Server, query

FORTY = suite([*(case(f"{i:03}", "a") for i in range(40)), case("hi"), case("thanks")])


def run(folder, wrong=0, failing=(), of=FORTY):
    def script(body):
        if query(body) in failing:
            return Fail(503)
        if not query(body).isdigit():
            return Say("Hello.")
        return Say(calls=[("b" if int(query(body)) < wrong else "a", {})])

    with Server(script) as server:
        return grid(server, of).run(folder)


def test_check_fails_on_a_low_rate_a_real_drop_or_an_unscored_trial(tmp_path):
    baseline, good = tmp_path / "baseline.jsonl", run(tmp_path)
    tx.save_baseline(good, baseline)
    assert tx.check(good, baseline=baseline)
    noise, drop = run(tmp_path, wrong=1), run(tmp_path, wrong=14)
    assert tx.check(noise, baseline=baseline)
    assert "smallest detectable drop" in repr(tx.check(noise, baseline=baseline))
    assert not tx.check(noise, threshold=1)
    assert "65.0%, below 90.0%" in tx.check(drop).problems[0]
    assert "fell from 100.0% to 65.0%" in tx.check(drop, baseline=baseline).problems[0]
    assert list(tx.check(drop).failures["case"]) == [f"{i:03}" for i in range(14)]
    assert repr(tx.check(drop)).startswith("Failed trials: 14\n")
    assert not tx.check(drop.assign(model="newer"), baseline=baseline)
    unscored = run(tmp_path, failing=["007"])
    assert "1 trials are error" in tx.check(unscored, threshold=0).problems[0]
    with pytest.raises(tx.InputError, match="every trial scored"):
        tx.save_baseline(unscored, baseline)
    with pytest.raises(tx.InputError, match="none of its cases"):
        tx.check(good.assign(query="reworded"), baseline=baseline)


def test_check_passes_nothing_that_it_could_not_compare(tmp_path):
    good, bad, baseline = run(tmp_path), run(tmp_path, wrong=40), tmp_path / "baseline.jsonl"

    def models(**tables):
        return pd.concat([table.assign(model=name) for name, table in tables.items()])

    tx.save_baseline(models(x=good, y=good), baseline)
    assert tx.check(models(x=good, y=good), baseline=baseline)
    assert "only 0 of 40" in repr(tx.check(models(z=bad), baseline=baseline))
    assert "only 0 of 40" in repr(tx.check(models(x=good, z=bad), baseline=baseline))
    reworded = bad.assign(query=bad["query"].where(bad["case"] == "000", "reworded"))
    assert "only 1 of 40" in repr(tx.check(models(x=reworded, y=reworded), baseline=baseline))
    tx.save_baseline(pd.concat([good.assign(n_tools=2), bad.assign(n_tools=4)]), baseline)
    swapped = pd.concat([bad.assign(n_tools=2), good.assign(n_tools=4)])
    assert "fell from 100.0% to 0.0%" in tx.check(swapped, baseline=baseline).problems[0]


def test_check_leaves_out_calls_that_were_forced(tmp_path):
    trials = run(tmp_path)
    assert tx.check(trials.assign(tool_choice="required", correct=trials["needs_call"]))


def test_drafts_are_for_tools_without_cases_and_load_as_cases(tmp_path):
    tools, path = [tool("a"), tool("b")], tmp_path / "drafts.csv"
    with Server(
        lambda body: Say('Sure:\n1. "Do b, please"\n2) Do b, please\n3. And 東京?')
    ) as server:
        settings = {"models": {"m": server.model()}, "results": tmp_path}
        drafts = tx.draft_cases(suite(tools=tools), "m", path, **settings)
        assert tx.draft_cases(suite(tools=tools), "m", **settings).equals(drafts)
        with pytest.raises(tx.InputError, match="exists"):
            tx.draft_cases(tools, "m", path, **settings)
    assert len(server.requests) == 1
    cases = tx.Suite.load(tools, path).cases
    assert [(c.query, c.target) for c in cases] == [("Do b, please", "b"), ("And 東京?", "b")]
    assert pd.read_csv(path)["labels"].str.startswith("model-labelled").all()


def test_holdout_splits_each_tools_cases_evenly():
    whole = tx.Suite.load(builtin="workplace")
    read, held = tx.holdout(whole)
    assert sorted(c.id for c in read.cases + held.cases) == sorted(c.id for c in whole.cases)
    assert {c.target for c in read.cases} == {c.target for c in held.cases}
    assert len(read.cases) == len(held.cases)


def test_holdout_keeps_one_query_on_one_side():
    forms = [
        "Did invoice {} get paid?",
        "did INVOICE {}0 get paid",
        "Did  invoice 1,{}00.5 get paid?",
    ]
    asked = [f"{form.format(i)} {topic}" for i, topic in enumerate("abcdefgh") for form in forms]
    cases = [case(f"c{i}", "a") | {"query": text} for i, text in enumerate(asked)]
    cases[0]["cluster"] = cases[3]["cluster"] = "joined"
    for seed in range(5):
        read, held = ({c.query[-1] for c in half.cases} for half in tx.holdout(suite(cases), seed))
        assert (read & held, read | held) == (set(), set("abcdefgh"))
        assert {"a", "b"} <= read or {"a", "b"} <= held


def test_power_gives_the_dollars_for_the_cases_needed(tmp_path):
    table = {"model": "openai/priced", "prices": {"input": 2, "output": 8}}
    asked = tx.Grid(FORTY, model="m", models={"m": table}, description=["original", "minimal"])
    needs, plan = tx.power(asked, "10%"), asked.plan(tmp_path).table
    assert (needs.cases, needs.factor, needs.power < 0.3) == (40, "description", True)
    assert needs.cost_high == pytest.approx(plan.cost_high.item() * needs.cases_needed / 40, 0.01)
    assert tx.power(asked, 0.1, one_sided=True).cases_needed < needs.cases_needed
    with pytest.raises(tx.InputError, match="or 10%"):
        tx.power(asked, 10)
    with pytest.raises(tx.InputError, match="nothing to compare"):
        tx.power(asked, 0.1, "model")
