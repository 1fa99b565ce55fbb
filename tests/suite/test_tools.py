import asyncio
import json
import re
import socket
import subprocess
import sys
import time
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolexp.errors import InputError
from toolexp.paths import KIT
from toolexp.suite.lint import describe_tool, lint
from toolexp.suite.names import PORTABLE, portable
from toolexp.suite.schema import violation
from toolexp.suite.similarity import similarity, words
from toolexp.suite.snapshot import snapshot_mcp
from toolexp.suite.tools import read_tools
from toolexp.suite.variants import describe, first_sentence, read_variants


def get_weather(city: str, unit: Literal["C", "F"] = "C"):
    """Gives a forecast.

    Args:
        city: Where.
    """


def test_every_format_gives_the_same_tool(tmp_path):
    unit = {"default": "C", "enum": ["C", "F"], "type": "string"}
    properties = {"city": {"description": "Where.", "type": "string"}, "unit": unit}
    schema = {"required": ["city"], "properties": properties, "type": "object"}
    upper = json.loads(json.dumps(schema).replace("string", "STRING").replace("object", "OBJECT"))
    head = {"name": "get_weather", "description": "Gives a forecast."}
    named = {"name": "unit", **unit}
    optional = named | {"optional": True}  # docker/mcp-registry's internal/mcp/types.go
    drafted = {"$schema": "http://json-schema.org/draft-07/schema#", **schema}
    formats = [
        [{"type": "function", "function": head | {"parameters": schema}}],
        {"model": "any", "tools": [{"type": "function", **head, "parameters": schema}]},
        [{"type": "function", "function": head, "parameters": schema}],
        [head | {"parameters": schema, "schema": "v1", "arguments": {"city": "Oslo"}}],
        [head | {"input_schema": schema}],
        [head | {"args_schema": schema}],
        [head | {"schema": schema, "annotations": {"readOnlyHint": True}}],
        [head | {"arguments": [{"name": "city", "type": "string", "desc": "Where."}, optional]}],
        [head | {"parameters": [{"name": "city", "required": True} | properties["city"], named]}],
        [head | {"arguments": [{"name": "city"}, {"name": "unit"}], "inputSchema": schema}],
        [{"functionDeclarations": [head | {"parameters": upper}]}],
        {"jsonrpc": "2.0", "result": {"tools": [head | {"inputSchema": drafted}]}},
    ]
    expected = repr(read_tools([get_weather]))
    for given_format in formats:
        (tmp_path / "tools.json").write_text(json.dumps(given_format, indent=1))
        assert repr(read_tools(tmp_path / "tools.json")) == expected
        assert repr(read_tools(given_format)) == expected


@pytest.mark.parametrize(
    ("definitions", "message"),
    [
        ([{"name": "a"}, {"name": "a"}], "tool 2: two tools are named 'a'"),
        ([{"description": "x"}], "needs a name"),
        ([{"name": "a", "fields": [{"name": "city"}]}], "'fields' is not read"),
        ([{"name": "a", "properties": {"city": {}}}], "'properties' is not read"),
        ([{"name": "a", "parameters": {"type": "object"}, "args": {"x": {}}}], "'args' is not"),
        ([{"name": "a", "takes": {"city": {"type": "string"}}}], "'takes' is not read"),
        ([{"name": "a", "takes": {"city": "string"}}], "'takes' is not read"),
        ([{"function": {"name": "a"}, "args": ["city"]}], "'args' is not read"),
        ([{"function": {"name": "a", "schema": {"type": "object"}}, "schema": [1]}], "keep one"),
        ([{"name": "a", "params": ["city"]}], "'params' is not read"),
        ([{"name": "a", "summary": "Gives a forecast."}], "rename it to 'description'"),
        ([{"name": "a", "parameters": {"type": "object"}, "required": ["x"]}], "belongs inside"),
        ([{"name": "a", "schema": {"type": "object"}, "arguments": [{"name": "x"}]}], "keep one"),
        ([{"name": "a", "arguments": ["city"]}], "an object with a name"),
        ([{"name": "a", "arguments": [{"name": "x", "pattern": "("}]}], "not a regular expr"),
        ({"tools": [{"name": "a"}], "functions": [{"name": "a"}]}, "two tools"),
        ({"openapi": "3.1.0", "paths": {}}, "OpenAPI format, which is not read. Tools are read"),
        ({"tool_name": "a", "api_list": []}, "ToolBench format"),
        ([{"name": "a", "paramters": {}}], "did you mean 'parameters'"),
        ([{"name": "a", "parameters": {"city": {"type": "string"}}}], "must look like"),
        (
            [{"name": "a", "parameters": {"properties": {"x": {"type": "str"}}}}],
            "properties.x.type",
        ),
    ],
)
def test_bad_tools_are_refused(definitions, message):
    with pytest.raises(InputError, match=message):
        read_tools(definitions)


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"exclusiveMinimum": True, "minimum": 0}, 1, 0),  # Dokploy/mcp#74
        ({"exclusiveMaximum": False, "maximum": 9}, 9, 10),
        ({"properties": {"y": {"required": True}}, "required": True}, {"y": 1}, {}),
        ({"properties": {"y": {"required": False}}}, {}, {"z": 1}),
        ({"pattern": r"^[\w-.]+$"}, "a-b.c", "a/b"),
        ({"items": {"pattern": r"^{\d+}$"}}, ["{1}"], ["1"]),
    ],
)
def test_older_and_looser_schemas_load_and_are_enforced(schema, right, wrong):
    [tool] = read_tools([{"name": "a", "parameters": {"properties": {"x": schema}}}])
    assert violation(tool, {"x": right}) is None
    assert violation(tool, {"x": wrong}).startswith("x")
    assert (violation(tool, {}) is not None) == schema.get("required", False)
    assert not re.search("true|false|parent|lenient", json.dumps(tool.parameters))


def test_a_tool_with_no_parameters_may_have_other_keys():
    extra = {"tags": ["time"], "version": 2, "arguments": [], "outputSchema": {"type": "object"}}
    extra |= {"examples": [{"query": "Time?"}], "server": {"name": "git"}, "schema_version": "1"}
    [tool] = read_tools([{"name": "now", "title": "The time", **extra}])
    assert tool.parameters == {"type": "object", "properties": {}}


def test_every_tool_of_livemcp_loads(public_data):
    servers = json.loads((public_data / "livemcp/servers.json").read_bytes())
    pairs = [pair for s in servers for pair in zip(s["tools"], read_tools(s), strict=True)]
    assert len(pairs) == 527
    for given_tool, tool in pairs:
        assert list(tool.parameters["properties"]) == list(
            given_tool["inputSchema"].get("properties", {})
        )


@given(
    st.lists(st.text("ab._9é", min_size=1, max_size=3) | st.text("a.", min_size=64), unique=True)
)
def test_wire_names_are_portable_and_distinct(names):
    wire = portable(names)
    assert wire == portable(reversed(names))
    assert len(set(wire.values())) == len(names)
    assert all(map(PORTABLE.fullmatch, wire.values()))
    assert all(wire[name] == name for name in names if PORTABLE.fullmatch(name))


def test_a_name_is_only_marked_when_it_would_collide():
    assert portable(["a.b"]) == {"a.b": "a_b"}
    marked = portable(["a.b", "a_b"])["a.b"]
    assert len(set(portable(["a.b", "a_b", marked]).values())) == 3


@pytest.mark.parametrize(
    "first",
    [
        "Finds U.S. Census data, e.g. Ohio's.",
        "Reads v2.5 files\nfrom disk.",
        "查询天气。",
        "No stop",
    ],
)
def test_first_sentence(first):
    assert first_sentence(f"{first}\nMore follows.") == first


def test_variants(tools):
    weather, seats = read_tools(tools)
    changes = {"v2": {"get_weather": {"name": "t1"}}, "minimal": {"book_seats": "Trains"}}
    variants = read_variants(changes, ["get_weather", "book_seats"], "grid.toml")
    assert describe(weather, "minimal", variants).description == "Gives a forecast."
    assert describe(seats, "minimal", variants).description == "Trains"
    assert describe(weather, "none", variants).description == ""
    assert describe(weather, "v2", variants).name == "t1"
    assert describe(weather, "v2", variants).description == weather.description
    assert describe(seats, "v2", variants) is seats


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (
            {"v2": {"serch": "x"}},
            "grid.toml, level 'v2': unknown tool 'serch'; did you mean 'search'",
        ),
        ({"v2": {"search": {"descripton": "x"}}}, "did you mean 'description'"),
        ({"v2": {"search": {"name": "send"}}}, "two tools would be named 'send'"),
        ({"original": {"search": "x"}}, "built in"),
    ],
)
def test_bad_variants_are_refused(mapping, message):
    with pytest.raises(InputError, match=message):
        read_variants(mapping, ["search", "send"], "grid.toml")


def test_similarity():
    assert words("getHTTPStatus_v2 of URLs") == ["get", "http", "status", "v2", "of", "urls"]
    names = ["get_forecast", "forecasts.get", "book_train", "_"]
    alike = similarity(read_tools([{"name": name} for name in names]))
    assert alike.tolist() == [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


def test_the_template_passes_lint_and_a_poor_tool_does_not():
    text = describe_tool(
        "Looks up the current forecast for a city",
        returns="the temperature",
        use_when=["asked about rain", "asked what to wear"],
        do_not_use="past climate",
        examples=["Is it cold?"],
    )
    assert text == (
        "Looks up the current forecast for a city. Returns the temperature.\n"
        "USE WHEN: asked about rain; asked what to wear\n"
        'DO NOT use for: past climate\nExamples: "Is it cold?"'
    )
    properties = {"x": {}, "side": {"type": "string", "description": "One of buy, sell"}}
    poor = {"name": "stock.data", "description": "Gets stock data."}
    poor["parameters"] = {"properties": properties, "required": ["y"]}
    found = lint([{"name": "get_weather", "description": text}, poor])
    assert set(found.tool) == {"stock.data", "(all)"}
    assert found.priority.is_monotonic_decreasing
    assert set(found.query("tool == 'stock.data'").check) == {
        *("first_sentence", "returns", "use_when", "do_not_use", "freshness", "name"),
        *("provider_limit", "parameter_missing", "parameter_type"),
        *("parameter_description", "parameter_constraint"),
    }


def test_lint_knows_how_many_tools_providers_take():
    found = lint([{"name": f"get_x{i}", "description": f"Word{i}"} for i in range(129)])
    assert found.finding[0] == "129 tools is over the limit of OpenAI (128)"


PAGED = """
import anyio, os
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

async def list_tools(context, params):
    page = int(params.cursor or 0) if params else 0
    schema = {"type": "object"}
    tool = types.Tool(name=f"t{page}", description=os.environ["SAY"], input_schema=schema)
    return types.ListToolsResult(tools=[tool], next_cursor=str(page + 1) if page < 2 else None)

async def main():
    server = Server("paged", on_list_tools=list_tools)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(main)
"""


def test_a_paged_mcp_server_is_read_inside_a_running_loop(tmp_path):
    async def cell():
        return snapshot_mcp([sys.executable, "-c", PAGED], tmp_path / "t.json", env={"SAY": "東京"})

    tools = asyncio.run(cell())
    assert [(t.name, t.description) for t in tools] == [(f"t{i}", "東京") for i in range(3)]
    assert repr(read_tools(tmp_path / "t.json")) == repr(tools)


HTTP = """
import sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("sums")

@server.tool()
def add(a: int, b: int) -> int:
    "Adds."
    return a + b

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
"""


def test_an_mcp_server_is_read_over_http(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    with subprocess.Popen([sys.executable, "-c", HTTP, str(address[1])]) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(address) == 0:
                        break
                time.sleep(0.1)
            [tool] = snapshot_mcp(f"http://127.0.0.1:{address[1]}/mcp", tmp_path / "t.json")
        finally:
            server.kill()
    assert (tool.name, tool.parameters["required"]) == ("add", ["a", "b"])


def test_a_failing_mcp_server_says_why_and_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="no token"):
        snapshot_mcp([sys.executable, "-c", "raise SystemExit('no token')"], tmp_path / "t.json")
    with pytest.raises(InputError, match="no answer"):
        snapshot_mcp([sys.executable, "-c", "open(0).read()"], tmp_path / "t.json", timeout=0.2)
    assert not list(tmp_path.iterdir())


def test_two_searches_that_differ_by_a_word_come_first():
    first = lint(KIT / "data/suites/audit/tools.json").iloc[0]
    assert (first["tool"], first["check"]) == ("search_docs", "overlap")
    assert "search_records" in first["finding"]


def test_lint_asks_for_a_verb_only_where_the_name_has_none():
    tools = [{"name": name, "description": "Keeps a book."} for name in ("renew_loan", "loan_id")]
    assert list(lint(tools).query("check == 'name'")["tool"]) == ["loan_id"]
