"""One trial, played as a bounded loop of requests and tool results."""

import asyncio
import re
from dataclasses import dataclass, field, replace
from typing import Any

from toolexp.grid.design import Design, Trial
from toolexp.grid.history import assistant, scripted, tool_result
from toolexp.grid.offer import Offer
from toolexp.grid.opening import opening, with_system
from toolexp.grid.retrieval import SEARCH, with_search
from toolexp.grid.tool_results import as_text, error, fixed_result
from toolexp.hashing import digest
from toolexp.llm.request import Failure, Menu, Message, Mode, Reply, Request
from toolexp.run.functions import Functions
from toolexp.run.replies import Replies
from toolexp.score.calls import Made, parse_arguments
from toolexp.score.prose import split_thinking
from toolexp.suite.schema import violation
from toolexp.suite.types import Tool
from toolexp.suite.written import holds_call

_FENCE = re.compile(r"\A\s*```(?:json)?(.*)```\s*\Z", re.DOTALL)
_SUMMARISE = "Summarise this conversation in a few sentences, keeping the facts found.\n\n{}"
_SUMMARY = "A summary of the conversation so far: {}"


@dataclass(slots=True)
class Step:
    """A request, its reply, and the results of the reply's calls if the loop went on."""

    request: Request
    key: str
    reply: Reply
    offer: Offer
    calls: list[Made]
    text: str  # the reply's, without any thinking
    reasoning: str
    garbled: bool  # the model tried a call that never became one
    results: list[str] = field(default_factory=list)

    @property
    def empty(self) -> bool:
        return not (self.calls or self.garbled or self.text.strip())

    @property
    def cut_off(self) -> bool:
        return not self.reply.whole


@dataclass(slots=True)
class Episode:
    trial: Trial
    steps: list[Step] = field(default_factory=list)
    before: list[Step] = field(default_factory=list)  # the model's own history, or its summary
    guarded: Step | None = None  # the answer that the guard threw away
    status: str = "ok"
    reason: str | None = None
    opening: Request | None = None
    key: str | None = None  # of the last request

    def searches(self, call: Made) -> bool:
        """Whether a call is to the search tool of deferred loading, which is not scored."""
        retrieval = self.trial.arm.retrieval
        return bool(retrieval and retrieval.deferred and call.name == SEARCH.name)


class _CutOff(Exception):
    pass


@dataclass
class Player:
    design: Design
    replies: Replies
    functions: Functions

    async def play(self, trial: Trial) -> Episode:
        if trial.case.unanswerable:
            return Episode(trial, status="unsupported", reason=trial.case.broken)
        episode = Episode(trial)
        try:
            steps = self.design.options.max_steps if trial.arm.output == "none" else 1
            await self._loop(episode, await self._conversation(episode), steps)
        except Failure as failure:
            episode.status, episode.reason = failure.status, failure.reason
        except _CutOff as cut:
            known = {"length": "at max_tokens; raise it", "content_filter": "by a content filter"}
            why = known.get(str(cut), f"for a reason that is not known to be clean: {cut}")
            episode.status, episode.reason = "truncated", f"a reply was cut off {why}"
        return episode

    async def _loop(self, episode: Episode, messages: list[Message], max_steps: int) -> None:
        trial, loaded = episode.trial, list[str]()
        request, offer = opening(self.design, trial, messages)
        episode.opening = request
        for number in range(max_steps):
            step = await self._ask(episode, episode.steps, request, offer)
            if number == 0 and _guard_fires(trial, step):
                episode.guarded = episode.steps.pop()
                request = replace(request, mode=offer.mode(Mode("required")), rivals=tuple)
                step = await self._ask(episode, episode.steps, request, offer)
            if not step.calls or number == max_steps - 1:
                return
            step.results = await asyncio.gather(
                *(self._result(episode, step, i, loaded) for i in range(len(step.calls)))
            )
            if loaded:
                offer = with_search(self.design.offer(trial.arm, trial.case), loaded)
            request = replace(
                request,
                messages=[*request.messages, *_exchange(step)],
                menu=offer.menu,
                mode=offer.mode(trial.mode(number + 1)),
                rivals=tuple,
            )

    async def _ask(self, episode: Episode, log: list[Step], request: Request, offer: Offer) -> Step:
        episode.key = key = request.key
        reply = await self.replies.ask(request, key)
        log.append(step := _read(request, key, reply, offer, len(log)))
        if step.cut_off:
            raise _CutOff(reply.stop_reason)
        return step

    async def _result(self, episode: Episode, step: Step, index: int, loaded: list[str]) -> str:
        """The one result of a call. Tools that a search finds are added to `loaded`."""
        arm, case, _ = episode.trial
        call, (_, sent, text) = step.calls[index], step.reply.calls[index]
        mode = step.request.mode
        if call.tool is None:
            return error(f"there is no tool named {sent}")
        if mode.kind == "none" or (mode.tools and sent not in mode.tools):
            return error(f"{sent} may not be called at this step")
        if call.arguments is None:
            return error(f"the arguments are not a JSON object: {text}")
        if fault := violation(call.tool, call.arguments):
            return error(f"invalid arguments: {fault}")
        if arm.retrieval and episode.searches(call):
            whole = self.design.offer(arm, case)
            loaded += (found := arm.retrieval.find(whole, call.arguments["query"]))
            return as_text({whole.sent(name): whole.tools[name].description for name in found})
        if call.name not in case.results:
            store, key = self.replies.store, digest([step.key, index, call.name, text])
            offline = self.replies.offline
            result = await self.functions.result(store, key, call.name, call.arguments, offline)
            if result is not None:
                return result
        return fixed_result(case, call.name, call.arguments)

    async def _conversation(self, episode: Episode) -> list[Message]:
        """The case's messages, with the arm's history put in or its remedy applied."""
        arm, case, _ = episode.trial
        history, messages = arm.history, list(case.messages)
        if not (history.turns or history.option):
            return messages
        start = int(messages[0]["role"] == "system")
        last = max(i for i, message in enumerate(messages) if message["role"] == "user")
        system, earlier, question = messages[:start], messages[start:last], messages[last:]
        if history.option == "fresh":
            return system + question
        if history.kind == "own":
            earlier = await self._own_turns(episode) + earlier
        elif history.turns:
            tasks = self.design.options.tasks.before(case, history.turns)
            earlier = scripted(history, tasks) + earlier
        if history.option == "summary" and earlier:
            return with_system(system + question, await self._summary(episode, earlier))
        return system + earlier + question

    async def _own_turns(self, episode: Episode) -> list[Message]:
        """Let the model do the history's tasks itself, under `auto` and with no side effects."""
        arm, case, repeat = episode.trial
        player = replace(self, functions=Functions())
        turns: list[Message] = []
        for task in self.design.options.tasks.before(case, arm.history.turns):
            schedule = (*[Mode("auto")] * len(task.calls), Mode("none"))
            free = replace(arm, tool_choice=schedule, retrieval=None, guard=None, output="none")
            turn = Episode(Trial(free, task, repeat))
            turns += task.messages
            try:
                await player._loop(turn, turns, len(schedule))
            finally:
                episode.before += turn.steps
            turns += [message for step in turn.steps[:-1] for message in _exchange(step)]
            turns.append(assistant(turn.steps[-1].reply.text or "Done.", ()))
        return turns

    async def _summary(self, episode: Episode, earlier: list[Message]) -> str:
        arm, _, repeat = episode.trial
        lines = "\n".join(f"{m['role']}: {m['content']}" for m in earlier if m.get("content"))
        ask = [{"role": "user", "content": _SUMMARISE.format(lines)}]
        settings = {
            k: v for k, v in arm.settings.items() if k not in ("strict", "parallel_tool_calls")
        }
        request = Request(arm.model, ask, Menu(()), Mode("auto"), settings, repeat)
        step = await self._ask(episode, episode.before, request, Offer({}))
        return _SUMMARY.format(step.reply.text)


def _read(request: Request, key: str, reply: Reply, offer: Offer, number: int) -> Step:
    """The step that a reply makes."""

    def find(name: str) -> Tool | None:
        return offer.tools.get(offer.names.get(name, name))

    thinking, text = split_thinking(reply.text)
    reasoning = "\n\n".join(filter(None, [reply.reasoning, thinking]))
    calls = []
    for call in reply.calls:
        name = offer.names.get(call.name)
        tool = offer.tools[name] if name else None
        calls.append(Made(name or call.name, tool, parse_arguments(call.arguments), number))
    if offer.tools and not request.menu.tools:  # structured output, where text is the call
        name, tool = next(iter(offer.tools.items()))
        calls = [Made(name, tool, parse_arguments(_FENCE.sub(r"\1", text).strip() or "?"))]
    garbled = reply.malformed
    if not (calls or garbled):
        # A call in the reasoning is only a thought, unless nothing follows it.
        garbled = holds_call(text.strip() or reasoning, find, request.messages)
    return Step(request, key, reply, offer, calls, text, reasoning, garbled)


def _guard_fires(trial: Trial, step: Step) -> bool:
    return bool(
        trial.arm.guard
        and step.request.mode.kind == "auto"
        and step.offer.tools
        and not (step.calls or step.garbled)
        and trial.arm.guard.search(trial.case.query)
    )


def _exchange(step: Step) -> list[Message]:
    """A reply and its results as the next request carries them, in a form that providers accept."""
    reply = step.reply
    used = {m["tool_call_id"] for m in step.request.messages if m["role"] == "tool"}
    calls = []
    for i, (call, made) in enumerate(zip(reply.calls, step.calls, strict=True)):
        id = call.id if call.id and call.id not in used else digest([step.key, i])[:9]
        used.add(id)
        name = call.name if made.tool else step.offer.sent(call.name)
        calls.append((id, name, call.arguments if made.arguments else "{}"))
    message: dict[str, Any] = {**reply.carry, **assistant(reply.text, calls)}
    for sent, extra in zip(message["tool_calls"], reply.carry.get("tool_calls", ()), strict=False):
        sent.update(extra)
    results = zip(calls, step.results, strict=True)
    return [message, *(tool_result(call[0], result) for call, result in results)]
