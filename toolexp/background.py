"""One event loop on its own thread, so that blocking calls also work inside Jupyter's loop."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


@cache
def _loop() -> asyncio.AbstractEventLoop:
    # It is never closed: litellm's HTTP clients stay bound to the loop that made them.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="toolexp", daemon=True).start()
    return loop


if hasattr(os, "register_at_fork"):  # a forked child inherits the loop, but not its thread
    os.register_at_fork(after_in_child=_loop.cache_clear)


def wait(work: Coroutine[Any, Any, T], tick: Callable[[], None] = lambda: None) -> T:
    """Run `work` and return its result, calling `tick` on this thread ten times a second.

    An interrupt, or an exception from `tick`, cancels the work and lets it clean up first.
    """
    ended = threading.Event()

    async def start() -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: ended.set())
        return task

    task = asyncio.run_coroutine_threadsafe(start(), _loop()).result()
    try:
        while not ended.wait(0.1):
            tick()
    except BaseException:
        _loop().call_soon_threadsafe(task.cancel)
        ended.wait()
        raise
    return task.result()


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, whose pool hung work could fill or keep from exiting."""
    outcome = Future[T]()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except StopIteration as failure:  # which asyncio cannot pass on
            outcome.set_exception(RuntimeError(repr(failure)))
        except BaseException as failure:
            outcome.set_exception(failure)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
