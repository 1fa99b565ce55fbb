import json
import re
from datetime import date
from pathlib import Path

import pytest

from tests.servers import Say, Server, tool_names
from toolexp.llm import listing, obstacles
from toolexp.llm.model import Model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASE = date(2027, 1, 4)
CITED = {"gpt-4o-2024-11-20", "grok-4-0709"}  # as the source of published replies


def test_the_episodes_page_runs(tmp_path, monkeypatch, capsys):
    def script(body):
        results = [m["content"] for m in body["messages"] if m["role"] == "tool"]
        if results and body["tool_choice"] == "auto":
            return Say(f"The result is {results[-1]}.")
        if results:
            return Say(calls=[("multiply", {"a": float(results[0]), "b": 0.15})])
        return Say(calls=[(min(tool_names(body)), {"ticker": "ACME"})])

    page = (ROOT / "docs/episodes.md").read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    names = {}
    with Server(script) as server:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("OPENAI_API_BASE", f"{server.url}/v1")
        exec(code.replace("local/smollm2-1.7b", "openai/scripted"), names)
    assert list(names["trials"]["answer_correct"]) == [False, True]
    assert server.requests[-1]["messages"][-1]["content"] == "sold"
    assert "verdict  correct" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def retiring(text):
    """A line for each model in `text` that litellm retires within three months of the release."""
    words = set(re.findall(r"\w[\w./:-]*[-./]\w+", text)) - CITED
    names = [word for word in words if {word, word.split("/")[-1]} & listing.table().keys()]
    models = [Model.parse(name) for name in sorted(names) if "://" not in name]
    return list(filter(None, (obstacles.retirement(model, RELEASE) for model in models)))


def test_a_retiring_model_is_found_however_it_is_named():
    text = '`gpt-4o`, model=["openai/responses/gpt-5"], --model gemini/gemini-2.5-flash. gpt-6-sol'
    assert len(retiring(text)) == 3


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=lambda page: page.name
)
def test_no_page_names_a_model_that_is_about_to_be_retired(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        text = "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
    assert retiring(text) == []
