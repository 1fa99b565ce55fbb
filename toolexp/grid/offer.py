"""Tools as one trial shows them, and the way between the suite's names and those sent."""

from collections.abc import Iterable, Mapping

from toolexp.llm.request import Failure, Menu, Message, Mode
from toolexp.suite.names import portable
from toolexp.suite.types import Tool


class Offer:
    """An ordered menu. `tools` maps the suite's name of each tool to the tool as shown."""

    def __init__(self, tools: Mapping[str, Tool], sent: Mapping[str, str] | None = None) -> None:
        if sent is None:
            safe = portable([tool.name for tool in tools.values()])
            sent = {name: safe[tool.name] for name, tool in tools.items()}
        self.tools, self._sent = tools, sent
        self.names = {sent[name]: name for name in tools}  # as sent → the suite's
        self.positions = {name: i for i, name in enumerate(tools)}
        self.menu = Menu(tuple(_definition(sent[name], tool) for name, tool in tools.items()))

    def only(self, names: Iterable[str]) -> "Offer":
        """A part of this menu, in the same order and under the same names."""
        kept = sorted(set(names), key=self.positions.__getitem__)
        return Offer({name: self.tools[name] for name in kept}, self._sent)

    def sent(self, name: str) -> str:
        """The name under which a tool is sent, whether or not it is on offer."""
        return self._sent.get(name) or portable([name])[name]

    def mode(self, mode: Mode) -> Mode:
        """The mode in the names that are sent."""
        if not self.tools and mode.kind not in ("auto", "none"):
            raise Failure("unsupported", f"tool_choice={mode} needs a tool, and none is on offer")
        for name in mode.tools:
            if name not in self.tools:
                raise Failure("unsupported", f"tool_choice names {name}, which is not on offer")
        return Mode(mode.kind, tuple(map(self.sent, mode.tools))) if mode.tools else mode

    def message(self, message: Message) -> Message:
        """A suite's message, with any calls in it under the names that are sent."""
        if not message.get("tool_calls"):
            return message
        calls = [
            {**call, "function": {**call["function"], "name": self.sent(call["function"]["name"])}}
            for call in message["tool_calls"]
        ]
        return {**message, "tool_calls": calls}


def _definition(name: str, tool: Tool) -> dict[str, object]:
    described = {"description": tool.description} if tool.description else {}
    return {"name": name, **described, "parameters": tool.parameters}
