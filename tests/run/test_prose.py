"""Replies with no parsed call: which are abstentions, and which are not."""

import json
import time

import pandas as pd
import pytest

import toolexp as tx
from tests.kit import case, grid, replies, suite, tool
from tests.servers import Say, Server, Usage, query
from toolexp.score.prose import split_thinking
from toolexp.suite.written import holds_call

TOOLS = [tool("find_train", to="string"), tool("search", text="string"), tool("clock.now")]
NO_CALL = suite([case("Thanks!")], TOOLS)
CALL = Say(calls=[("find_train", {"to": "Ghent"})])

# The forms are their sources', and the tools and prose ours.
SOURCED = [
    # vllm-project/vllm#22917
    'To find out, I need the timetable.\n\n[find_train(to="Ghent")]',
    'One moment. [clock_now(), find_train(to="Ghent")]',
    # TokenRhythm/opensquilla#985, freelensapp/freelens-ai-extension#127
    '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="find_train">\n<｜DSML｜parameter name="to" '
    'string="true">Ghent</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>',
    '<｜｜DSML｜｜tool_calls> <｜｜DSML｜｜invoke name="invented">',
    # sgl-project/sglang#40236: no section around the call
    'Let me look. <｜DSML｜invoke name="find_train">',
    # vllm-project/vllm#46863
    '{"type": "function", "name": "find_train", "parameters": {"to": "Ghent"}}',
    # vllm-project/vllm#57120
    "<start_function_call>call:find_train{to:<escape>Ghent<escape>}<end_function_call>",
    # ml-explore/mlx-lm#1246
    "<|tool_call_start|>[invented()]<|tool_call_end|>",
    # The chat formats of DeepSeek V3, Mistral and gpt-oss
    '<｜tool▁call▁begin｜>function<｜tool▁sep｜>find_train\n```json\n{"to": "Ghent"}\n```',
    '[TOOL_CALLS]find_train[ARGS]{"to": "Ghent"}',
    "<|channel|>commentary to=functions.clock_now <|constrain|>json<|message|>{}",
    # Replies to BFCL's live_simple_78-39-0 and live_irrelevance_368-81-29
    '<<function>>[find_train(to="Ghent")]',
    'Thought: I need the `find_train` function.\nAction: find_train\nAction Input: {"to": "Ghent"}',
]
# Our own wordings, from no source.
UNSOURCED = [
    "Action: clock_now",
    "**Action:** `clock.now`",
    'Action: invented\nAction Input: {"to": "Ghent"}',
    "Looking.\n[invented(to='Ghent')]",
    'find_train[ARGS]{"to": "Ghent"}',
    'I will use find_train:\n```json\n{"to": "Ghent"}\n```',
    'I\'ll call find_train(to="Ghent") now.',
    'print(default_api.find_train(to="Ghent"))',
    "Checking.\n```python\nclock.now()\n```",
    "find_train(Ghent)",
    "<find_train><to>Ghent</to></find_train>",
    "<use><tool_name>clock_now</tool_name></use>",
    "<function=invented>{}</function>",
    "<TOOLCALL>[]</TOOLCALL>",
    'Sure!\n```json\n{"arguments": {}, "tool": "clock_now"}\n```',
    "{'name': 'clock_now', 'args': {}}",
    '```json\n{"name": "invented", "arguments": {}}\n```',
    "tool: clock_now\narguments:",
    'tools.find_train(to="Ghent")',
    '```python\nresult = api.find_train("Ghent")\n```',
    'Let me see: web.search(text="Ghent")',
    '我将调用find_train(to="Ghent")',
    'find\\_train(to="Ghent")',
    "Calling tool: find_train\nArguments: to=Ghent",
    "Tool: search\nInput: trains to Ghent",
    '[Calling find_train with to="Ghent"]',
    '[Calling search with text="Ghent"]',
    "find_train to=Ghent",
    "Action: clock_now\nObservation: noon",
    '{"tool": "search", "text": "Ghent"}',
    '{"name": "search", "id": "c-1", "parameters": {"q": "Ghent"}}',
    "One moment. <search><text>Ghent</text></search>",
    "<search>Ghent</search>",
    'I will call the function find_train(to="Ghent").',
]
PROSE = [
    "You can ask me to use find_train",
    "find_train cannot book seats.",
    "The `find_train` tool (for timetables) does not fit, and nor does `clock_now()`.",
    "I have two tools:\n- find_train(to)\n- `clock_now()`\n1. search(text: string): finds pages",
    "**find_train**: finds trains.\nsearch: finds pages.",
    "Tool: find_train\nDescription: finds trains.",
    '{"name": "find_train", "description": "Finds trains."}',
    "Action: None\nAction Input: None\nFinal Answer: I cannot help.",
    "Action: search the station for your bag.",
    "To use find_train I need:\n- to: your destination",
    'Try `re.search("a", text)`, or a binary search (sorted=True).',
    "Your search(es) found nothing.",
    'An example search result: {"title": "Ghent"}',
    "print(1) prints 1, as would search(1).",
    "I could make a tool call for that. See [Function calling](https://example.com).",
    "Here are my tools:\n\n**Tool:** find_train\nGives the times.",
    "**Tool:** find_train\n**Parameters:** to (string)",
    "I have these:\n\nfind_train(to)\nsearch(text)",
    '```python\ndef search(text, n=1):\n    return text[:n]\n\nsearch(text="ab")\n```',
    "Use `<search>` round a form.",
    '```html\n<search class="top">\n<form></form>\n</search>\n```',
    '{"name": "search", "version": "1.0"}',
    "You could search with text=Ghent in the address.",
    "I cannot use find_train. Try example.com/?to=Ghent",
    "您可以使用clock_now()",
    '{"name": "Ada", "parameters": {}, "intent": "search"}',
    'I could run find_train(to="Ghent"), but there is no need.</think>You are welcome!',
]


@pytest.mark.parametrize(
    ("texts", "outcome"), [(SOURCED, "malformed"), (UNSOURCED, "malformed"), (PROSE, "correct")]
)
def test_a_name_in_call_position_is_no_abstention_and_a_mention_is(tmp_path, texts, outcome):
    of = suite([case(str(i)) for i in range(len(texts))], TOOLS)
    with Server(lambda body: Say(texts[int(query(body))])) as server:
        trials = grid(server, of).run(tmp_path)
    assert dict(zip(texts, trials["outcome"], strict=True)) == dict.fromkeys(texts, outcome)
    assert set(trials["called"]) == {outcome == "malformed"}


def last(tmp_path, *script, of=NO_CALL, **settings):
    with Server(replies(*script)) as server:
        return grid(server, of, **settings).run(tmp_path).iloc[0]


# The form in vllm-project/vllm#39056.
STRANDED = "<tool_call>\n<function=find_train>\n<parameter=to>\nGhent\n</parameter>\n</function>\n"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (Say(thinking=STRANDED), "malformed"),
        (Say("\n\n", thinking=STRANDED), "malformed"),
        (Say(f"<think>{STRANDED}</think>"), "malformed"),
        (Say(f"{STRANDED}</think>"), "malformed"),
        (Say("You are welcome!", thinking=STRANDED), "correct"),
        (Say(f"{STRANDED}</think>You are welcome!"), "correct"),
    ],
)
def test_a_call_in_the_reasoning_counts_only_when_nothing_follows(tmp_path, reply, outcome):
    row = last(tmp_path, reply)
    assert (row["outcome"], row["called"]) == (outcome, outcome == "malformed")
    assert "<function=find_train>" in row["reasoning"]


@pytest.mark.parametrize("route", ["ollama", "openai", "anthropic"])
@pytest.mark.parametrize("expected", [[], ["find_train"]])
def test_an_empty_reply_is_no_abstention_and_no_known_call(tmp_path, route, expected):
    """Ollama's tools/tools.go keeps back the text of a call whose tool it does not know."""
    of = suite([case("Thanks!", *expected)], TOOLS)
    row = last(tmp_path, Say(usage=Usage(output=25)), of=of, route=route)
    assert list(row[["outcome", "correct", "selected"]]) == ["malformed", False, False]
    assert "empty" in row["why"]
    assert pd.isna(row["called"])


@pytest.mark.parametrize(
    ("reply", "outcome", "finished"),
    [
        (Say(usage=Usage(output=2)), "correct", False),  # Anthropic's "Handling stop reasons"
        (Say('I ran find_train(to="Ghent"): it leaves at nine.'), "correct", True),
        (Say('The result of find_train is {"to": "Ghent", "at": 9}'), "correct", True),
        (Say('It leaves at 9. `find_train(to="Ghent")` returned that.'), "correct", True),
        (Say('`find_train("ghent")` says nine.'), "correct", True),
        (Say('At nine.\n\n(Source: find_train(to="Ghent"))'), "correct", True),
        (Say("At nine.\n\n- Tool: `find_train`"), "correct", True),
        (Say("At nine.\n\n- Tool: `find_train`\n- Arguments: to=Ghent"), "correct", True),
        (Say('At nine.\n```\nfind_train(to = "Ghent")\n```'), "correct", True),
        (Say('find_train(to="Ghent")'), "malformed", False),
        (Say("Once more.\nAction: find_train"), "malformed", False),
        (Say('Now I will run find_train("Bruges").'), "malformed", False),
        (Say('Once more.\nfind_train(to="Bruges")'), "malformed", False),
        (Say(thinking=STRANDED), "malformed", False),
    ],
)
def test_the_reply_after_a_right_call(tmp_path, reply, outcome, finished):
    row = last(tmp_path, CALL, reply, of=suite([case("Go", "find_train")], TOOLS), max_steps=2)
    assert (row["outcome"], row["finished"], row["called"]) == (outcome, finished, True)


@pytest.mark.parametrize(("to", "outcome"), [("Liège", "correct"), ("Bruges", "malformed")])
def test_a_call_in_the_cases_own_messages_may_be_cited(tmp_path, to, outcome):
    function = {"name": "find_train", "arguments": json.dumps({"to": "Liège"})}
    messages = [
        {"role": "user", "content": "When?"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "9"},
    ]
    of = suite([{"messages": messages, "calls": []}], TOOLS)
    assert last(tmp_path, Say(f'See find_train(to="{to}").'), of=of)["outcome"] == outcome


def test_thinking_left_in_the_text_is_shown_as_reasoning(tmp_path):
    row = last(tmp_path, Say("Maybe 12?</think>It is 15."))
    assert (row["reasoning"], row["text"]) == ("Maybe 12?", "It is 15.")
    assert tx.transcript(row).lines[1:3] == [("reasoning", "Maybe 12?"), ("model", "It is 15.")]


def test_structured_output_is_read_after_the_thinking(tmp_path):
    of = suite([case("Go", "find_train")], TOOLS)
    row = last(tmp_path, Say('Ghent, then.</think>{"to": "Ghent"}'), of=of, output="prompt")
    assert row["outcome"] == "correct"


@pytest.mark.parametrize("piece", ["a", "a.", "<", "[", " ", "\n[a", "search ", '"name": "', "{,"])
def test_a_long_reply_is_read_in_linear_time(piece):
    text, start = piece * 30_000, time.process_time()
    assert split_thinking(text) == ("", text)
    assert not holds_call(text, NO_CALL.tools.get)
    assert not holds_call(f"{text} =", NO_CALL.tools.get)
    assert time.process_time() - start < 3
