"""Reading When2Call and MetaTool."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from toolexp.errors import InputError
from toolexp.suite.bfcl import Definitions
from toolexp.suite.cases import make_cases
from toolexp.suite.files import Placed, read_json, read_records
from toolexp.suite.records import read_rows
from toolexp.suite.tools import read_tools
from toolexp.suite.types import Case, Tool


def _file(path: Path, *patterns: str) -> Path:
    """`path` itself, or if it is a folder, the first file in it that fits a pattern."""
    if not path.is_dir():
        return path
    for pattern in patterns:
        if found := sorted(path.rglob(pattern)):
            return found[0]
    raise InputError(f"{path}: found no {' or '.join(patterns)}")


def read_when2call(paths: Sequence[Path]) -> tuple[dict[str, Tool], list[Case]]:
    """When2Call's test items. Asking for more and declining are both right only without a call."""
    definitions, rows = Definitions(), []
    for path in paths:
        for place, item in read_records(_file(path, "*test_mcq.jsonl", "*test_llm_judge.jsonl")):
            try:
                needed = item["correct_answer"] == "tool_call"
                row = {
                    "id": item["uuid"],
                    "query": item["question"],
                    "tools": [definitions[text] for text in item["tools"]],
                    "calls": [{"tool": definitions[item["target_tool"]].name}] if needed else [],
                    "cluster": item["source_id"],
                    "category": item["correct_answer"],
                }
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(f"{place}: not a When2Call test item ({error!r})") from None
            rows.append((place, row))
    return {}, make_cases(rows, {})


def read_metatool(paths: Sequence[Path]) -> tuple[dict[str, Tool], list[Case]]:
    """MetaTool's query files, against the tools in the `plugin_des.json` beside or above them."""
    tools: dict[str, Tool] = {}
    rows: Placed = []
    for path in paths:
        file = _file(path, "all_clean_data.csv", "queries*.csv")
        rows += [(place, _metatool_row(row)) for place, row in read_rows(file, {})]
        beside = [folder / "plugin_des.json" for folder in file.parents[:2]]
        described = read_json(next(filter(Path.is_file, beside), beside[0]))
        if not isinstance(described, dict):
            raise InputError(f"{file}: plugin_des.json must map tool names to descriptions")
        definitions = ({"name": name, "description": text} for name, text in described.items())
        tools |= {tool.name: tool for tool in read_tools(definitions)}
    # The full set repeats some queries, under the same tool or under another that is as right.
    merged: dict[str, tuple[str, dict[str, Any]]] = {}
    for place, row in rows:
        _, first = merged.setdefault(row["query"], (place, row))
        if first["tool"] != row["tool"]:
            first["tool"] += f"|{row['tool']}"
    return tools, make_cases(list(merged.values()), tools)


def _metatool_row(row: dict[str, Any]) -> dict[str, Any]:
    tool = "none" if row.get("label") == "negative" else row.get("tool", "")
    return {
        "query": str(row.get("query", "")).strip(),
        "tool": "+".join(tool) if isinstance(tool, list) else tool,
    }
