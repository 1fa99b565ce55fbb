import pytest

import toolexp as tx
from tests.servers import Fail, tool_names
from tests.widgets.conftest import HOSTILE, TOOLS


@pytest.fixture
def playground(suite, server):
    return tx.playground(
        suite, models={"mine": server.model()}, cases="kept.jsonl", tools=TOOLS[:3]
    )


def ask(playground):
    playground.ask.click()
    playground.wait()
    return playground.decisions.value.split(">Before<")


def test_each_decision_stands_beside_the_last(playground, server):
    playground.query.value = "send_email, please"
    assert "send_email, please" in playground._repr_mimebundle_()["text/html"]
    playground.wait()
    assert not server.requests
    now, _ = ask(playground)
    assert "Calls send_email" in now and tool_names(server.requests[0]) == list(TOOLS[:3])
    playground.tool.value, playground.description.value = "send_email", ""
    now, before = ask(playground)
    assert "Calls no tool" in now and "Calls send_email" in before
    assert playground.edits == {"send_email": ""}
    playground.mode.value = "required"
    playground.menu.switches["book_room"].value = False
    playground.menu.entry.value = "pay_bill"
    now, before = ask(playground)
    assert "<mark>required</mark>" in now and "Calls no tool" in before
    assert "&lt;script" in before and "<script" not in before
    assert tool_names(server.requests[-1]) == ["get_weather", "send_email", "pay_bill"]


def test_kept_queries_load_as_cases(playground, tmp_path):
    (tmp_path / "kept.jsonl").write_text('{"query": "Hi", "calls": []}')
    playground.query.value = "get_weather\nnow"
    ask(playground)
    playground.keep.click()
    playground.keep.click()
    assert "already holds" in playground.message.value
    playground.query.value = HOSTILE
    playground.keep.click()
    assert "choose the right answer" in playground.message.value
    playground.label.value = "book_room"
    ask(playground)
    playground.keep.click()
    cases = tx.Suite.load("tools.json", "kept.jsonl").cases
    expected = [("Hi", None), ("get_weather\nnow", "get_weather"), (HOSTILE, "book_room")]
    assert [(case.query, case.target) for case in cases] == expected


def test_a_failure_is_no_decision(playground, server):
    server.script = lambda body: Fail(400, "no such\nluck")
    assert ask(playground) == [""]
    assert "no such luck" in playground.message.value and not playground.ask.disabled
