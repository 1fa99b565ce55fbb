import pytest

import toolexp as tx
from tests.kit import case, grid, suite
from tests.servers import Say, Server

HEAD = '[suite]\nbuiltin = "quickstart"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"repeat = 2\n{HEAD}", "did you mean 'repeats'"),
        (f"repeats = 0\n{HEAD}", "repeats: 0 is not a whole number"),
        (f"repeats = 2\n{HEAD}", "repeats would be copies"),
        (f"n_tools = 2\n{HEAD}", r"put it under \[factors\]"),
        ("[factors]\nn_tools = [2]", r"no \[suite\]"),
        ('[suite]\nbuiltn = "quickstart"', "did you mean 'builtin'"),
        (HEAD + "[factors]\nrepeats = 2", "top of the file"),
        (HEAD + "shuffles = 2", r"shuffles is under \[suite\]; put it at the top"),
        (HEAD + "[descriptions.v2]\nmax_cost = 1", r"under \[descriptions.v2\]; put it at the top"),
        (HEAD + '[factors]\ntoolchoice = ["auto"]', "did you mean 'tool_choice'"),
        (HEAD + '[factors]\ntool_choice = ["requried"]', "tool_choice.*did you mean 'required'"),
        (HEAD + '[factors]\ntool_choice = ["any", "required"]', "same level"),
        (HEAD + '[factors]\ntool_choice = ["named:get_wether"]', "did you mean 'get_weather'"),
        (HEAD + '[factors]\ntool_choice = ["allowed"]', "is no mode"),
        (HEAD + '[factors]\ntool_choice = ["required,auto"]', "max_steps of at least 2"),
        (HEAD + '[factors]\ndescription = ["detialed"]', "did you mean 'detailed'"),
        (HEAD + "[factors]\nn_tools = [9]", "n_tools.*the most is 8"),
        (HEAD + '[factors]\nn_tools = [8, "all"]', "same level"),
        (HEAD + "[factors]\nn_tools = []", "no levels"),
        (HEAD + "[factors]\nn_tools = [2.5]", "whole number"),
        (HEAD + '[factors]\nsystem = ["serch"]\n[systems]\nsearch = "x"', "did you mean 'search'"),
        (HEAD + '[factors]\nmodel = ["mien"]\n[models.mine]\nmodel = "a/b"', "did you mean 'mine'"),
        (HEAD + '[factors]\nmodel = ["a/b", "a/b"]', "same level"),
        (HEAD + '[factors]\nhistory = ["serial:99"]', "needs 99 earlier tasks"),
        (HEAD + '[factors]\noutput = ["tool"]\nn_tools = [2]', "drop n_tools"),
        (HEAD + '[descriptions.v2]\nget_tiem = "x"', "did you mean 'get_time'"),
        (HEAD + '[retrievers]\nmine = "os.system"', "unknown key 'retrievers'"),
        (f"repeats = 10000\n{HEAD}[factors]\ntop_k = {list(range(30))}", "the limits are"),
    ],
)
def test_a_bad_grid_file_is_refused_with_the_place_and_the_fix(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(tx.InputError, match=f"bad.toml.*{message}"):
        tx.Grid.load(tmp_path / "bad.toml")


def test_naming_the_defaults_makes_the_same_request(tmp_path):
    defaults = {"tool_choice": "auto", "description": "original", "n_tools": 2, "system": "none"}
    with Server() as server:
        grid(server).run(tmp_path)
        grid(server, **defaults, parallel_tool_calls=True, strict=False).run(tmp_path)
        for zero in (0, 0.0):
            grid(server, temperature=zero).run(tmp_path)
    assert len(server.requests) == 2


def test_each_factor_reaches_the_request(tmp_path):
    levels = {"tool_choice": "allowed:a|b", "description": "minimal", "system": "s", "top_p": 0.5}
    with Server() as server:
        switches = {"parallel_tool_calls": False, "strict": True}
        trials = grid(server, **levels, **switches, systems={"s": "Be brief."}).run(tmp_path)
    (body,) = server.requests
    assert body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert body["tool_choice"]["type"] == "allowed_tools"
    assert (body["parallel_tool_calls"], body["top_p"]) == (False, 0.5)
    assert body["tools"][0]["function"]["description"] == "Does a thing."
    assert body["tools"][0]["function"]["strict"] is True
    assert trials.iloc[0][[*levels, *switches]].to_dict() == levels | switches


def test_named_skips_no_call_cases_and_also_adds_arms(tmp_path):
    of = suite([case("c", "a"), case("hi"), case("both", "a", "b")])
    with Server(lambda body: Say(calls=[("a", {})])) as server:
        also = [{"n_tools": 1, "tool_choice": "auto"}, {"tool_choice": "auto"}]
        trials = grid(server, of, tool_choice=["auto", "named"], also=also).run(tmp_path)
    assert list(trials["case"]) == ["c", "hi", "both", "c", "both", "c", "hi", "both"]
    assert list(trials["n_tools"]) == [2] * 5 + [1] * 3
    assert list(trials["status"]) == ["ok"] * 7 + ["unsupported"]


def test_a_saved_grid_loads_as_the_same_trials(tmp_path):
    of = tx.Suite.load(builtin="quickstart", sample=3)
    with Server() as server:
        made = grid(
            server, of, n_tools=[2, "all"], temperature=["default", 1], max_cost=float("inf")
        )
        made.save(tmp_path / "grids/saved.toml")
        trials = made.run(tmp_path)
    loaded = tx.Grid.load(tmp_path / "grids/saved.toml").run(tmp_path, offline=True)
    assert loaded.drop(columns="grid").equals(trials)
    assert tx.replay(tmp_path / "saved").equals(loaded)
    assert tx.transcript(loaded, 11).verdict == loaded["outcome"][11]
