"""Asking a model plain questions, as drafting cases and judging answers do."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolexp.errors import InputError
from toolexp.experiment import Grid
from toolexp.suite.suite import Suite
from toolexp.suite.types import Case


def ask(
    prompts: Mapping[str, str], model: str, results: str | Path | None = None, **grid: Any
) -> dict[str, str | None]:
    """A model's reply to each prompt, with no tools, through the cache. None if it was cut off."""
    cases = (Case(id, ({"role": "user", "content": p},), tools=()) for id, p in prompts.items())
    offline = grid.pop("offline", False)
    trials = Grid(Suite("prompts", {}, tuple(cases)), model=model, **grid).run(results, offline)
    if len(failed := trials[~trials["status"].isin(["ok", "truncated"])]):
        raise InputError(
            f"{model} left {len(failed)} prompts unanswered: {failed['reason'].iloc[0]}"
        )
    rows = zip(trials["case"], trials["text"], trials["status"], strict=True)
    return {id: text if status == "ok" else None for id, text, status in rows}
