"""Where a grid file may send a key. Nothing is sent but to the test's own server."""

import pytest
import tomli_w
from typer.testing import CliRunner

import toolexp as tx
from tests.servers import Server
from toolexp.cli import app
from toolexp.llm import keys
from toolexp.llm.failures import Stop
from toolexp.llm.model import Model

SECRET = "scripted-0123456789"
THEIRS = {"model": "openai/m", "api_base": "https://llm.example.org/v1", "api_key_env": "TOKEN"}


@pytest.fixture(autouse=True)
def _own_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "user_config_path", lambda name: tmp_path / "settings" / name)
    monkeypatch.setenv(keys.ALLOW_VARIABLE, "")
    for name in ("TOKEN", "OPENAI_API_KEY", "GROQ_API_KEY"):
        monkeypatch.setenv(name, SECRET)


@pytest.fixture
def load(tmp_path):
    def load(table):
        content = {"suite": {"builtin": "workplace", "sample": 1}, "factors": {"model": ["m"]}}
        table = {key: value for key, value in table.items() if value}
        (tmp_path / "g.toml").write_text(tomli_w.dumps(content | {"models": {"m": table}}))
        return tx.Grid.load(tmp_path / "g.toml")

    return load


def key_of(grid):
    return keys.key(grid.design.models[0])


@pytest.mark.parametrize(
    ("change", "pair"),
    [
        ({}, "TOKEN@llm.example.org"),
        ({"api_key_env": "OPENAI_API_KEY"}, "OPENAI_API_KEY@llm.example.org"),
        ({"api_base": "http://llm.example.org:81"}, "TOKEN@http://llm.example.org:81"),
        ({"api_base": None, "model": "deepseek/m"}, "TOKEN@api.deepseek.com"),
    ],
)
def test_a_files_key_goes_to_a_third_party_only_once_allowed(load, tmp_path, change, pair):
    grid = load(THEIRS | change)
    for same in (grid, grid.replace(max_cost=1)):
        with pytest.raises(Stop, match=f"toolexp allow {pair}`"):
            key_of(same)
    assert pair in grid.plan(tmp_path).notes[0]
    assert CliRunner().invoke(app, ["allow", pair]).exit_code == 0
    assert key_of(load(THEIRS | change)) == SECRET


@pytest.mark.parametrize(
    "change",
    [
        {"api_key_env": "GROQ_API_KEY"},
        {"api_base": "https://llm.example.org.example.com/v1"},
        {"api_base": "http://llm.example.org/v1"},
    ],
)
def test_permission_is_for_one_pair(load, change):
    keys.allow("TOKEN@llm.example.org")
    with pytest.raises(Stop):
        key_of(load(THEIRS | change))


@pytest.mark.parametrize(
    "change",
    [
        {"api_base": "http://127.0.0.1:8000/v1"},
        {"api_base": None, "api_key_env": "OPENAI_API_KEY"},
        {"api_base": "https://api.groq.com/openai/v1", "api_key_env": "GROQ_API_KEY"},
    ],
)
def test_loopback_and_the_keys_own_provider_need_none(load, change):
    assert key_of(load(THEIRS | change)) == SECRET


def test_a_table_written_in_python_needs_none():
    assert keys.key(Model.parse("m", THEIRS)) == SECRET


def test_a_run_sends_nothing_without_it_and_ci_has_a_flag(load, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "on_this_machine", False)
    command = ["run", str(tmp_path / "g.toml"), "--results", str(tmp_path), "--max-cost", "inf"]
    with Server() as server:
        load(server.model(api_key_env="TOKEN"))
        refused = CliRunner().invoke(app, command)
        assert (refused.exit_code, server.requests) == (1, [])
        assert (
            CliRunner().invoke(app, [*command, "--allow-key", f"TOKEN@{server.url}"]).exit_code == 0
        )
    assert server.visits[0].headers["authorization"] == f"Bearer {SECRET}"
    assert SECRET not in refused.output
    assert not (tmp_path / "settings").exists()


def test_a_pair_must_be_one():
    assert CliRunner().invoke(app, ["allow", "TOKEN"]).exit_code == 2
