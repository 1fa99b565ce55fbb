"""Tools, and cases with their right answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

THINKING = ("thinking", "redacted_thinking")  # blocks of a message that are never sent


@dataclass(frozen=True, eq=False)
class Tool:
    """One tool, as its author wrote it."""

    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON Schema of type object


@dataclass(frozen=True)
class Expected:
    """One call that a right reply makes."""

    tools: tuple[str, ...]  # any of these is right; the first is the target
    arguments: Mapping[str, Any] | None = None  # None: only the schema is checked
    after: tuple[str, ...] = ()  # tools whose results this call needs


@dataclass(frozen=True, eq=False)
class Case:
    """A conversation so far, and what a model should do next."""

    id: str
    messages: tuple[Mapping[str, Any], ...]  # OpenAI chat messages
    calls: tuple[Expected, ...] = ()
    any_call: bool = False  # a call is needed, but the labels do not say which
    tools: tuple[Tool, ...] | None = None  # the case's own menu
    cluster: str | None = None
    results: Mapping[str, Any] = field(default_factory=dict)  # what each tool returns
    answer: tuple[str, ...] = ()  # a right final answer holds one of these
    fields: Mapping[str, Any] = field(default_factory=dict)  # become columns
    broken: str | None = None  # why no reply could satisfy a public set's key
    bfcl: Any = None  # what BFCL's own checker needs

    @property
    def needs_call(self) -> bool:
        return self.any_call or bool(self.calls)

    @property
    def unanswerable(self) -> bool:
        """Whether a public set's key names a tool that the case does not offer."""
        if not self.broken or self.tools is None:
            return False
        offered = {tool.name for tool in self.tools}
        return any(offered.isdisjoint(expected.tools) for expected in self.calls)

    @property
    def target(self) -> str | None:
        """The expected tools, as `A`, `A|B` (either) or `A+B` (both)."""
        return "+".join("|".join(expected.tools) for expected in self.calls) or None

    @property
    def query(self) -> str:
        """The last thing that the user said."""
        said = (m["content"] for m in reversed(self.messages) if m["role"] == "user")
        return text_of(next(said, ""))


def text_of(content: Any) -> str:
    """A message's text, without any parts that are not text."""
    if not isinstance(content, list):
        return str(content)
    return "\n".join(part["text"] for part in content if is_text(part))


def is_text(part: Any) -> bool:
    """Whether this part of a message's content is text."""
    return isinstance(part, Mapping) and isinstance(part.get("text"), str)


def has_rules(result: Any) -> bool:
    """Whether a case's result depends on the arguments. {"when": "tomorrow"} is a plain one."""
    if not isinstance(result, Mapping):
        return False
    return "otherwise" in result or isinstance(result.get("when"), list)
