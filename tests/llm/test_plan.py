"""What a plan warns of. Nothing here sends a request."""

from datetime import date

import pytest

import toolexp as tx
from tests.kit import case, suite, tool
from toolexp.llm import obstacles
from toolexp.llm.model import Model

MANY = suite([case("c", "t0")], [tool(f"t{i}") for i in range(211)])


def test_too_many_tools_for_openais_chat_api_have_no_price(tmp_path):
    plan = tx.Grid(MANY, model="openai/gpt-5.4-mini", n_tools=[128, 211]).plan(tmp_path)
    fewer = tx.Grid(MANY, model="openai/gpt-5.4-mini", n_tools=128).plan(tmp_path)
    assert list(plan.table.iloc[0][["trials", "cannot_run", "requests"]]) == [2, 1, 1]
    assert plan.table["cost_high"].item() == fewer.table["cost_high"].item()
    assert "1 of its trials cannot run, since OpenAI's chat API takes at most 128" in plan.notes[0]


@pytest.mark.parametrize("name", ["openai/gpt-6-luna", "anthropic/claude-sonnet-5"])
def test_that_limit_is_not_assumed_of_other_routes(tmp_path, name):
    assert tx.Grid(MANY, model=name).plan(tmp_path).table["cannot_run"].item() == 0


@pytest.mark.parametrize(
    ("name", "table"), [("local/smollm2-135m", {}), ("ollama_chat/qwen3", {"num_ctx": 8192})]
)
def test_a_prompt_that_cannot_fit_has_no_minutes(tmp_path, name, table):
    long = suite(tools=[tool("a", "Does a thing. " * 12_000)])
    plan = tx.Grid(long, model=name, models={name: table}).plan(tmp_path)
    assert "do not fit in its 8,192 tokens" in plan.notes[0]
    assert repr(plan).splitlines()[1].endswith("cannot run")


def test_a_retired_model_is_named(tmp_path):
    notes = tx.Grid(suite(), model="anthropic/claude-sonnet-4-5").plan(tmp_path).notes
    assert notes[1].startswith("anthropic/claude-sonnet-4-5 was retired on 2026-11-30")
    mini = Model.parse("openai/gpt-4.1-mini")
    assert "will be retired on 2027-01-14" in obstacles.retirement(mini, date(2027, 1, 4))
    assert obstacles.retirement(mini, date(2026, 1, 4)) is None


def test_an_unknown_price_is_named_with_its_remedy(tmp_path):
    made = tx.Grid(suite(), model="azure/my-deployment")
    assert "has no known price, so a run stops. Give its prices" in made.plan(tmp_path).notes[1]
