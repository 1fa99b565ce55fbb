"""The playground: one query at a time, with each decision beside the one before."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import ipywidgets as w
import pandas as pd

from toolexp.errors import InputError, unknown
from toolexp.experiment import Grid
from toolexp.local.catalog import MODELS
from toolexp.markup import Html, card, table, tag
from toolexp.suite.files import read_records
from toolexp.suite.suite import Suite
from toolexp.transcripts import transcript
from toolexp.widgets.parts import Levels, Panel, box, data_file, field


class Playground(Panel):
    """Try queries on a suite's tools: those named in `tools`, or else the first four.

    `models` are labelled tables, as under `[models]`. Kept cases are added to the JSON Lines file
    `cases`. `edits` holds the changed descriptions, ready to be a level under `descriptions`.
    """

    def __init__(
        self,
        suite: Suite | None = None,
        *,
        tools: Sequence[str] | None = None,
        models: Mapping[str, Mapping[str, Any]] | None = None,
        cases: str | Path | None = None,
        results: str | Path | None = None,
    ) -> None:
        super().__init__()
        suite = suite or Suite.load(builtin="workplace")
        self._tools, self._models, self._results = suite.tools, models or {}, results
        self._cases = Path(cases or data_file("playground.jsonl"))
        names = list(tools or list(suite.tools)[:4])
        if not suite.tools:
            raise InputError("these cases bring their own tools; load the suite with pool=True")
        if strangers := [name for name in names if name not in suite.tools]:
            raise InputError(unknown("tool", strangers[0], suite.tools))
        if self._cases.suffix.lower() != ".jsonl":
            raise InputError(f"{self._cases}: cases are kept as JSON Lines, in a .jsonl file")
        fitting = (c.query for c in suite.cases if c.calls and c.calls[0].tools[0] in names)
        self.edits: dict[str, str] = {}
        self._last: dict[str, Any] = {}
        self._card = ""
        self.query = w.Textarea(next(fitting, ""), rows=2, placeholder="What the user says")
        self.model = w.Dropdown(options=list(dict.fromkeys([*self._models, *MODELS])))
        self.mode = w.Dropdown(options=["auto", "required", "none", "named"])
        more = w.Dropdown(options=[("add…", ""), *((name, name) for name in suite.tools)])
        self.menu = Levels((), names, self._list_tools, more)
        self.tool, self.label = w.Dropdown(), w.Dropdown(options=["none", *suite.tools], value=None)
        self.description = w.Textarea(rows=3)
        self.ask = self.button("Ask", self._ask, "primary")
        self.keep = self.button("Keep as a case", self._keep)
        self.decisions = w.HTML()
        self.tool.observe(self._show_tool, "value")
        self.description.observe(self._edit, "value")
        self.query.observe(lambda _: setattr(self.label, "value", None), "value")
        self._list_tools()
        self.lay_out(
            box(
                "lines",
                field("Query", self.query, "line"),
                field("Tools", self.menu.widget, "line"),
                field("Description of", box("stack", self.tool, self.description), "line"),
            ),
            box(
                "row",
                *(field("Model", self.model), field("tool_choice", self.mode), self.ask),
                box("saver", field("Right answer", self.label), self.keep),
            ),
            self.message,
            self.decisions,
        )

    def static(self) -> dict[str, Any]:
        rows = [("query", self.query.value), *self._menu().items()]
        return {"text/html": card("Playground (run this cell in JupyterLab to ask)", table(rows))}

    def _menu(self) -> dict[str, str]:
        return {n: self.edits.get(n, self._tools[n].description) for n in self.menu.chosen}

    def _list_tools(self, *_: Any) -> None:
        names, current = self.menu.chosen, self.tool.value
        self.tool.options = names
        self.tool.value = current if current in names else next(iter(names), None)

    def _show_tool(self, *_: Any) -> None:
        self.description.value = self._menu().get(self.tool.value, "")

    def _edit(self, change: Any) -> None:
        if name := self.tool.value:
            self.edits[name] = change.new
            if change.new == self._tools[name].description:
                del self.edits[name]

    def _query(self) -> str:
        if not (query := str(self.query.value).strip()):
            raise InputError("type a query first")
        return query

    def _ask(self) -> None:
        query, menu, model = self._query(), self._menu(), self.model.value
        mode = f"named:{self.tool.value}" if self.mode.value == "named" else self.mode.value
        tools = [replace(self._tools[name], description=text) for name, text in menu.items()]
        suite = Suite.load(tools=tools, cases=[{"query": query, "calls": []}])
        grid = Grid(suite, model=model, models=self._models, tool_choice=mode, order="listed")
        asked = {"query": query, "model": model, "tool_choice": mode, "tools": ", ".join(menu)}
        asked |= {f"{name} (edited)": text for name, text in menu.items() if name in self.edits}
        self.ask.disabled = True
        self.say(f"Asking {model}…")
        self.later(self._decide, grid, asked)

    def _decide(self, grid: Grid, asked: dict[str, str]) -> None:
        try:
            trial = grid.run(self._results, progress=False, notify=self.say).iloc[0]
        finally:
            self.ask.disabled = False
        if trial["status"] != "ok":
            raise InputError(f"{trial['status']}: {trial['reason']}")
        last = self._last or asked
        rows = [(k, tag("mark", v) if last.get(k) != v else v) for k, v in asked.items()]
        now = _decision(
            trial, transcript(trial, results=self._results).lines, rows, grid.suite.tools
        )
        before = Html(self._card) or tag("p", "Change something and ask again.", class_="tx-note")
        sides = (("Now", now), ("Before", before))
        cards = (tag("div", tag("span", side, class_="tx-label"), body) for side, body in sides)
        self.decisions.value = tag("div", *cards, class_="tx-cards")
        self._last, self._card = asked, now
        unlabelled = self.label.value is None and self.query.value.strip() == asked["query"]
        called = trial["tools_called"] or (None if trial["outcome"] == "malformed" else "none")
        if unlabelled and called in self.label.options:
            self.label.value = called
        self.say("")

    def _keep(self) -> None:
        path, query, tool = self._cases, self._query(), self.label.value
        if tool is None:
            raise InputError("choose the right answer first")
        before = path.read_text("utf-8") if path.exists() else ""
        if before and any(case.get("query") == query for _, case in read_records(path)):
            raise InputError(f"{path} already holds this query")
        case = {"query": query, "calls": [] if tool == "none" else [{"tool": tool}]}
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            if before and not before.endswith("\n"):
                file.write("\n")
            file.write(json.dumps(case, ensure_ascii=False) + "\n")
        self.say(f"Kept in {path}, with the right answer {tool}.")


def _decision(
    trial: "pd.Series[Any]", lines: list[tuple[str, str]], asked: list[Any], menu: Iterable[str]
) -> Html:
    title = f"Calls {trial['tools_called']}" if trial["tools_called"] else "Calls no tool"
    rows: list[Any] = [("reply", what) for who, what in lines if who == "model"]
    rows += [(who, tag("code", what)) for who, what in lines if who == "call"]
    if pd.notna(chance := trial.get("p_call")):
        bar = tag("progress", value=f"{chance:.3f}")
        rows.insert(
            0, ("p_call", tag("span", bar, f"{chance:.3f}", title="probability of calling"))
        )
    title = "A malformed call" if trial["outcome"] == "malformed" else title
    if not set(filter(None, trial["tools_called"].split("+"))) <= set(menu):
        title += " (not on offer)"
    return card(title + ("" if trial["obeyed"] else ", against the mode"), table(rows + asked))
