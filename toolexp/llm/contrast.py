"""Proves that each setting, and each level of a factor, makes a difference to the body."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolexp.llm import wire
from toolexp.llm.request import Failure, Menu, Request

Preview = Callable[[Request], Awaitable[dict[str, Any]]]

# Limits on calls say nothing when no call is allowed.
_ABOUT_CALLS = ("parallel_tool_calls", "strict")
_EFFORTS = ("reasoning_effort", "effort", "thinkingLevel", "think")  # in each route's words
_CONTENT = ("tools", "toolConfig", "messages", "contents", "input")  # where any key may occur
_SWITCH = {True: "thinking on, at no effort in particular", False: "none"}


class Contrast:
    """Compares bodies, once for each configuration that could come out differently."""

    def __init__(self, preview: Preview) -> None:
        self._preview = preview
        self._checked: set[Hashable] = set()
        self._verdicts: dict[Hashable, str] = {}
        self._lock = asyncio.Lock()

    async def check(self, request: Request) -> None:
        """Raise `Failure` if a setting would be lost or a rival would be sent alike."""
        key = (_shape(request), request.menu.digest, request.mode)
        if key in self._checked:
            return
        rivals = list(request.rivals())
        async with self._lock:
            if reason := await self._fault(request) or await self._twin(request, rivals):
                raise Failure("unsupported", f"{request.model.name}: {reason}")
        if rivals:  # one without them must not vouch for a like request that has some
            self._checked.add(key)

    async def _fault(self, request: Request) -> str:
        if (key := _shape(request)) not in self._verdicts:
            self._verdicts[key] = await _lost_setting(request, self._preview)
        return self._verdicts[key]

    async def _twin(self, request: Request, rivals: list[tuple[str, Request]]) -> str:
        for label, rival in rivals:
            if not _could_match(request, rival):
                continue
            menus = (request.menu.digest, rival.menu.digest)
            key = (_shape(request), _shape(rival), menus if menus[0] != menus[1] else None)
            if key not in self._verdicts:
                self._verdicts[key] = ""
                # A rival that cannot be sent is unsupported by itself, and no reason to stop.
                with suppress(Failure):
                    body = await self._preview(rival)
                    if not await self._fault(rival) and body == await self._preview(request):
                        self._verdicts[key] = _difference(request, rival, body)
            if difference := self._verdicts[key]:
                return f"this level and {label} would be the same request: {difference}"
        return ""


def _settings(request: Request) -> Mapping[str, Any]:
    if request.menu.tools and request.mode.kind != "none":
        return request.settings
    return {key: value for key, value in request.settings.items() if key not in _ABOUT_CALLS}


def _shape(request: Request) -> Hashable:
    """What litellm's treatment of a setting depends on."""
    return (
        request.model.identity,
        repr(request.settings),
        request.mode.kind,
        min(len(request.mode.tools), 2),
        min(len(request.menu.tools), 2),
        any(message["role"] == "tool" for message in request.messages),
    )


def _outline(menu: Menu) -> list[tuple[str, str]]:
    return [(tool["name"], tool.get("description") or tool["name"]) for tool in menu.tools]


def _could_match(a: Request, b: Request) -> bool:
    """Whether they differ, and only in what `wire.check` does not hold each of them to."""
    if (a.model.identity, a.mode.tools, a.messages) != (b.model.identity, b.mode.tools, b.messages):
        return False
    if a.menu.digest != b.menu.digest:
        return len(a.menu.tools) == len(b.menu.tools) and _outline(a.menu) == _outline(b.menu)
    if a.mode != b.mode:
        return bool(a.mode.tools)
    return _settings(a) != _settings(b)


def _difference(request: Request, rival: Request, body: dict[str, Any]) -> str:
    if request.menu.digest != rival.menu.digest:
        return wire.check(rival, body) or wire.check(request, body) or "the schemas arrive alike"
    ours, theirs = ({**r.settings, "tool_choice": str(r.mode)} for r in (request, rival))
    key = next(key for key in ours | theirs if ours.get(key) != theirs.get(key))
    return f"{key}={ours.get(key)} is sent like {key}={theirs.get(key)}"


async def _lost_setting(request: Request, preview: Preview) -> str:
    """Leave out each setting in turn: the body must change."""
    body = await preview(request)
    sent = list(wire.leaves(body | dict.fromkeys(_CONTENT)))
    numbers = [value for _, value in sent]
    efforts = [
        _SWITCH.get(value, value) for key, value in sent if key in _EFFORTS and value is not None
    ]
    for name, value in _settings(request).items():
        if name == "reasoning_effort" and efforts and value not in efforts:
            return f"reasoning_effort={value} would be taken as {efforts[0]}"
        others = {key: request.settings[key] for key in request.settings if key != name}
        if (name, value) == ("reasoning_effort", "none"):  # Claude's "off" is to send nothing
            others[name] = "low"
        if name == "max_tokens":  # litellm may fill in the same number
            others[name] = value + 1
        with suppress(Failure):
            if value != {} and body == await preview(replace(request, settings=others)):
                return f"{name}={value} would be lost; leave it out or choose another route"
        if name in ("temperature", "top_p", "top_k", "seed") and value not in numbers:
            return f"{name}={value} would be sent as another value"
    return ""
