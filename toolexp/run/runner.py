"""Playing all of a grid's trials, concurrently."""

import asyncio
import gc
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from toolexp.grid.design import Trial
from toolexp.llm.model import Model
from toolexp.llm.request import Reply, Request
from toolexp.run.episode import Episode, Player

if TYPE_CHECKING:
    from toolexp.llm.gateway import Gateway
    from toolexp.run.cluster import Cluster

STREAM = ContextVar("stream", default=0)
"""The stream that the current trial is in. Whole menus are dealt to streams, one for a worker."""
_USUAL_GC = gc.get_threshold()


class Line:
    """The road to the models, opened at the first cache miss so that replays never load litellm."""

    def __init__(self, max_cost: float, notify: Callable[[str], None]) -> None:
        self._max_cost, self.notify = max_cost, notify
        self._gateway: Gateway | None = None
        self._announced: set[Model] = set()
        self.cluster: Cluster | None = None
        self.answered = 0

    @property
    def spent(self) -> float:
        return self._gateway.spent if self._gateway else 0.0

    @property
    def open(self) -> bool:
        return self._gateway is not None

    def streams(self, model: Model) -> int:
        return self.cluster.streams(model) if self.cluster else 1

    async def send(self, request: Request) -> Reply:
        model, cluster = request.model, self.cluster
        if self._gateway is None:
            from toolexp.llm.gateway import Gateway

            remote = (cluster.attempt, cluster.preview) if cluster else ()
            self._gateway = Gateway(self._max_cost, self.notify, *remote)
        if cluster and model.embedded:  # its limit of one request is for each machine
            request = replace(request, model=replace(model, concurrency=self.streams(model)))
        elif not cluster and model not in self._announced:
            self._announced.add(model)
            self._gateway.announce([model])
            await asyncio.sleep(0)  # the other models name their keys before anything is sent
        reply = await self._gateway.send(request)
        self.answered += 1
        return reply


async def play_all(
    player: Player,
    done: Callable[[Episode], None],
    streams: Callable[[Model], int] = lambda _: 1,
) -> None:
    """Play every trial, and hand each episode to `done` as it ends."""

    async def work(first: int, dealt: list[Iterator[Trial]]) -> None:
        for turn in range(first, first + len(dealt)):  # its own stream, then what the rest leave
            STREAM.set(stream := turn % len(dealt))
            for count, trial in enumerate(dealt[stream], 1):
                done(await player.play(trial))
                if count % 256 == 0:  # cache hits never wait, so make room for an interrupt
                    await asyncio.sleep(0)

    # The embedded models share one queue, since a machine holds one of them at a time.
    embedded = [model for model in player.design.models if model.embedded]
    queues = [[model] for model in player.design.models if not model.embedded]
    gc.set_threshold(50_000)  # at the usual 700, collections take a large part of a run
    try:
        async with asyncio.TaskGroup() as tasks:
            for models in filter(None, [*queues, embedded]):
                menus = chain.from_iterable(map(player.design.by_menu, models))
                count, width = streams(models[0]), models[0].concurrency
                dealt = [chain.from_iterable(menus) for _ in range(count)]
                # Spare tasks keep the model busy while others wait on a tool or a prompt cache.
                # There are none where order matters, or a slow worker could take every turn.
                for i in range(4 * width if count == 1 < width else max(width, count)):
                    tasks.create_task(work(i, dealt))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    finally:
        gc.set_threshold(*_USUAL_GC)
