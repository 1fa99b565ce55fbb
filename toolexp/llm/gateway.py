"""The road from a request to a reply: checks, limits, retries and the cost cap."""

import asyncio
import math
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from itertools import count

from toolexp.llm import client, cost
from toolexp.llm.contrast import Contrast, Preview
from toolexp.llm.failures import Stop, Transient
from toolexp.llm.limits import Budget, Lane
from toolexp.llm.model import Model, Prices
from toolexp.llm.request import Failure, Reply, Request
from toolexp.llm.routes import route

Transport = Callable[[Request], Awaitable[Reply]]

FIRST_DELAY = 0.5
"""Seconds before the first retry, where the server names no delay."""
_LONGEST_WAIT = 600
_LASTING = {
    "limited": "it stays rate limited; set a lower rpm",
    "timeout": "it keeps timing out; set a longer timeout",
    "unreachable": "it stays unreachable",
}


class Gateway:
    """One run's access to its models, from one event loop.

    `transport` and `preview` stand in for `client.attempt` and `client.preview`, which read the
    keys and so may have to run on a worker. Limits and the cap stay here.
    """

    def __init__(
        self,
        max_cost: float,
        notify: Callable[[str], None],
        transport: Transport | None = None,
        preview: Preview | None = None,
    ) -> None:
        self._notify = notify
        self._told: set[str] = set()
        self._transport = transport or client.attempt
        self._budget, self._contrast = Budget(max_cost), Contrast(preview or client.preview)
        self._lanes: dict[str, tuple[Lane, Prices]] = {}
        self._warm: set[tuple[str, str, bool]] = set()
        self._warming = defaultdict[tuple[str, str, bool], asyncio.Lock](asyncio.Lock)

    @property
    def spent(self) -> float:
        """Dollars that this run's replies have cost."""
        return self._budget.spent

    def announce(self, models: Iterable[Model]) -> None:
        """Say which key goes to which host, and which keys are missing."""
        for model in models:
            if not model.embedded:
                self._notify(route(model))

    async def send(self, request: Request) -> Reply:
        """The reply, or `Failure`. Nothing is awaited once a reply has arrived."""
        model = request.model
        lane, price = self._lanes.get(model.label) or self._open(model)
        try:
            lane.check()
            if not model.embedded:
                await self._contrast.check(request)
            # A provider's prompt cache can be read only once the first reply has begun.
            menu = (model.identity, request.menu.digest, "strict" in request.settings)
            if menu not in self._warm and cost.cacheable(request, price):
                async with self._warming[menu]:
                    if menu not in self._warm:
                        reply = await self._retry(request, lane, price)
                        self._warm.add(menu)
                        return reply
            return await self._retry(request, lane, price)
        except Stop as stop:
            self._stop(model, lane, str(stop))
            raise Failure("error", lane.stopped) from None

    def _open(self, model: Model) -> tuple[Lane, Prices]:
        lane, price = Lane(model), cost.prices(model)
        if price is None and not model.endpoint and self._budget.cap < math.inf:
            self._stop(
                model,
                lane,
                "its price is unknown, so max_cost cannot hold; check its name, give "
                "prices = {input = …, output = …} in dollars per million tokens, "
                "or lift the cap with max_cost = inf",
            )
        return self._lanes.setdefault(model.label, (lane, price or cost.FREE))

    def _stop(self, model: Model, lane: Lane, reason: str) -> None:
        if not lane.stopped:
            lane.stop(f"{model.label} was stopped: {reason}")
            self._notify(lane.stopped)

    async def _retry(self, request: Request, lane: Lane, price: Prices) -> Reply:
        retries = request.model.retries
        for tries in count(1):
            try:
                return await self._once(request, lane, price)
            except Transient as error:
                kind, reason, wait = error.kind, error.reason, error.wait
            if kind == "lost":  # no fault of the model's
                if tries > max(retries, 3):
                    raise Failure("error", reason)
                continue
            lane.unanswered = 0 if kind == "failed" else lane.unanswered + 1
            if (wait or 0) > _LONGEST_WAIT:
                raise Stop(f"the server asks for a pause of {wait:.0f} s ({reason})")
            if kind == "limited":
                lane.back_off(wait)
            # A server that never answered is probably not there.
            absent = kind == "unreachable" and not lane.replies and 3 <= tries <= lane.unanswered
            # One request that always times out must not keep the rest from running.
            lasting = tries > retries and lane.given_up >= 2 and lane.unanswered > max(retries, 4)
            if absent or lasting:
                raise Stop(f"{_LASTING[kind]} ({reason})")
            # While every request fails, each gets one attempt: some may yet succeed.
            if tries > retries or (kind == "failed" and lane.given_up >= 5):
                break
            delay = min(60, FIRST_DELAY * (3 if kind == "limited" else 2) ** min(tries - 1, 9))
            await asyncio.sleep(delay * random.uniform(0.5, 1) if wait is None else wait)
        lane.given_up += 1
        raise Failure("error", reason)

    async def _once(self, request: Request, lane: Lane, price: Prices) -> Reply:
        most = cost.ceiling(request, price) if any(price) else 0
        if most and most > self._budget.left:  # no need to wait for a turn to learn that
            raise self._capped(most)
        await lane.enter()
        try:
            most = max(most, lane.dearest)
            if not await self._budget.hold(most):
                raise self._capped(most)
            spent = doubtful = 0.0
            try:
                lane.check()
                reply = await self._transport(request)
            except Transient as error:
                doubtful = (lane.dearest or most) if error.kind in ("timeout", "lost") else 0
                raise
            else:
                spent, doubtful = (0, most) if reply.cost is None else (reply.cost, 0)
                lane.answered(reply.cost)
                return reply
            finally:
                self._budget.settle(most, spent, doubtful)
        finally:
            lane.leave()

    def _capped(self, most: float) -> Failure:
        cap = f"max_cost = ${self._budget.cap:g}"
        if most > self._budget.cap:
            reason = f"one request could cost more than {cap}; raise max_cost or lower max_tokens"
            detail = f". It could cost ${most:.4f}."
        else:
            reason = f"the cap of {cap} was reached"
            detail = (
                f": ${self.spent:.4f} is spent and the next request could cost ${most:.4f}. "
                "Run again to continue, raise max_cost or lower max_tokens."
            )
        if reason not in self._told:
            self._told.add(reason)
            self._notify(reason + detail)
        return Failure("error", reason)
