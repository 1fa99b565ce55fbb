"""Playing all of a grid's trials, concurrently."""

import asyncio
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from toolexp.grid.design import Trial
from toolexp.llm.model import Model
from toolexp.llm.request import Reply, Request
from toolexp.run.episode import Episode, Player

if TYPE_CHECKING:
    from toolexp.llm.gateway import Gateway


class Line:
    """The road to the models, opened at the first cache miss so that replays never load litellm."""

    def __init__(
        self, max_cost: float, notify: Callable[[str], None], transport: Any = None
    ) -> None:
        self._arguments = (max_cost, notify, transport)
        self._gateway: Gateway | None = None
        self._announced: set[Model] = set()
        self.answered = 0

    @property
    def spent(self) -> float:
        return self._gateway.spent if self._gateway else 0.0

    @property
    def open(self) -> bool:
        return self._gateway is not None

    async def send(self, request: Request) -> Reply:
        if self._gateway is None:
            from toolexp.llm.gateway import Gateway

            self._gateway = Gateway(*self._arguments)
        if request.model not in self._announced:
            self._announced.add(request.model)
            self._gateway.announce([request.model])
            await asyncio.sleep(0)  # the other models name their keys before anything is sent
        reply = await self._gateway.send(request)
        self.answered += 1
        return reply


async def play_all(player: Player, done: Callable[[Episode], None]) -> None:
    """Play every trial, and hand each episode to `done` as it ends."""

    async def work(trials: Iterator[Trial]) -> None:
        for count, trial in enumerate(trials, 1):
            done(await player.play(trial))
            if count % 256 == 0:  # cache hits never wait, so make room for an interrupt
                await asyncio.sleep(0)

    try:
        async with asyncio.TaskGroup() as workers:
            for model in player.design.models:
                trials = player.design.trials(model)
                # Spare workers keep the model busy while others wait on a tool or a prompt
                # cache. A model that takes one request at a time gets them strictly in order.
                for _ in range(1 if model.concurrency == 1 else 4 * model.concurrency):
                    workers.create_task(work(trials))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
