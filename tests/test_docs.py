import re
from pathlib import Path

import pytest

from tests.servers import Say, Server, tool_names

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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
