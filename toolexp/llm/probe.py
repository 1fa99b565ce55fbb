"""A dozen cheap requests that show which modes a model is sent, and which it obeys."""

import asyncio
import json
import sys
from collections.abc import Callable
from typing import Any

import jsonschema_rs
import pandas as pd

from toolexp.background import wait
from toolexp.llm.gateway import Gateway
from toolexp.llm.model import Model
from toolexp.llm.request import Failure, Menu, Mode, Reply, Request, obeys

_CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Oslo", "Lima"]}},
    "required": ["city"],
    "additionalProperties": False,
}
MENU = Menu(
    tuple(
        {"name": f"get_{topic}", "description": f"Gets a city's {topic}.", "parameters": _CITY}
        for topic in ("weather", "time", "population")
    )
)
_WEATHER = ("What is the weather in Oslo?", "Look up the weather in Lima.")
_BOTH = ("What is the weather in Oslo and in Lima?", "Get the weather and the time in Lima.")
# Each query tempts the model to break the mode.
CHECKS: dict[str, tuple[Mode, dict[str, Any], tuple[str, ...]]] = {
    "auto": (Mode("auto"), {}, _WEATHER[:1]),
    "required": (Mode("required"), {}, ("Hello!", "What is 2 + 2?")),
    "none": (Mode("none"), {}, _WEATHER),
    "named": (Mode("named", ("get_time",)), {}, _WEATHER),
    "allowed": (Mode("allowed", ("get_time", "get_population")), {}, _WEATHER),
    "parallel_tool_calls=false": (Mode("auto"), {"parallel_tool_calls": False}, _BOTH),
    "strict=true": (Mode("auto"), {"strict": True}, ("Look up the weather in Cairo.",)),
}


def probe(
    model: str | Model,
    max_cost: float = 1.0,
    notify: Callable[[str], None] = lambda line: print(line, file=sys.stderr),
    **table: Any,
) -> pd.DataFrame:
    """One row a mode, with `sent`, `obeyed` and a `reason`. Nothing is cached.

    Further keywords are those of a `[models]` table, such as `api_base`.
    `sent` or `obeyed` is null where the replies cannot tell. A dozen replies can show that a mode
    is broken, but not that it is always kept.
    """
    model = Model.parse(model, table) if isinstance(model, str) else model
    gateway = Gateway(max_cost, notify)
    gateway.announce([model])

    async def rows() -> list[tuple[bool | None, bool | None, str]]:
        return await asyncio.gather(*(_row(gateway, model, name) for name in CHECKS))

    found = pd.DataFrame(wait(rows()), columns=["sent", "obeyed", "reason"])
    found.insert(0, "mode", list(CHECKS))
    return found.astype({"sent": "boolean", "obeyed": "boolean"})


async def _row(gateway: Gateway, model: Model, name: str) -> tuple[bool | None, bool | None, str]:
    mode, settings, queries = CHECKS[name]
    verdicts = []
    for query in queries:
        messages = [{"role": "user", "content": query}]
        request = Request(model, messages, MENU, mode, {**model.settings, **settings})
        try:
            verdicts.append(_judge(request, await gateway.send(request)))
        except Failure as failure:
            return (False if failure.status == "unsupported" else None), None, failure.reason
    known = [verdict for verdict, _ in verdicts if verdict is not None]
    obeyed = all(known) if known else None
    return True, obeyed, "; ".join(dict.fromkeys(seen for _, seen in verdicts))


def _judge(request: Request, reply: Reply) -> tuple[bool | None, str]:
    if reply.malformed:
        return (None if obeys(request, reply) else False), "made a malformed call"
    if not reply.calls:
        if reply.stop_reason == "length" and reply.text.lstrip()[:1] in "<[{":  # no prose yet
            return None, "used up max_tokens before it answered"
        untested = request.settings.keys() & {"parallel_tool_calls", "strict"}
        return None if untested else obeys(request, reply), "made no call"
    called = f"called {', '.join(call.name for call in reply.calls)}"
    if request.settings.get("strict"):
        try:
            for call in reply.calls:
                jsonschema_rs.validate(_CITY, json.loads(call.arguments))
        except ValueError:  # not JSON, or not valid
            return False, f"{called} with arguments that break the schema"
    return obeys(request, reply), called
