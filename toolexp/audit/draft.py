"""Having a model draft cases for tools that have none."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from toolexp.asking import ask
from toolexp.errors import InputError
from toolexp.inputs import number
from toolexp.report.tables import export
from toolexp.suite.similarity import similarity
from toolexp.suite.suite import Suite
from toolexp.suite.tools import read_tools
from toolexp.suite.types import Tool

_PROMPT = """An assistant has this tool.
Name: {tool.name}
Description: {tool.description}
Parameters: {parameters}

Write {count} different messages that a person might send to the assistant, each of which needs \
this tool{rivals}. Use everyday words, include the details that the tool needs, and do not name \
the tool. Reply with a numbered list, one message a line."""
_ITEM = re.compile(r"^\s*(?:\d+[.)]|[-*•])\s+(.+)$", re.MULTILINE)


def draft_cases(
    tools: Any, model: str, path: str | Path | None = None, per_tool: int = 5, **run: Any
) -> pd.DataFrame:
    """Up to `per_tool` model-labelled queries for each tool, to review before use.

    Given a Suite, only its tools without cases are drafted for. `path` is a new CSV to write.
    Other keywords (`models`, `results`, `max_cost`) are those of `ask`.
    """
    count = int(number(per_tool, 1, 100, whole=True, name="per_tool"))
    if path is not None and Path(path).exists():
        raise InputError(f"{path} exists, and may hold your edits; choose a new file")
    suite = tools if isinstance(tools, Suite) else None
    catalogue = list(suite.tools.values()) if suite else read_tools(tools)
    covered = {n for case in (suite.cases if suite else ()) for e in case.calls for n in e.tools}
    prompts = {
        tool.name: _prompt(tool, count, [catalogue[i] for i in (-alike).argsort(kind="stable")[:4]])
        for tool, alike in zip(catalogue, similarity(catalogue), strict=True)
        if tool.name not in covered
    }
    if not prompts:
        raise InputError("every tool has cases already")
    rows = [
        (f"{name}-draft-{i}", query, name, f"model-labelled ({model})")
        for name, queries in _queries(ask(prompts, model, **run)).items()
        for i, query in enumerate(queries[:count], 1)
    ]
    drafts = pd.DataFrame(rows, columns=["id", "query", "tool", "labels"])
    drafts.attrs["without"] = sorted(prompts.keys() - set(drafts["tool"]))
    if path is not None:
        export(drafts, path)
    return drafts


def _prompt(tool: Tool, count: int, nearest: Sequence[Tool]) -> str:
    others = ", ".join(other.name for other in nearest if other is not tool)
    parameters = json.dumps(tool.parameters.get("properties", {}), ensure_ascii=False)
    rivals = f" rather than {others}" if others else ""
    return _PROMPT.format(tool=tool, parameters=parameters, count=count, rivals=rivals)


def _queries(replies: Mapping[str, str | None]) -> dict[str, list[str]]:
    return {
        name: list(dict.fromkeys(item.strip().strip('"“”') for item in _ITEM.findall(text or "")))
        for name, text in replies.items()
    }
