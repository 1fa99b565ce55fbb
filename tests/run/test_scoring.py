import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kit import case, suite, tool
from toolexp.llm.request import Reply
from toolexp.score.answers import mentions
from toolexp.score.calls import Made, garbled, judge, parse_arguments

TOOLS = [tool("a", x="integer"), tool("b", x="integer")]


def verdict(expected, made):
    loaded = suite([case("c", *expected)], TOOLS)
    return judge(loaded.cases[0], [Made(n, loaded.tools.get(n), {"x": x}) for n, x in made])


@pytest.mark.parametrize(
    ("expected", "made", "outcome", "selected"),
    [
        ([], "", "correct", True),
        ([], "a", "needless_call", False),
        (["a"], "", "no_call", False),
        (["a"], "b", "wrong_tool", False),
        (["a"], "z", "unknown_tool", False),
        (["a"], "aa", "extra_call", False),
        (["a", "b"], "b", "missing_call", False),
        (["a", "b"], "bb", "wrong_tool", False),
        (["a|b"], "b", "correct", True),
        (["a|b", "a"], "ab", "correct", True),
        ([{"tool": "a", "arguments": {"x": 2}}], "a", "bad_arguments", True),
    ],
)
def test_outcomes(expected, made, outcome, selected):
    assert verdict(expected, [(name, 1) for name in made])[:2] == (outcome, selected)


VALUES = st.integers(0, 3)


@given(
    st.lists(st.tuples(st.lists(VALUES, min_size=1, max_size=2), VALUES), min_size=1, max_size=4)
)
def test_parallel_calls_are_right_exactly_when_some_order_fits(pairs):
    accepted, made = zip(*pairs, strict=True)
    expected = [{"tool": "a", "arguments": {"x": {"any_of": xs}}} for xs in accepted]
    fits = any(all(map(list.__contains__, accepted, xs)) for xs in itertools.permutations(made))
    outcome = verdict(expected, [("a", x) for x in made]).outcome
    assert outcome == ("correct" if fits else "bad_arguments")


@pytest.mark.parametrize("text", ['{"x": NaN}', "[1]", "null", '{"x": 1} {"x": 2}', "[" * 10**5])
def test_arguments_must_be_one_json_object(text):
    assert parse_arguments(text) is None


@pytest.mark.parametrize(
    ("text", "attempt"),
    [
        ('[TOOL_CALLS] [{"name": "a"}]', True),
        ('```json\n{"name": "a", "arguments": {}}\n```', True),
        ("<function=a>{}</function>", True),
        ('[w(city="Oslo")]', True),
        ('Sure!\n```json\n{"arguments": {}, "tool": "w"}\n```', True),
        ("<TOOLCALL>[]</TOOLCALL>", True),
        ("to=functions.w", True),
        ('{"name": "Bob", "parameters": {}}', False),
        ("print(1) prints 1, as would w(1).", False),
        ("I could make a tool call for that.", False),
        ('{"name": "Ada", "age": 3}', False),
    ],
)
def test_call_markup_in_text_is_an_attempt(text, attempt):
    assert garbled(Reply(text), {"w"}) is attempt


@pytest.mark.parametrize(
    ("text", "answer", "found"),
    [
        ("That is $28.50.", "28.5", True),
        ("That is 128.5", "28.5", False),
        ("About 1,200 seats", "1200", True),
        ("It is -5 outside", "5", False),
        ("2.5", "25", False),
        ("It is .5", "5", False),
        ("In SÃO PAULO.", "Sao Paulo", True),
        ("Osloite", "Oslo", False),
        ("首都は東京です", "東京", True),
    ],
)
def test_answers_match_whole_words_and_numbers(text, answer, found):
    assert mentions(text, [answer]) is found
