import json

import pytest

from tests.kit import grid
from tests.servers import MODELS, Say, Server
from toolexp.errors import InputError
from toolexp.suite.types import Expected

ASK = {"role": "user", "content": "Rain in Oslo?"}
FUNCTION = {"name": "get_weather", "arguments": '{"city": "Oslo"}'}
CALL = {"role": "assistant", "tool_calls": [{"id": "t1", "type": "function", "function": FUNCTION}]}
AS_OBJECT = {"function": FUNCTION | {"arguments": {"city": "Oslo"}}}
OBJECT_CALL = CALL | {"tool_calls": [CALL["tool_calls"][0] | AS_OBJECT]}
RESULT = {"role": "tool", "tool_call_id": "t1", "content": "rain"}
ANSWER = {"role": "assistant", "content": "Yes."}

USE = {"type": "tool_use", "id": "t1", "name": "get_weather", "input": {"city": "Oslo"}}
RETURNED = {"type": "tool_result", "tool_use_id": "t1", "content": "rain"}
OSLO = (Expected(("get_weather",), {"city": "Oslo"}),)


def blocks(role, *content):
    parts = [{"type": "text", "text": c} if isinstance(c, str) else c for c in content]
    return {"role": role, "content": parts}


@pytest.mark.parametrize(
    ("record", "sent", "calls"),
    [
        ({"messages": [ASK, CALL]}, [ASK], OSLO),
        ({"messages": [ASK, OBJECT_CALL]}, [ASK], OSLO),
        ({"messages": [ASK, ANSWER, CALL | {"weight": 1}]}, [ASK], OSLO),
        ({"messages": [ASK, blocks("assistant", "Checking.", USE)]}, [ASK], OSLO),
        ({"messages": [ASK, CALL], "should_call_tool": True}, [ASK], OSLO),
        ({"messages": [ASK, CALL], "tool": "get_weather"}, [ASK], (Expected(("get_weather",)),)),
        ({"messages": [ASK, ANSWER, ASK, ANSWER]}, [ASK, ANSWER, ASK], ()),
        ({"messages": [ASK, CALL, RESULT, CALL]}, [ASK, CALL, RESULT], OSLO),
        ({"messages": [ASK, CALL, RESULT, ANSWER], "calls": []}, [ASK, CALL, RESULT], ()),
    ],
)
def test_a_closing_assistant_turn_is_the_label_and_is_not_sent(load, record, sent, calls):
    [case] = load([record]).cases
    assert (list(case.messages), case.calls) == (sent, calls)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": [ASK, CALL], "calls": []}, "the label differs"),
        ({"messages": [ASK, CALL], "tool": "book_seats"}, "the label differs"),
        ({"messages": [ASK, ANSWER], "tool": "book_seats"}, "the label differs"),
        ({"messages": [ASK, CALL], "should_call_tool": False}, "contradicts"),
        ({"messages": [ASK, CALL, RESULT, ANSWER]}, "the turn to test is unclear"),
        ({"messages": [ASK, ANSWER | {"function_call": FUNCTION}]}, "old `function_call`"),
        ({"messages": [ASK, ANSWER], "functions": [{"name": "a"}]}, "rename it to `tools`"),
        ({"messages": [ASK, {"role": "assistant", "tool_calls": [FUNCTION]}]}, "incomplete"),
        ({"messages": [blocks("user", {"type": "sketch"}), ANSWER]}, "'sketch' is not read"),
        ({"messages": [ASK, blocks("assistant", USE | {"input": {"city": 1}})]}, "the schema"),
    ],
)
def test_a_conversation_that_cannot_be_read_rightly_is_refused(load, record, message):
    with pytest.raises(InputError, match=message):
        load([record])


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name":"get_weather","arguments":{"city":"Oslo"}}</tool_call>',
        '[get_weather(city="Oslo")]',
        'Action: get_weather\nAction Input: {"city": "Oslo"}',
    ],
)
def test_a_closing_call_written_as_text_needs_a_label(load, text):
    record = {"messages": [ASK, ANSWER | {"content": text}]}
    with pytest.raises(InputError, match="a call written as text"):
        load([record])
    [case] = load([record | {"tool": "get_weather"}]).cases
    assert (case.messages, case.target) == ((ASK,), "get_weather")


def test_anthropics_blocks_become_chat_messages(load):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    failed = RETURNED | {"tool_use_id": "t2", "is_error": True} | blocks("", "down")
    thought = {"type": "thinking", "thinking": "Look it up.", "signature": "s"}
    messages = [
        ASK,
        blocks("assistant", thought, "Checking.", USE, USE | {"id": "t2"}),
        blocks("user", RETURNED, failed, image),
    ]
    with pytest.warns(UserWarning, match="thinking blocks"):
        [case] = load([{"system": "Be brief.", "messages": messages, "calls": []}]).cases
    [first] = CALL["tool_calls"]
    assert case.messages == (
        {"role": "system", "content": "Be brief."},
        ASK,
        blocks("assistant", thought, "Checking.") | {"tool_calls": [first, first | {"id": "t2"}]},
        RESULT,
        {"role": "tool", "tool_call_id": "t2", "content": '{"error": "down"}'},
        blocks("user", {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}),
    )
    assert case.fields == {}


@pytest.mark.parametrize("route", ["openai", "anthropic", "gemini"])
def test_a_log_in_anthropics_format_is_scored_on_every_route(load, tmp_path, route):
    book = {"type": "tool_use", "id": "t2", "name": "book_seats", "input": {"seats": 417}}
    messages = [ASK, blocks("assistant", USE), blocks("user", RETURNED), blocks("assistant", book)]
    with Server(lambda body: Say(calls=[("book_seats", {"seats": 417})])) as server:
        trials = grid(server, load([{"messages": messages}]), route).run(tmp_path)
    assert list(trials.iloc[0][["status", "outcome"]]) == ["ok", "correct"]
    assert '"rain"' in json.dumps(server.requests)
    assert "417" not in json.dumps(server.requests)


@pytest.mark.filterwarnings("ignore:the thinking blocks")
def test_messages_make_their_key_as_given_and_are_tidied_only_when_sent(load, tmp_path):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    given = [ASK, OBJECT_CALL | {"weight": 0}, RESULT, blocks("assistant", thought, "Yes."), ASK]
    suite = load([{"messages": given, "calls": []}])
    assert json.dumps(suite.cases[0].messages) == json.dumps(given)
    with Server() as server:
        assert grid(server, suite).run(tmp_path)["outcome"].item() == "correct"
    assert server.requests[0]["messages"] == [ASK, CALL, RESULT, blocks("assistant", "Yes."), ASK]


@pytest.mark.parametrize("route", MODELS)
def test_a_document_arrives_or_the_trial_is_unsupported(load, tmp_path, route):
    source = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0x"}
    given = [blocks("user", "Rain?", {"type": "document", "source": source})]
    with Server() as server:
        trials = grid(server, load([{"messages": given, "calls": []}]), route).run(tmp_path)
    arrived = "JVBERi0x" in json.dumps(server.requests)
    assert trials["status"].item() == ("ok" if arrived else "unsupported")
    assert arrived or route != "anthropic"
