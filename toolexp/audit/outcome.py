"""What a check found, for a terminal and for a pull request."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from toolexp.report.tables import encode, escape_markdown

_LISTED = 30  # rows of a table
_WIDTH = 70  # characters of a cell


class Section(NamedTuple):
    title: str
    table: pd.DataFrame

    def shortened(self) -> "Section":
        cut = f" (the first {_LISTED})" if len(self.table) > _LISTED else ""
        cells = self.table.head(_LISTED).astype(object).fillna("").map(_cell)
        return Section(self.title + cut, cells)


def _cell(value: object) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= _WIDTH else f"{text[: _WIDTH - 1]}…"


@dataclass
class Check:
    """True if the check passed; otherwise `problems` say why not.

    `summary` is `summarize`'s table, and `failures` the `trials` that failed. With a baseline,
    `change` has a row for each arm and `tools` one for each arm and tool, `newly_failing` has the
    trials that were right before, and `unprotected` names the tools that could die unnoticed.
    """

    trials: pd.DataFrame
    summary: pd.DataFrame
    failures: pd.DataFrame
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    change: pd.DataFrame | None = None
    tools: pd.DataFrame | None = None
    newly_failing: pd.DataFrame | None = None
    unprotected: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.passed

    def _shown(self) -> list[Section]:
        return [section.shortened() for section in self.sections if len(section.table)]

    def __repr__(self) -> str:
        tables = [f"{title}\n{table.to_string(index=False)}" for title, table in self._shown()]
        verdict = "\n".join(f"FAILED: {problem}" for problem in self.problems) or "PASSED"
        return "\n\n".join([*tables, *self.notes, verdict])

    def markdown(self) -> str:
        """The same for a pull request, with the verdict first."""
        parts = [f"## Tool choice: {'passed' if self.passed else 'failed'}"]
        if self.problems:
            parts.append("\n".join(f"- {escape_markdown(problem)}" for problem in self.problems))
        for title, table in self._shown():
            parts += [f"**{escape_markdown(title)}**", encode(table, ".md").decode().rstrip()]
        parts += map(escape_markdown, self.notes)
        # A zero-width space keeps a query's @name from notifying anyone.
        return "\n\n".join(parts).replace("@", "@\u200b") + "\n"
