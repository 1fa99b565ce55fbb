import json

import pytest

import toolexp as tx
from tests.servers import Say, Server, query

HOSTILE = "=<script>window.hacked=1</script><img src=x onerror=window.hacked=1> $a_b$ 5%"
TOOLS = ("get_weather", "send_email", "book_room", "pay_bill")


def reply(body):
    """Call the tool that the query names if it has a description, and otherwise talk."""
    described = {t["function"]["name"] for t in body["tools"] if "description" in t["function"]}
    forced = body.get("tool_choice") == "required"
    named = [name for name in TOOLS if name in query(body) and (forced or name in described)]
    return Say(calls=[(named[0], {})]) if named else Say(HOSTILE)


@pytest.fixture
def server():
    with Server(reply) as server:
        yield server


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_suite(tmp_path)


def write_suite(folder):
    """Eight cases that need a call and two that do not."""
    schema = {"type": "object", "properties": {}}
    tools = [{"name": name, "description": f"Does {name}.", "parameters": schema} for name in TOOLS]
    cases = [
        {"id": f"c{i}", "query": f"{i}: {name} {HOSTILE}", "tool": name, "kind": f"k{i % 2}"}
        for i, name in enumerate([*TOOLS, *TOOLS, "none", "none"])
    ]
    (folder / "tools.json").write_text(json.dumps(tools))
    (folder / "cases.json").write_text(json.dumps(cases))
    return tx.Suite.load(folder / "tools.json", folder / "cases.json")
