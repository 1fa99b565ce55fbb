"""What the check catches and what it lets pass. `pytest -s` prints the simulated rates."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolexp as tx
from tests.kit import case, grid, suite, tool
from tests.servers import Fail, Say, Server, Usage, query
from tests.stats.planted import catalogue
from toolexp.audit import drops


def scored(tools, cases, folder, **settings):
    """A real grid's rows, with every trial right."""
    trials = tx.Grid(catalogue(tools, cases), **settings).run(folder, offline=True)
    return trials.assign(status="ok", correct=True, input_tokens=90, output_tokens=10, cost=0.01)


@pytest.fixture
def against(tmp_path):
    def check(before, now, *metric, **options):
        tx.save_baseline(before, tmp_path / "baseline.jsonl")
        return tx.check(now, *metric, baseline=tmp_path / "baseline.jsonl", **options)

    return check


@pytest.mark.parametrize("unit", ["case", "tool"])
@pytest.mark.parametrize(("tools", "dead"), [(5, 1), (8, 3), (22, 5)])
def test_dead_tools_are_named_with_their_cases(tmp_path, against, unit, tools, dead):
    before, names = scored(tools, 4, tmp_path, unit=unit), [f"t{i}" for i in range(dead)]
    found = against(before, before.assign(correct=~before.target.isin(names)))
    assert found.problems[-dead:] == [
        f"{n}: had 4 of 4 cases right, and now has none" for n in names
    ]
    assert list(found.newly_failing.case) == [f"{name}-{i}" for name in names for i in range(4)]
    assert "t0-3" in repr(found)
    assert "for these tools in these menus" in repr(found)


def test_a_sure_drop_in_one_tool_fails_though_the_rest_gain(tmp_path, against):
    rows = scored(4, 20, tmp_path)
    number = rows.case.str.split("-").str[1].astype(int)
    before = rows.assign(correct=(rows.target == "t0") | (number >= 5))
    found = against(before, rows.assign(correct=(rows.target != "t0") | (number >= 8)))
    assert found.change.difference.item() > 0
    assert found.problems == [
        "t0: correct fell from 100.0% to 60.0% (8 worse, 0 better, p = 0.0039)"
    ]


def test_a_small_drop_in_every_arm_adds_up(tmp_path, against):
    before = scored(8, 5, tmp_path, n_tools=[2, 4, 8])
    lost = before.case.str[-1].eq(before.n_tools.map({2: "0", 4: "1", 8: "2"}).astype(str))
    found = against(before, before.assign(correct=~(lost & (before.target < "t4"))))
    assert [problem[-14:] for problem in found.problems] == ["(all together)"]


def test_tools_with_too_few_cases_are_listed(tmp_path):
    cases = [*(case(f"a{i}", "a") for i in range(4)), *(case(f"b{i}", "b") for i in range(3))]
    of, baseline = suite(cases, [tool("a"), tool("b"), tool("c")]), tmp_path / "baseline.jsonl"
    with Server(lambda body: Say(calls=[(query(body)[0], {})])) as server:
        tx.save_baseline(grid(server, of).run(tmp_path), baseline)
        found = tx.check(grid(server, of), baseline=baseline, results=tmp_path)
    assert (found.passed, found.unprotected) == (True, ["b", "c"])
    assert "right in the baseline: b, c." in repr(found)


def fails(rng, cases, before, now):
    """Whether the check fails 20 tools that are right at these rates in the two runs."""
    tool = np.repeat(np.arange(20), cases)
    scores = {
        side: rng.random(len(tool)) < rates[tool]
        for side, rates in (("before", before), ("now", now))
    }
    rows = pd.DataFrame(scores, dtype=float).assign(
        needs_call=True, arm="", target=tool.astype(str)
    )
    rows = rows.assign(case=rows.index)
    tools = drops.by_tool(rows)
    return drops.overall(rows).sure.any() or (tools.sure | tools.dead).any()


@pytest.mark.parametrize("cases", [5, 12])
def test_one_dead_tool_of_20_is_found_and_false_alarms_are_rare(cases):
    rng, steady = np.random.default_rng(cases), np.full(20, 0.96)
    dead, flaky = np.r_[0, steady[1:]], np.r_[0.6, 0.6, steady[2:]]
    found, *alarms = (
        np.mean([fails(rng, cases, *rates) for _ in range(200)])
        for rates in ((steady, dead), (steady, steady), (flaky, flaky))
    )
    print(f" found {found:.3f}, false alarms {alarms[0]:.3f} and {alarms[1]:.3f}", end=" ")
    assert found >= 0.9
    assert max(alarms) <= 0.05


@pytest.mark.parametrize("cases", [12, 40])
def test_false_alarms_stay_rare_when_every_tool_is_a_coin_flip(cases):
    rng, coins = np.random.default_rng(cases), np.full(20, 0.5)
    assert np.mean([fails(rng, cases, coins, coins) for _ in range(200)]) <= 0.05


def test_more_damage_never_excuses_a_drop(tmp_path, against):
    rows = scored(8, 4, tmp_path).eval("needs_call = index < 24")
    rows = rows.assign(target=rows.target.where(rows.needs_call), cluster=rows.index % 3)
    six = (rows.index % 4 == 0) & rows.needs_call
    for broken in (six, six | (rows.index >= 26), rows.index % 4 > 0):
        assert not against(rows, rows.assign(correct=~broken))
    three_of_each = rows.index.isin([0, 4, 8, 24, 25, 26])
    (problem,) = against(rows, rows.assign(correct=~three_of_each)).problems
    assert problem.endswith("on all cases")


def test_a_score_that_goes_null_has_got_worse(tmp_path, against):
    rows = scored(3, 4, tmp_path).assign(called=True)
    empty = rows.assign(called=rows.called.astype("boolean").mask(rows.target == "t0"))
    assert against(rows, empty, "called").problems == [
        "t0: had 4 of 4 cases right, and now has none"
    ]


def test_a_case_that_calls_a_tool_twice_counts_once(tmp_path, against):
    rows = scored(3, 2, tmp_path).assign(target=lambda t: t.target + "+" + t.target)
    found = against(rows, rows.assign(correct=rows.target != "t0+t0"))
    assert (found.passed, found.unprotected) == (True, ["t0", "t1", "t2"])


def test_all_tools_pair_with_all_tools_when_one_is_added(tmp_path, against):
    before, now = (scored(tools, 4, tmp_path, n_tools=[2, "all"]) for tools in (4, 5))
    assert against(before, now)
    assert "no longer in the grid: 4." in repr(against(now, before))
    stolen = now.assign(correct=(now.target != "t0") | (now.n_tools == 2))
    assert against(before, stolen).problems == [
        "t0: had 4 of 4 cases right, and now has none (5 tools)"
    ]


def test_more_repeats_than_the_baseline_had_raise_no_alarm(tmp_path, against):
    before = scored(4, 10, tmp_path)
    now = pd.concat([before.assign(repeat=n, correct=before.index % 9 != n - 1) for n in range(10)])
    assert against(before, now)


def test_the_detectable_drop_is_found_four_times_in_five(tmp_path, against):
    rng, before = np.random.default_rng(0), scored(1, 60, tmp_path)
    drop = against(before, before).change.detectable.item()
    # With nothing getting better, six cases that get worse are a sure drop.
    assert not against(before, before.assign(correct=before.index >= 6))
    assert against(before, before.assign(correct=before.index >= 5))
    assert (rng.binomial(60, drop, 5000) >= 6).mean() == pytest.approx(0.8, abs=0.02)


def test_a_plain_bool_metric_is_saved(tmp_path, against):
    rows = scored(2, 10, tmp_path)
    assert against(rows.assign(polite=True), rows.assign(polite=True), "polite")
    assert not against(rows.assign(polite=True), rows.assign(polite=False), "polite")
    with pytest.raises(tx.InputError, match="no scores for 'polite'"):
        against(rows, rows.assign(polite=True), "polite")


def test_cost_and_tokens_can_be_bounded(tmp_path, against):
    before = scored(2, 5, tmp_path)
    now = before.assign(cost=0.012, input_tokens=95)
    assert against(before, now, max_cost_rise=0.2, max_token_rise="5%")
    (problem,) = against(before, now, max_cost_rise="10%", max_token_rise="10%").problems
    assert problem.endswith("to $0.012000: +20.0%, above the limit of +10.0%")
    assert not against(before, now, max_token_rise=0.04)
    assert not against(before, now.assign(cost=np.nan), max_cost_rise=0.5)
    with pytest.raises(tx.InputError, match="or 10%"):
        against(before, now, max_cost_rise=10)
    with pytest.raises(tx.InputError, match="has no cost"):
        against(before.drop(columns="cost"), now, max_cost_rise=0.1)


def test_text_stays_text_in_the_markdown(tmp_path, against):
    before = scored(2, 4, tmp_path).assign(query="<img src=x> | [a](b)\n# @team")
    page = against(before, before.assign(correct=before.target == "t1")).markdown()
    assert page.startswith("## Tool choice: failed\n\n- t0: had 4 of 4 cases right")
    assert "| &lt;img src=x&gt; \\| \\[a\\](b) # @\u200bteam |" in page


class Swappable(Server):
    """A server whose model can be replaced, under its own name or another."""

    def __init__(self):
        super().__init__(lambda body: Say(calls=[("a", {})], served="v1"))

    def break_model(self, served):
        self.script = lambda body: Say("No.", served=served, usage=Usage(1, 10))
        self.requests.clear()


@pytest.fixture
def recorded(tmp_path):
    """A server, and a check of the grid that it has answered."""
    with Swappable() as server:
        prices = {"max_tokens": 10, "prices": {"input": 0, "output": 1000}}  # a cent a reply
        of = suite([case(f"c{i}", "a") for i in range(8)])
        asked, baseline = grid(server, of, table=prices, name="g"), tmp_path / "baseline.jsonl"
        tx.save_baseline(asked.run(tmp_path), baseline)

        def check(max_cost=5, **options):
            capped = asked.replace(name="g", max_cost=max_cost)
            return tx.check(capped, baseline=baseline, results=tmp_path, **options)

        yield server, check


def test_stored_replies_do_not_pass_for_another_version(recorded, tmp_path):
    server, check = recorded
    record = {path: path.read_bytes() for path in Path(tmp_path, "g").iterdir()}
    server.break_model("v2")
    found = check()
    assert (found.passed, len(server.requests)) == (False, 1 + 8)
    assert "now served by v2, so the replies of v1 are not used" in repr(found)
    assert "stored replies" not in repr(found)
    again = check()
    assert (again.passed, len(server.requests)) == (False, 1 + 8 + 1)
    assert "8 trials are from stored replies" in repr(again)
    assert record == {path: path.read_bytes() for path in Path(tmp_path, "g").iterdir()}


def test_the_probe_is_held_against_the_recording_where_the_cache_differs(tmp_path):
    with Swappable() as server:
        asked = grid(server, suite([case(f"c{i}", "a") for i in range(8)]), name="g")
        asked.run(tmp_path / "theirs")
        server.break_model("v2")
        asked.replace().run(tmp_path / "mine")
        shutil.copytree(tmp_path / "theirs/g", tmp_path / "mine/g")
        found = tx.check(asked, results=tmp_path / "mine")
    assert not found
    assert "the replies of v1 are not used" in repr(found)


def test_a_swap_under_the_same_name_needs_fresh(recorded):
    server, check = recorded
    server.break_model("v1")
    offline = check(offline=True)
    assert (offline.passed, server.requests) == (True, [])
    assert "8 trials are from stored replies, the oldest of " in repr(offline)
    probed = check()
    assert (probed.passed, len(server.requests)) == (True, 1)
    assert "needs --fresh" in repr(probed)
    fresh = check(fresh=True)
    assert (fresh.passed, len(server.requests)) == (False, 1 + 8)
    assert 'set version = "' in repr(fresh)


def test_a_probe_that_fails_is_no_pass_and_one_that_is_paid_counts_against_the_cap(recorded):
    server, check = recorded
    server.script = lambda body: Fail(401, "no")
    assert "did not answer a probe" in check().problems[0]
    server.break_model("v2")
    assert not check(max_cost=0.055)
    assert len(server.requests) == 5
