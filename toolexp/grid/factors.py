"""The factors: each one's default level, and a function that checks a level and gives its meaning.

To add a factor, add its function to `FACTORS`, its field to `Arm` and its name to `columns`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from toolexp.errors import InputError, unknown
from toolexp.grid import history
from toolexp.grid.options import Options
from toolexp.grid.retrieval import SEARCH, Retrieval, bm25
from toolexp.inputs import number
from toolexp.llm.model import Model
from toolexp.llm.request import Mode
from toolexp.local.catalog import DEFAULT
from toolexp.suite.variants import BUILTIN

UNSET = "default"
"""The level that leaves a setting to the model's table or the provider."""


@dataclass(frozen=True, eq=False)
class Arm:
    """One combination of levels, and what each of them means."""

    levels: Mapping[str, Any]
    model: Model
    tool_choice: tuple[Mode, ...]  # a schedule; `named` without a tool is the case's target
    description: str
    n_tools: int | None
    distractors: str
    order: str
    retrieval: Retrieval | None
    system: str
    history: history.History
    guard: re.Pattern[str] | None
    output: str
    settings: Mapping[str, Any]


def _pick(level: object, valid: Iterable[str], what: str = "level") -> str:
    names = list(valid)
    typed = str(level).strip()
    for name in (typed, *(name for name in names if name.casefold() == typed.casefold())):
        if name in names:
            return name
    raise InputError(unknown(what, level, names))


def _one_of(*valid: str) -> Callable[[Any, Options], str]:
    return lambda level, _: _pick(level, valid)


def _count(text: str, default: int) -> int:
    return int(number(int(text) if text.strip().isdecimal() else text or default, 1, 10_000, True))


def _model(level: Any, options: Options) -> Model:
    if not isinstance(level, str):
        raise InputError(f"{level!r} is neither a litellm model name nor a label under [models]")
    if level in options.models:
        return Model.parse(level, options.models[level])
    if "/" not in level and "did you mean" in (hint := unknown("model", level, options.models)):
        raise InputError(f"{hint} (For a litellm model, write provider/name.)")
    return Model.parse(level)


def _tool_choice(level: Any, options: Options) -> tuple[Mode, ...]:
    schedule = []
    for entry in str(level).split(","):
        word, colon, names = entry.partition(":")
        kind: Any = _pick(word, ("auto", "required", "any", "none", "named", "allowed"), "mode")
        listed = names.split("|") if colon else []
        tools = [_pick(name, options.suite.tool_names, "tool") for name in listed]
        fits = {"named": len(tools) <= 1, "allowed": len(tools) >= 1}
        if not fits.get(kind, not tools):
            raise InputError(f"{entry!r} is no mode; name tools as named:TOOL or allowed:A|B")
        schedule.append(Mode("required" if kind == "any" else kind, tuple(dict.fromkeys(tools))))
    if len(schedule) > options.max_steps:
        raise InputError(f"the schedule {level!r} needs max_steps of at least {len(schedule)}")
    return tuple(schedule)


def _description(level: Any, options: Options) -> str:
    return _pick(level, [*BUILTIN, *options.variants])


def _n_tools(level: Any, options: Options) -> int | None:
    held = len(options.suite.tools)
    if level == "all":  # which has no one size where cases bring their own tools
        return None if any(case.tools is not None for case in options.suite.cases) else held
    size = int(number(level, 1, whole=True))
    if not held:
        raise InputError("these cases bring their own tools; set pool = true under [suite]")
    if size > held:
        raise InputError(f"{size} tools are more than the catalogue holds; the most is {held}")
    return size


def _retrieval(level: Any, options: Options) -> Retrieval | None:
    """`none`, `bm25:K` or just `K`, `NAME:K` for a function, or `deferred:K`."""
    word, _, k = (f"bm25:{level}" if isinstance(level, int) else str(level)).partition(":")
    name = _pick(word, ["none", "bm25", "deferred", *options.retrievers], "retriever")
    if name == "deferred" and options.max_steps < 2:
        raise InputError("deferred loading needs max_steps of at least 2")
    if name == "deferred" and SEARCH.name in options.suite.tool_names:
        raise InputError(f"deferred loading adds {SEARCH.name}; rename the suite's tool")
    rank = options.retrievers.get(name, bm25)
    return None if name == "none" else Retrieval(rank, _count(k, 5), name == "deferred")


def _system(level: Any, options: Options) -> str:
    texts = {"none": "", **options.systems}
    return texts[_pick(level, texts)]


def _history(level: Any, options: Options) -> history.History:
    """`KIND`, then optionally `:TURNS` and `+OPTION`."""
    first, plus, option = str(level).partition("+")
    word, _, count = first.partition(":")
    kind = _pick(word, history.KINDS, "history")
    turns = 0 if kind == "none" else _count(count, 2)
    for case in options.suite.cases if turns else ():
        if (found := len(options.tasks.before(case, turns))) < turns:
            raise InputError(
                f"{level!r} needs {turns} earlier tasks, and the other cases make {found}: "
                "give history_cases, whose calls spell out their arguments"
            )
    return history.History(kind, turns, _pick(option, history.OPTIONS, "option") if plus else None)


def _guard(level: Any, options: Options) -> re.Pattern[str] | None:
    keywords = options.guards.get(_pick(level, ["none", *options.guards]))
    if not keywords:
        return None
    # A keyword is a whole word, except in scripts that put no spaces between words.
    either = "|".join(map(re.escape, keywords))
    return re.compile(rf"(?<![a-z0-9À-ԯ])(?:{either})(?![a-z0-9À-ԯ])", re.IGNORECASE)


def _switch(level: Any, _: Options) -> bool:
    return _pick(level, ("true", "false")) == "true"


def _sampling(low: float, high: float, level: Any, _: Options, whole: bool = False) -> float:
    return number(level, low, high, whole)


FACTORS: dict[str, tuple[Any, Callable[[Any, Options], Any]]] = {
    "model": (DEFAULT, _model),
    "tool_choice": ("auto", _tool_choice),
    "description": ("original", _description),
    "n_tools": ("all", _n_tools),
    "distractors": ("random", _one_of("random", "similar")),
    "order": ("shuffled", _one_of("shuffled", "reversed", "listed")),
    "retrieval": ("none", _retrieval),
    "system": ("none", _system),
    "history": ("none", _history),
    "guard": ("none", _guard),
    "output": ("none", _one_of("none", "tool", "response_format", "prompt")),
}

SETTINGS: dict[str, tuple[Any, Callable[[Any, Options], Any]]] = {
    "parallel_tool_calls": (True, _switch),
    "strict": (False, _switch),
    "temperature": (UNSET, partial(_sampling, 0, 2)),
    "top_p": (UNSET, partial(_sampling, 0, 1)),
    "top_k": (UNSET, partial(_sampling, 0, 10**6, whole=True)),
    "max_tokens": (UNSET, partial(_sampling, 1, 10**7, whole=True)),
    "reasoning_effort": (
        UNSET,
        _one_of("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    ),
    "frequency_penalty": (UNSET, partial(_sampling, -2, 2)),
    "presence_penalty": (UNSET, partial(_sampling, -2, 2)),
}
"""Factors whose level goes to the model as a parameter of the same name."""

DEFAULTS = {name: level for name, (level, _) in (FACTORS | SETTINGS).items()}
