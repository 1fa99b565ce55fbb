"""Running the user's Python functions as tools. A call that has a result is never made again."""

import asyncio
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from toolexp.background import in_thread
from toolexp.errors import InputError, unknown
from toolexp.grid.tool_results import as_text, error
from toolexp.hashing import digest
from toolexp.llm.keys import scrub
from toolexp.llm.request import Failure
from toolexp.run.store import Entry, Store, encodable, refusal_key

Function = Callable[..., Any]


def irreversible(function: Function) -> Function:
    """Mark a tool whose effect cannot be undone: it runs only if `approve` agrees."""

    @wraps(function)
    def marked(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    marked.__dict__["irreversible"] = True
    return marked


def by_name(
    functions: Iterable[Function] | Mapping[str, Function], tools: Collection[str]
) -> dict[str, Function]:
    """The functions under the names of the tools that they stand for."""
    named = dict(
        functions if isinstance(functions, Mapping) else ((f.__name__, f) for f in functions)
    )
    for name, function in named.items():
        if name not in tools:
            raise InputError(f"functions: {unknown('tool', name, tools)}")
        if not callable(function):
            raise InputError(f"functions: {name} is not a function")
    return named


@dataclass
class Functions:
    """The functions of a run. Their results are stored under the call that they answer."""

    named: Mapping[str, Function] = field(default_factory=dict)
    approve: Function | None = None
    timeout: float = 30

    def __post_init__(self) -> None:
        self._asking = asyncio.Lock()
        self._failed: dict[str, str] = {}

    async def result(
        self, store: Store, key: str, name: str, arguments: dict[str, Any], offline: bool
    ) -> str | None:
        """A call's result, or None if its tool has no function and the recording no result."""
        # A recording comes first, and what another run's function said is not this grid's result.
        if name not in self.named:
            entry = _stored(store.recorded, key)
        elif offline:
            if not (entry := _stored(store.recorded, key) or _stored(store.get, key)):
                raise Failure("missing", f"offline, and no result of {name} is stored")
        else:
            try:
                entry = await store.once(key, lambda: self._run(store, key, name, arguments))
            except _Failed as failed:
                self._failed[key] = failed.result
                entry = _keep_failure(store, key, failed.result)
        return str(entry["result"]) if entry else None

    async def _run(self, store: Store, key: str, name: str, arguments: dict[str, Any]) -> Entry:
        if key in self._failed:  # episodes that share a call share its failure
            raise _Failed(self._failed[key])
        function = self.named[name]
        if once_only := getattr(function, "irreversible", False):
            started = digest([key, "started"])
            if store.get(started):
                return {"result": error(f"{name} was interrupted, and may have taken effect")}
            async with self._asking:  # one question at a time, since a person may be answering
                agreed = self.approve and await _call(self.approve, name, deepcopy(arguments))
            if agreed is not True:
                raise _Failed(error(f"{name} was not approved to run"))
            store.put(started, {"started": name})
        limit = asyncio.timeout(self.timeout)
        try:
            async with limit:
                result = as_text(await _call(_typed(function), **deepcopy(arguments)))
        except (Exception, SystemExit) as failure:
            late = f"{name} gave no result within {self.timeout:g} s"
            raised = scrub(f"{type(failure).__name__}: {failure}")
            result = error(late if limit.expired() else raised)
            if not once_only:
                raise _Failed(result) from None
        return {"result": scrub(result, alike=False)}


def _typed(function: Function) -> Function:
    """The function, taking JSON values where its annotations ask for dates, enums or models."""
    from pydantic import validate_call

    if not inspect.isfunction(function) and not inspect.ismethod(function):
        return function
    return validate_call(config={"arbitrary_types_allowed": True})(function)


class _Failed(Exception):
    """An error for the model to read that is not final: the next run makes the call again."""

    def __init__(self, result: str) -> None:
        self.result = result


def _failures(get: Callable[[str], Entry | None], key: str) -> tuple[Entry | None, str]:
    """A call's latest failure, and the key for its next. Each key is made from the one before."""
    latest = None
    while entry := get(key := refusal_key(key)):
        latest = entry
    return latest, key


def _stored(get: Callable[[str], Entry | None], key: str) -> Entry | None:
    return get(key) or _failures(get, key)[0]


def _keep_failure(store: Store, key: str, result: str) -> Entry:
    latest, free = _failures(store.get, key)
    if latest and latest["result"] == encodable(result):
        return latest
    return store.put(free, {"result": result})


async def _call(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call a plain or async function. A thread of its own keeps a hung one from blocking any."""
    result = await in_thread(lambda: function(*args, **kwargs))
    return await result if inspect.isawaitable(result) else result
