"""What a request waits for: its turn at the model, and room under the cost cap."""

import asyncio
import time

from toolexp.llm.lost import Losses
from toolexp.llm.model import Model
from toolexp.llm.request import Failure


class _Queue:
    """Waiters go in order, and only the first watches for a change."""

    def __init__(self) -> None:
        self._turn, self._changed = asyncio.Lock(), asyncio.Event()

    async def _change(self, timeout: float | None = None) -> None:
        self._changed.clear()
        try:
            async with asyncio.timeout(timeout):
                await self._changed.wait()
        except TimeoutError:
            return


class Lane(_Queue):
    """One model's requests in flight. A 429 halves their number, and replies restore it.

    While the cost is unknown, they go one at a time.
    """

    def __init__(self, model: Model, cost_unknown: bool) -> None:
        super().__init__()
        self.cost_unknown = cost_unknown
        self.stopped = ""
        self.replies = 0
        self.unanswered = 0  # attempts in a row that were rate limited or met with silence
        self.given_up = 0  # requests in a row that ran out of retries
        self.unexplained = 0  # requests in a row that ended in an error we do not know
        self.dearest = 0.0
        self.losses = Losses()
        self._most, self._gap = model.concurrency, 60 / model.rpm if model.rpm else 0
        self._width, self._busy, self._opens = float(self._most), 0, 0.0

    async def enter(self) -> None:
        async with self._turn:
            while not self.stopped:
                if (closed := self._opens - time.monotonic()) > 0:
                    await self._change(closed)
                elif self._busy + 1 > (1 if self.cost_unknown else self._width):
                    await self._change()
                else:
                    break
            self.check()
            self._busy += 1
            self._opens = time.monotonic() + self._gap

    def leave(self) -> None:
        self._busy -= 1
        self._changed.set()

    def check(self) -> None:
        if self.stopped:
            raise Failure("error", self.stopped)

    def answered(self) -> None:
        self.replies += 1
        self.unanswered = self.given_up = self.unexplained = 0
        self.cost_unknown = False
        self._width = min(self._most, self._width + 1 / self._width)

    def back_off(self, wait: float | None) -> None:
        self._width = max(1, self._width / 2)
        self._opens = max(self._opens, time.monotonic() + (wait or 0))

    def stop(self, reason: str) -> None:
        self.stopped = reason
        self._changed.set()


class Budget(_Queue):
    """The cost cap. A request holds the most it could cost until its real cost is known."""

    def __init__(self, cap: float) -> None:
        super().__init__()
        self.cap, self.spent = cap, 0.0
        self.doubtful = 0.0  # perhaps billed: timeouts, resets, and replies that gave no usage
        self._held: list[float] = []

    @property
    def left(self) -> float:
        return self.cap - self.spent - self.doubtful

    async def hold(self, dollars: float) -> bool:
        """False when `dollars` cannot fit, whatever the requests in flight turn out to cost."""
        if dollars:
            async with self._turn:
                while self.left < dollars + sum(self._held):
                    if self.left < dollars:
                        return False
                    await self._change()
        self._held.append(dollars)
        return True

    def settle(self, held: float, cost: float | None) -> None:
        """Replace what was held by the cost. An unknown cost keeps all of it from being spent."""
        self._held.remove(held)
        if cost is None:
            self.doubtful += held
        else:
            self.spent += cost
        self._changed.set()
