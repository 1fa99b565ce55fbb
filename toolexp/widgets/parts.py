"""What the widgets share: a frame that reports errors in one line, and a few controls."""

import json
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import ipywidgets as w
import pandas as pd

from toolexp.errors import InputError
from toolexp.llm.keys import scrub
from toolexp.markup import Html, tag
from toolexp.paths import project_root

_STYLE = Html(f"<style>{Path(__file__).with_name('style.css').read_text('utf-8')}</style>")


class Panel:
    """Displays as its `widget`, or as `static()` where widgets do not run."""

    def __init__(self) -> None:
        self.message = w.HTML()
        self.widget = box("panel")
        self._worker = ThreadPoolExecutor(1)

    def lay_out(self, *children: Any) -> None:
        self.widget.children = [w.HTML(_STYLE, layout={"display": "none"}), *children]

    def say(self, text: str, kind: str = "note") -> None:
        self.message.value = text and tag("div", " ".join(text.split()), class_=f"tx-{kind}")

    def guard(self, action: Callable[..., object], *arguments: Any) -> Callable[..., None]:
        """A handler for `action`. Jupyter would hide its exception in the log console."""

        def handler(*_: Any) -> None:
            try:
                action(*arguments)
            except Exception as error:
                kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
                self.say(scrub(f"{kind}{error}"), "error")

        return handler

    def button(self, label: str, action: Callable[[], object], style: str = "") -> Any:
        button = w.Button(description=label, button_style=style)
        button.on_click(self.guard(action))
        return button

    def later(self, action: Callable[..., object], *arguments: Any) -> None:
        """Do slow work off the kernel's thread, which must stay free to hear clicks."""
        self._worker.submit(self.guard(action, *arguments))

    def wait(self) -> None:
        """Block until the work begun so far has ended."""
        self._worker.submit(lambda: None).result()

    def saver(self, label: str, default: str, write: Callable[[Path], object]) -> Any:
        """A file name and its button, which replaces a file only on a second click."""

        def save() -> None:
            path = Path(name.value.strip()).expanduser()
            if path.exists() and button.description == label:
                button.description = "Replace"
                raise InputError(f"{path} exists: replace it, or choose another name")
            button.description = label
            write(path)
            self.say(f"Saved {path}")

        name, button = w.Text(default), self.button(label, save)
        name.observe(lambda _: setattr(button, "description", label), "value")
        return box("saver", name, button)

    def static(self) -> dict[str, Any]:
        raise NotImplementedError

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        plain = f"{type(self).__name__}: run this cell in JupyterLab to use it"
        return {**self.widget._repr_mimebundle_(), "text/plain": plain, **self.static()}


class Levels:
    """A switch for each level. An `entry`, which is a text field or a dropdown, adds more."""

    def __init__(
        self,
        levels: Iterable[Any],
        on: Iterable[Any],
        changed: Callable[..., None],
        entry: Any = None,
    ) -> None:
        self.switches: dict[Any, Any] = {}
        self.widget, self._changed, self.entry = box("levels"), changed, entry
        if entry:
            entry.observe(self._add, "value")
        self.offer(levels, on)

    @property
    def chosen(self) -> list[Any]:
        return [level for level, switch in self.switches.items() if switch.value]

    def offer(self, levels: Iterable[Any], on: Iterable[Any] = ()) -> None:
        """Add the levels that are not there yet, and those `on`, which keep their order."""
        on = dict.fromkeys(on)
        ordered = iter(on)
        for place in dict.fromkeys([*levels, *on]):
            level = next(ordered) if place in on else place
            if level not in self.switches:
                self.switches[level] = w.ToggleButton(level in on, description=shown(level))
                self.switches[level].observe(self._changed, "value")
        self.widget.children = [*self.switches.values(), *filter(None, [self.entry])]

    def _add(self, change: Any) -> None:
        if level := change.new.strip():
            if isinstance(self.entry, w.Text) and level[0] not in "[{":
                with suppress(ValueError):
                    level = json.loads(level)  # a number, true or false
            self.offer([level])
            change.owner.value, self.switches[level].value = "", True


def box(kind: str, *children: Any) -> Any:
    """A container that `style.css` knows as `.tx-KIND`."""
    return w.Box(children, _dom_classes=[f"tx-{kind}"])


def field(label: str, control: Any, kind: str = "field") -> Any:
    """A control under its label or, as a `line`, beside it."""
    return box(kind, w.HTML(tag("span", label, class_="tx-label")), control)


def shown(value: Any) -> str:
    return "not set" if pd.api.types.is_scalar(value) and pd.isna(value) else str(value)


def data_file(name: str) -> str:
    """A path under the project's `data/`, as seen from the notebook."""
    return os.path.relpath(project_root() / "data" / name)
