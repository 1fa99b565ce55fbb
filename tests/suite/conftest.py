import pytest

from toolexp.suite.suite import Suite


@pytest.fixture
def tools():
    city = {"city": {"type": "string"}}
    return [
        {
            "name": "get_weather",
            "description": "Gives a forecast. Any city will do.",
            "parameters": {"type": "object", "properties": city, "required": ["city"]},
        },
        {
            "name": "book_seats",
            "description": "Books a train.",
            "parameters": {"type": "object", "properties": city | {"seats": {"type": "integer"}}},
        },
    ]


@pytest.fixture
def load(tools):
    return lambda cases, **keys: Suite.load(tools=tools, cases=cases, **keys)
