"""The results that a case gives its tools, as the text that a model reads."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from toolexp.inputs import many
from toolexp.suite.arguments import mismatch
from toolexp.suite.types import Case, has_rules


def fixed_result(case: Case, name: str, arguments: Mapping[str, Any]) -> str:
    """What the case says that a call returns. A tool that it leaves out just succeeds."""
    result = case.results.get(name, {"status": "ok"})
    if not has_rules(result):
        return as_text(result)
    for rule in many(result["when"]):
        if not mismatch(rule["arguments"], arguments):
            return as_text(rule["result"])
    if "otherwise" in result:
        return as_text(result["otherwise"])
    return error("nothing was found for these arguments")


def as_text(result: Any) -> str:
    if isinstance(result, str):
        return result
    return json.dumps(
        result, ensure_ascii=False, default=partial(to_jsonable_python, fallback=_plain)
    )


def error(message: str) -> str:
    return as_text({"error": message})


def is_error(result: str) -> bool:
    """Whether a result is a JSON object with an `error` that is set, or MCP's `isError`."""
    if 'rror"' not in result:
        return False
    try:
        value = json.loads(result)
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict) and bool(value.get("error") or value.get("isError"))


def _plain(value: Any) -> Any:
    """A table or an array in full, where printing would cut it short."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return value.tolist() if hasattr(value, "tolist") else str(value)
