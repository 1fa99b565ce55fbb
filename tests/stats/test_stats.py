import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolexp import stats
from toolexp.errors import InputError
from toolexp.stats import compare, summarize


def cross(cases=30, **levels):
    rows = itertools.product([f"c{i}" for i in range(cases)], *levels.values())
    table = pd.DataFrame(rows, columns=["case", *levels])
    factors = ",".join(name for name in levels if name != "repeat")
    return table.assign(i=table.case.str[1:].astype(int), factors=factors)


def test_errors_are_counted_and_never_scored():
    trials = cross(10).assign(status=["ok"] * 8 + ["error"] * 2, correct=[True] * 6 + [False] * 4)
    row = summarize(trials).iloc[0]
    assert (row.estimate, row.n, row.scored, row.planned, row.error) == (0.75, 8, 8, 10, 2)
    assert (row.worst, row.best) == pytest.approx((0.6, 0.8))
    lost = summarize(trials.assign(status="error")).iloc[0]
    assert lost[["estimate", "low", "high"]].isna().all()
    assert (lost.scored, lost.error) == (0, 10)


def test_violations_and_mixed_versions_stand_beside_the_estimate():
    trials = cross(4, model="ab").assign(correct=True, served=list("xyxyxyxz"))
    trials["obeyed"] = pd.array([False, True, False, None, False, True, True, True], "boolean")
    found = summarize(trials)
    assert found.estimate.tolist() == [1, 1]
    assert found.violations.tolist() == [3, 0]
    assert found.mixed_served.tolist() == [False, True]
    assert "mixed_served" not in summarize(trials.head(6), by=[])


def test_call_and_no_call_cases_are_never_pooled():
    trials = cross(tool_choice=["auto", "required", "named"]).eval("needs_call = i >= 10")
    trials = trials.query("needs_call or tool_choice != 'named'")
    trials = trials.eval("correct = needs_call or tool_choice == 'auto'")
    found = summarize(trials, by="tool_choice")
    assert found.needs_call.tolist() == [True, True, True, False, False]
    assert found.estimate.tolist() == pytest.approx([1, 1, 1, 1, 0])
    found = compare(trials, "correct", "tool_choice")
    assert found.tool_choice.tolist() == ["required", "named", "required"]
    assert found.difference.tolist() == pytest.approx([0, 0, -1])
    assert not found.dropped.any()


def test_levels_keep_their_order_and_unset_is_a_level(tmp_path):
    trials = cross(2, description=["a", "z"], n_tools=[16, 2], system=["s", None])
    trials["description"] = pd.Categorical(trials.description, ["unused", "z", "a"])
    trials.assign(correct=pd.array([True] * 16, "boolean")).to_parquet(tmp_path / "t.parquet")
    trials = pd.read_parquet(tmp_path / "t.parquet")
    found = summarize(trials)
    assert found.description.tolist() == ["z"] * 4 + ["a"] * 4
    assert found.n_tools.tolist() == [2, 2, 16, 16] * 2
    assert found.system.isna().tolist() == [True, False] * 4
    assert compare(trials, "correct", "system").system.tolist() == ["s"]
    assert compare(trials, "correct", "n_tools", 16).n_tools.tolist() == [2]


def test_the_unit_is_declared():
    trials = cross(40, repeat=range(3)).eval("correct = i % 3 > 0").eval("target = i // 4")
    assert summarize(trials).n.item() == 40
    assert summarize(trials.assign(cluster=trials.i // 8)).n.item() == 5
    assert summarize(trials.assign(fact=trials.i // 10), cluster="fact").n.item() == 4
    by_tool = trials.assign(unit="tool")
    assert summarize(by_tool)[["n", "holds_for"]].to_numpy().tolist() == [[10, "tools like these"]]
    assert set(summarize(by_tool, by="target").n) == {4}
    alone = summarize(trials.query("i == 1")).iloc[0]
    assert (alone.low, alone.high) == pytest.approx((0, 1))
    with pytest.raises(InputError, match="mixes unit"):
        summarize(pd.concat([by_tool.assign(model="a"), trials.assign(model="b", unit="case")]))


@pytest.mark.parametrize("unit", ["case", "tool"])
def test_there_is_no_cliff_at_20_tools(unit):
    def low(tools):
        trials = cross(40 * tools).eval("target = i // 40").assign(correct=True, unit=unit)
        return summarize(trials).low.item()

    assert 0 < low(20) - low(19) < 0.02


def test_a_cluster_that_spans_tools_stays_whole():
    trials = cross(120).eval("target = i // 2").assign(unit="tool")
    trials["correct"] = trials.i // 20 % 2 == 0
    apart, whole = (summarize(t).iloc[0] for t in (trials, trials.eval("cluster = i // 20")))
    assert apart.high - apart.low < 0.3 < 0.6 < whole.high - whole.low


def test_copies_of_a_trial_add_no_certainty():
    once = cross(model="ab").eval("correct = i % 3 > 0 or model == 'b'")
    copies = pd.concat([once.assign(repeat=r) for r in range(9)])
    for find in (summarize, lambda t: compare(t, "correct", "model")):
        pd.testing.assert_frame_equal(find(once)[["low", "high"]], find(copies)[["low", "high"]])


@pytest.mark.parametrize(
    ("wording", "size"),
    [
        ("description", "n_tools"),
        ("prompt", "menu"),
        ("prompt", "position"),
        ("prompt", "reasoning"),
    ],
)
def test_an_arm_that_overflows_does_not_look_better(wording, size):
    trials = cross(**{wording: ["short", "long"], size: [4, 64]})
    trials["correct"] = (trials[size] == 4).astype(float)
    trials.loc[(trials[wording] == "long") & (trials[size] == 64), "correct"] = np.nan
    row = compare(trials, "correct", wording).iloc[0]
    assert (row.difference, row.pairs, row.dropped, row.p) == (0, 30, 30, 1)
    assert row.low < 0 < row.high
    row = compare(trials.dropna(), "correct", wording).iloc[0]
    assert (row.difference, row.pairs, row.unmatched) == (0, 30, 30)


def test_a_table_made_elsewhere_declares_its_factors():
    rng = np.random.default_rng(0)
    trials = cross(60, model="ab", prompt=["good", "bad"]).drop(columns="factors")
    trials = trials.assign(won=trials.prompt == "good", coin=rng.random(len(trials)) < 0.5)
    # Equal models, of which one was mostly given the bad prompt.
    trials = trials[(trials.i < 12) | ((trials.model == "a") == trials.won)]
    trials = trials.assign(raw=[[1]] * len(trials), output=trials.index.astype(str))
    assert stats.factors(trials) == ["model"]
    with pytest.raises(InputError, match="They differ in 'prompt'"):
        compare(trials, "won", "model")
    row = compare(trials, "won", "model", factors=["prompt", "model"]).iloc[0]
    assert (row.difference, row.pairs) == (0, 24)
    assert list(summarize(trials, "won", factors="prompt").columns[:2]) == ["model", "prompt"]
    with pytest.raises(InputError, match="did you mean 'prompt'"):
        summarize(trials, "won", factors="promt")


def test_one_id_for_two_queries_is_refused():
    trials = cross(model="ab").assign(correct=True, query=lambda t: t.case + t.model)
    with pytest.raises(InputError, match="several queries"):
        compare(trials, "correct", "model")
    with pytest.raises(InputError, match="several queries"):
        summarize(trials, by=[])


def test_translations_pair_by_their_cluster():
    trials = cross(language=["en", "fr"]).drop(columns="factors")
    trials = trials.assign(cluster=trials.case, case=trials.case + trials.language)
    trials = trials.eval("correct = i >= 12 or language == 'en'").assign(query=trials.case)
    row = compare(trials, "correct", "language").iloc[0]
    assert (row.difference, row.pairs, row.verdict) == (pytest.approx(-0.4), 30, "lower")
    assert row.note == "paired by cluster"
    assert compare(trials, "correct", "language", pair="case").pairs.item() == 0


def test_a_swapped_model_cannot_pass_for_a_better_description():
    trials = cross(model="m", description=["old", "new"]).eval("correct = description == 'new'")
    swapped = trials.assign(served=trials.description.map({"old": "v1", "new": "v2"}))
    with pytest.raises(InputError, match=r'\(v1, v2\).*set version = "2"'):
        compare(swapped, "correct", "description")
    mixed = swapped.assign(served=swapped.served.mask(swapped.i < 3, "v2"))
    assert compare(mixed, "correct", "description").note.item() == "mixes versions of a model"
    unnamed = swapped.assign(served=swapped.served.replace("v1", None), host=swapped.served)
    assert compare(unnamed, "correct", "description").note.item() == ""
    labelled = swapped.assign(model=swapped.served, description="old")
    assert compare(labelled, "correct", "model").note.item() == ""


def test_unscored_trials_bound_every_verdict():
    trials = cross(200, n_tools=[2, 64]).assign(correct=True, status="ok")
    assert stats.capacity(trials, "correct").within.item() == 64
    trials.loc[(trials.n_tools == 64) & (trials.i < 100), "status"] = "truncated"
    row = stats.capacity(trials, "correct").iloc[0]
    assert (row.within, row.beyond is pd.NA) == (2, True)
    trials["correct"] = (trials.n_tools == 64) | (trials.i % 4 > 0)
    for row in (f(trials, "correct", "n_tools").iloc[0] for f in (compare, stats.trend)):
        assert (row.p < 0.05, row.verdict, row.worst < 0 < row.best) == (True, "unsettled", True)
    assert (
        compare(trials.replace("truncated", "unsupported"), "correct", "n_tools").verdict.item()
        == "higher"
    )


def test_a_slope_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    trials = cross(model="ab", n_tools=[2, 4, 32])
    trials["score"] = rng.standard_normal(len(trials)) + (trials.model == "b") * trials.n_tools
    means = trials.pivot_table("score", "n_tools", "model")
    for log, x in ((True, np.log2(means.index)), (False, means.index)):
        fitted = np.polyfit(x, means, 1)[0]
        found = stats.trend(trials, "score", "n_tools", by="model", log=log)
        assert found.slope.tolist() == pytest.approx(fitted)
        apart = stats.trend(trials, "score", "n_tools", versus="model", log=log).iloc[0]
        assert (apart.model, apart.baseline, apart.slope) == (
            "b",
            "a",
            pytest.approx(fitted[1] - fitted[0]),
        )


def test_slopes_are_compared_over_the_sizes_that_both_models_have():
    trials = cross(model="ab", n_tools=[2, 4, 8]).eval("correct = n_tools < 8")
    trials["status"] = np.where((trials.model == "b") & (trials.n_tools == 8), "overflow", "ok")
    assert stats.trend(trials, "correct", "n_tools", by="model")["to"].tolist() == [8, 4]
    row = stats.trend(trials, "correct", "n_tools", versus="model").iloc[0]
    assert (row.slope, row["to"], row.verdict) == (0, 4, "unsettled")
    with pytest.raises(InputError, match="no numbers"):
        stats.trend(trials, "correct", "model")
    with pytest.raises(InputError, match="no slope"):
        stats.trend(trials.query("n_tools == 2"), "correct", "n_tools")


def test_a_direction_halves_p_and_leaves_one_end():
    trials = cross(model="ab").eval("correct = i >= 6 or model == 'b'")
    both, higher, lower = (
        compare(trials, "correct", "model", direction=way).iloc[0]
        for way in (None, "higher", "lower")
    )
    assert (higher.p, lower.p) == pytest.approx((both.p / 2, 1 - both.p / 2))
    assert (higher.low > both.low, higher.high, lower.low) == (True, 1, -1)
    assert (higher.verdict, lower.verdict) == ("higher", "unsettled")


def test_the_worked_example_of_the_manual():
    trials = cross(48, model="ab")
    trials["correct"] = np.where(trials.model == "a", trials.i < 10, trials.i.between(4, 35))
    row = compare(trials, "correct", "model").iloc[0]
    # R's statpsych gives 0.255 to 0.625 for 26 better and 4 worse, with z in place of t.
    assert (row.difference, row.low, row.high) == pytest.approx((0.458, 0.248, 0.632), abs=1e-3)


def test_one_at_a_time_arms_pair_with_their_baseline():
    base = cross().assign(description="minimal", correct=lambda t: t.i < 15, arm="base")
    worded = base.assign(description="detailed", correct=base.i < 21, arm="worded")
    told = base.assign(system="s", correct=False, arm="told", factors="system")
    trials = pd.concat([base, worded, told])
    row = compare(trials, "correct", "description").iloc[0]
    assert (row.difference, row.dropped, row.unmatched) == pytest.approx((0.2, 0, 30))
    assert summarize(trials, by="description").unbalanced.all()
    assert "unbalanced" not in summarize(trials)
    found = compare(trials, "correct", "arm")
    assert found.difference.tolist() == pytest.approx([0.2, -0.5])
    assert found.note[1] == "the arms also differ in system"


@pytest.mark.parametrize("baseline", [0.5, "0.5", 1, 1.0])
def test_a_number_finds_its_level_in_a_text_column(baseline):
    trials = cross(temperature=["default", "0.5", "1"]).assign(correct=True)
    found = compare(trials, "correct", "temperature", baseline)
    assert found.baseline.tolist() == [f"{float(baseline):g}"] * 2


@pytest.mark.parametrize(
    ("factor", "levels"), [("system", ["none", "x"]), ("strict", [False, True])]
)
def test_a_factor_left_out_pairs_with_its_default(factor, levels):
    named = cross(model="p", **{factor: levels}).assign(correct=True)
    trials = pd.concat([cross(model="q").eval("correct = i < 15"), named])
    row = compare(trials, "correct", "model").iloc[0]
    assert (row.difference, row.pairs, row.unmatched) == pytest.approx((0.5, 30, 30))
    assert compare(trials, "correct", factor).pairs.tolist() == [30]
    assert summarize(trials, by=factor)[factor].tolist() == levels


def test_identical_requests_are_named():
    trials = cross(description="abc", repeat=[0, 1]).assign(correct=True)
    trials["request"] = trials.case + trials.description.replace("b", "a")
    found = compare(trials, "correct", "description")
    assert found.note.tolist() == ["identical requests in 30 of 30 pairs", ""]


def test_holm():
    trials = cross(40, model="abc")
    trials["correct"] = trials.i >= trials.model.map({"a": 0, "b": 6, "c": 9})
    raw = [compare(trials[trials.model != other], "correct", "model").p.item() for other in "cb"]
    assert compare(trials, "correct", "model").p.tolist() == pytest.approx([raw[0], 2 * raw[1]])


@given(st.lists(st.sampled_from([0, 1, 1, None]), min_size=96, max_size=96), st.booleans())
def test_intervals_hold_their_estimate_and_agree_with_p(scores, number):
    trials = cross(12, model="abcd", repeat=[0, 1]).eval("shuffle = i % 3")
    trials["score"] = pd.array(scores, "Float64") * (2.5 if number else 1)
    trials = trials.assign(score=trials.score.where(trials.model != "d", 0))
    found = summarize(trials, "score").dropna(subset="low")
    assert ((found.low <= found.estimate) & (found.estimate <= found.high)).all()
    found = compare(trials, "score", "model").dropna(subset="p")
    assert ((found.low <= found.difference + 1e-9) & (found.difference <= found.high + 1e-9)).all()
    assert (found.low < found.high).all()
    assert ((found.p < 0.05) == ((found.low > 0) | (found.high < 0))).all()


def test_a_rise_that_every_case_shares_is_sure_and_rounding_is_no_slope():
    trials = cross(24, n_tools=[2, 3, 7]).assign(cost=0.00657)
    flat = stats.trend(trials.eval("cost = cost + i / 7"), "cost", "n_tools").iloc[0]
    assert (flat.slope, flat.verdict) == (0, "unsettled")
    found = compare(trials.eval("cost = cost + (n_tools > 2) * 0.000249"), "cost", "n_tools")
    assert set(found.verdict) == {"higher"}


def test_a_size_is_a_share_or_a_percentage():
    trials = cross(200, n_tools=[2, 4]).eval("correct = i >= 20 or n_tools == 2")
    assert [stats.capacity(trials, "correct", m).within.item() for m in ("5%", "20%")] == [2, 4]
    with pytest.raises(InputError, match="or 10%"):
        stats.cases_needed(trials, "correct", "n_tools", difference=5)


def test_numbers_get_students_interval():
    row = summarize(cross(4).assign(cost=[1.5, 2.5, 3.5, 4.5]), "cost").iloc[0]
    assert (row.estimate, row.low, row.high) == pytest.approx((3, 0.9457, 5.0543), abs=1e-4)
    assert summarize(cross().assign(steps=1), "steps").high.item() > 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: summarize(t, "corect"), "did you mean 'correct'"),
        (lambda t: summarize(t, by="modle"), "did you mean 'model'"),
        (lambda t: summarize(t, "model"), "true/false or a number"),
        (lambda t: summarize(t.head(0)), "no trials"),
        (lambda t: summarize(t.assign(status="success")), "status 'ok'"),
        (lambda t: compare(t, "correct", "model", "larg"), "did you mean 'large'"),
        (lambda t: compare(t.head(1), "correct", "model"), "only one level"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call(cross(model=["small", "large"]).assign(correct=True))


def test_capacity_is_a_range():
    trials = cross(200, model="ab", n_tools=[2, 4, 8, 16])
    lost = trials.n_tools.map({2: 0, 4: 1, 8: 10, 16: 60}) * (trials.model == "a")
    found = stats.capacity(trials.assign(correct=trials.i >= lost), "correct")
    assert found.within.tolist() == [4, 16]
    assert found.beyond.tolist() == [16, pd.NA]


def test_a_malformed_call_is_not_counted_as_no_call():
    trials = cross(4).assign(
        target=["x", "x", "x", None],
        tools_called=["", "", "y", ""],
        outcome=["no_call", "malformed", "malformed", "malformed"],
    )
    for rows in (trials, trials.set_axis([0] * 4)):  # as after pd.concat
        found = stats.confusions(rows).set_index(["target", "tools_called"])
        assert found["count"].to_dict() == {
            ("x", "(no call)"): 1,
            ("x", "(malformed)"): 1,
            ("x", "y"): 1,
            ("(no call)", "(malformed)"): 1,
        }
        assert not found["selected"].any()


def test_a_case_that_needs_any_call_is_not_counted_as_needing_none():
    trials = cross(2).assign(needs_call=[True, False], target=None, tools_called="x")
    assert set(stats.confusions(trials)["target"]) == {"(any call)", "(no call)"}


def test_confusions_disagreements_flips_and_breakdown():
    trials = cross(2, model="ab", repeat=[0, 1]).assign(
        target=["x"] * 4 + [None] * 4,
        tools_called=["x", "x", "y", "x", "", "", None, "x"],
        status=["ok"] * 7 + ["error"],
        correct=[True, True, False, True, True, True, True, False],
    )
    found = stats.confusions(trials).set_index(["target", "tools_called"]).rate.to_dict()
    assert found == {("x", "x"): 0.75, ("x", "y"): 0.25, ("(no call)", "(no call)"): 1}
    found = stats.disagreements(trials, "correct", "model", "a", "b")
    assert found[["case", "a", "b"]].to_numpy().tolist() == [["c0", 1, 0.5]]
    assert stats.flips(trials)[["case", "model"]].to_numpy().tolist() == [["c0", "b"]]
    found = stats.breakdown(trials.assign(outcome="correct"))
    assert found.outcome.tolist() == ["correct", "correct", "error"]
    assert found.share.tolist() == [1, 0.75, 0.25]
