import html
import re

import pandas as pd
import pytest

import toolexp as tx
from tests.servers import Fail, Say, Server
from tests.widgets.conftest import HOSTILE, reply, write_suite


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """The second model fails on one case, and talks on every other request for another."""
    seen = []

    def script(body):
        said = body["messages"][-1]["content"]
        if body["model"] == "other" and said.startswith("0"):
            return Fail(400)
        if body["model"] == "other" and said.startswith("1") and "description" in str(body):
            seen.append(said)
            return reply(body) if len(seen) % 2 else Say("Maybe later.")
        return reply(body)

    folder = tmp_path_factory.mktemp("explorer")
    with Server(script) as server:
        models = {"a": server.model(), HOSTILE: server.model(model="openai/other", concurrency=1)}
        levels = {"model": list(models), "description": ["original", "none"]}
        return tx.Grid(write_suite(folder), models=models, repeats=2, **levels).run(folder)


def test_the_code_draws_the_figure_that_is_shown(trials):
    explorer = tx.explore(trials)
    explorer.filters["kind"].switches["k0"].value = False
    explorer.filters["model"].switches["a"].value = False
    assert set(explorer.view["case"]) == {"c1", "c3", "c5", "c7", "c9"}
    for figure in explorer.controls["Figure"].options:
        explorer.controls["Figure"].value = figure
        assert not explorer.message.value
        with tx.plot.offscreen():
            ax = eval(explorer.code, {"tx": tx, "trials": trials})
        assert explorer.code.startswith(f"tx.plot.{figure}(")
        pd.testing.assert_frame_equal(tx.plot.table(ax), tx.plot.table(explorer.ax))


@pytest.mark.parametrize(
    ("figure", "size"),
    [
        ("curve", lambda cell: cell["planned"]),
        ("outcomes", lambda cell: cell["count"]),
        ("confusion", lambda cell: cell["count"]),
        ("forest", lambda cell: 4 * (cell["pairs"] + cell["dropped"])),
    ],
)
def test_every_cell_leads_to_its_own_trials(trials, figure, size):
    explorer = tx.explore(trials.set_axis([0] * len(trials)))
    explorer.controls["Figure"].value = figure
    cases = explorer.cases
    for number, cell in cases.rows.frame.iterrows():
        if number and not number % 10:
            cases.rows.forth.click()
        cases.rows.buttons[number % 10].click()
        assert len(cases.trials.frame) == size(cell) > 0
    cases.trials.buttons[0].click()
    assert f"<b>{cases.trials.frame['case'].iloc[0]} · model=" in cases.transcripts.value
    assert not explorer.message.value


def test_disagreements_and_flips_show_both_sides(trials):
    cases = tx.explore(trials).cases
    for tab in ("Disagreements", "Flips"):
        cases.tab.value = tab
        assert list(cases.rows.frame["case"]) == ["c1"]
        cases.rows.buttons[0].click()
        left, right = cases.transcripts.value.split("<b>c1")[1:]
        assert "send_email({})" in left and "Maybe later." in right
    cases.tab.value, cases.factor.value = "Disagreements", "description"
    assert len(cases.rows.frame) == 8 + 7


def test_text_stays_text(trials):
    explorer = tx.explore(trials)
    explorer.filters["model"].switches["a"].value = False
    cases = explorer.cases
    cases.rows.buttons[1].click()
    cases.trials.buttons[0].click()
    pages = [cases.rows.body, cases.trials.title, cases.trials.body, cases.transcripts]
    for page in (widget.value for widget in pages):
        assert not re.search("<script|<img|[^>]\\$", page)
        assert HOSTILE in html.unescape(re.sub("<.*?>", "", page))


def test_an_error_is_one_line_and_passes(trials, tmp_path):
    explorer = tx.explore(trials)
    for switch in explorer.filters["kind"].switches.values():
        switch.value = False
    assert "there are no trials" in explorer.message.value
    switch.value = True
    assert not explorer.message.value
    name, button = explorer.save.children
    name.value = str(tmp_path / "figure.doc")
    button.click()
    assert "unknown figure format" in explorer.message.value
    name.value = str(tmp_path / "figure.pdf")
    button.click()
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_a_table_made_elsewhere():
    rows = [(c, p, c % 3 > 0 or p is None) for c in range(6) for p in ("terse", "kind", None)]
    trials = pd.DataFrame(rows, columns=["case", "prompt", "won"])
    assert "They differ in" in tx.explore(trials).message.value
    explorer = tx.explore(trials, factors="prompt")
    assert explorer.code == "tx.plot.curve(trials, 'won', x='prompt', factors=['prompt'])"
    assert "image/png" in explorer._repr_mimebundle_()
    explorer.filters["prompt"].switches["kind"].value = False
    assert len(explorer.view) == 12
    assert eval(explorer.code[14:].partition(", 'won'")[0]).index.equals(explorer.view.index)
    explorer.cases.rows.buttons[0].click()
    explorer.cases.trials.buttons[0].click()
    assert "No transcript" in explorer.cases.transcripts.value
    with pytest.raises(tx.InputError, match="did you mean 'won'"):
        tx.explore(trials, "wonn")
