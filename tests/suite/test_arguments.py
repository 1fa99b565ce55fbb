import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolexp.errors import InputError
from toolexp.suite.arguments import examples, matches, mismatch
from toolexp.suite.schema import violation
from toolexp.suite.tools import read_tools


def tool(**schema):
    return read_tools([{"name": "t", "parameters": {"type": "object", **schema}}])[0]


@pytest.mark.parametrize(
    ("expected", "value", "right"),
    [
        ([1.0, 2.0], [1, 2], True),
        ([1.0, 2.0], [True, 2], False),
        ([1.0, 2.0], ["1", 2], False),
        ([1, 2], [2, 1], False),
        ([1], [1, 1], False),
        (True, 1, False),
        (0, False, False),
        (None, 0, False),
        ("2.5", "25", False),
        ("Łódź", " ŁÓDŹ\n", True),
        ("Zürich", "Zu\u0308rich", True),
        ("New York", "NewYork", False),
        ({"a": [{"any_of": [1, 2]}]}, {"a": [2], "b": 0}, True),
        ({"a": [{"any_of": [1, 2]}]}, {"a": [3]}, False),
        ({"a": {"any_of": [1], "optional": True}}, {}, True),
        ({"a": {"any_of": [1], "optional": True}}, {"a": None}, True),
        ({"a": {"any_of": [1], "optional": True}}, {"a": 0}, False),
        ({"a": {"any_of": [1]}}, {}, False),
    ],
)
def test_values(expected, value, right):
    assert (mismatch({"x": expected}, {"x": value}) is None) == right


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ("Boston, MA", "boston MA.", True),
        ("3x**2 - 2x", "3*x^2-2*x", True),
        ("April 1, 2024", "April 1 2024", True),
        ("sci-fi", "**Sci Fi**", True),
        ("1.5", "15", False),
        ("-5", "5", False),
        ("-.5", ".5", False),
        ("1/2", "12", False),
        ("1, 2", "12", False),
        ("x^2", "x*2", False),
    ],
)
def test_loose_text_keeps_numbers_apart(a, b, same):
    assert matches({"any_of": [a], "loose": True}, b) == same


def test_a_mismatch_names_the_argument():
    expected = {"n": 1, "city": {"any_of": ["Oslo", "Bergen"]}}
    assert mismatch(expected, {"n": 1}) == 'city: expected "Oslo" or "Bergen", got nothing'
    assert mismatch(None, {"n": 1}) is None


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(max_size=3),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from("abc"), inner)
            | st.fixed_dictionaries({"any_of": st.lists(inner, min_size=1, max_size=3)})
        ),
        max_leaves=8,
    )
)
def test_every_example_matches(expected):
    found = examples(expected)
    assert found and all(matches(expected, example) for example in found)


PLACE = {"type": "object", "properties": {"city": {"type": "string"}}}


@pytest.mark.parametrize(
    ("schema", "value", "right"),
    [
        ({"type": "integer"}, 1.0, True),
        ({"type": "integer"}, 1.5, False),
        ({"type": "number"}, True, False),
        ({"type": "integer", "multipleOf": 5}, 7, False),
        ({"type": "number", "multipleOf": 0.01}, 19.99, True),
        ({"type": "string"}, None, False),
        ({"type": "string", "default": None}, None, True),
        ({"type": "STRING", "nullable": True}, None, True),
        ({"enum": ["a"], "default": "all"}, "all", True),
        ({"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}, ["a", "b"], False),
        ({"type": "object"}, {"free": 1}, True),
        (PLACE, {"city": "Oslo", "urgent": True}, False),
        (PLACE | {"additionalProperties": True}, {"urgent": True}, True),
        ({"type": "array", "items": PLACE}, [{"urgent": True}], False),
        ({"anyOf": [{"$ref": "#/$defs/place"}, {"type": "null"}]}, {"urgent": True}, False),
        (
            {"allOf": [{"$ref": "#/$defs/place"}, {"properties": {"n": {}}}]},
            {"city": "", "n": 1},
            True,
        ),
    ],
)
def test_schemas(schema, value, right):
    checked = tool(properties={"x": schema}, **{"$defs": {"place": PLACE}})
    assert (violation(checked, {"x": value}) is None) == right


def test_invented_arguments_are_violations_unless_allowed():
    reply = {"city": "Oslo", "urgent": True}
    assert "urgent" in violation(tool(**PLACE), reply)
    assert violation(tool(), reply)
    assert violation(tool(**PLACE, additionalProperties={"type": "boolean"}), reply) is None


@pytest.mark.parametrize("ref", ["http://127.0.0.1:9/schema.json", "file:///schema.json", "a.json"])
def test_outside_references_are_refused(ref):
    for inner in ({"$ref": ref}, {"propertyNames": {"$ref": ref}}):
        with pytest.raises(InputError, match=r"\.json"):
            tool(properties={"x": inner})


def test_schemas_past_the_limits_are_refused():
    deep = {}
    for _ in range(5000):
        deep = {"items": deep}
    with pytest.raises(InputError, match="64 levels"):
        tool(properties={"x": deep})
    doubling = {str(i): {"allOf": [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(50)}
    with pytest.raises(InputError, match="100,000 parts"):
        tool(**{"$ref": "#/$defs/0", "$defs": doubling | {"50": {}}})
    chain = {str(i): {"$ref": f"#/$defs/{i + 1}"} for i in range(5000)}
    with pytest.raises(InputError, match="levels deep"):
        tool(**{"$ref": "#/$defs/0", "$defs": chain | {"5000": {}}})
    tree = tool(properties={"child": {"$ref": "#"}})
    assert violation(tree, {"child": {"child": {}}}) is None
