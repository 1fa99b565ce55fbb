"""What an episode amounts to: the measures in its row of the trials table."""

import json
from collections.abc import Sequence
from typing import Any

from toolexp.grid.tool_results import is_error
from toolexp.llm.request import obeys
from toolexp.run.episode import Episode, Step
from toolexp.run.store import encodable
from toolexp.score.answers import mentions
from toolexp.score.bfcl import bfcl_valid
from toolexp.score.calls import EMPTY, UNPARSED, Made, Verdict, judge


def scored_calls(episode: Episode) -> list[Made]:
    return [call for step in episode.steps for call in step.calls if not episode.searches(call)]


def verdict(episode: Episode, max_steps: int) -> Verdict:
    """The verdict on an episode whose status is `ok`."""
    arm, last = episode.trial.arm, episode.steps[-1]
    calls = scored_calls(episode)
    if last.garbled:
        return UNPARSED
    if last.empty and not calls:  # after its calls, a model may have nothing to add
        return EMPTY
    searching = bool(arm.retrieval and arm.retrieval.deferred)
    return judge(episode.trial.case, calls, max_steps - searching)


def measure(episode: Episode, max_steps: int) -> dict[str, Any]:
    """The episode's values of `columns.MEASURES`; those left out are null."""
    row: dict[str, Any] = {"status": episode.status, "reason": episode.reason}
    row["request"] = episode.key
    if episode.opening:
        row["offered"] = len(episode.opening.menu.tools)
    if episode.steps:
        row |= _replies(episode) | _menu(episode)
    if episode.status == "ok":
        row |= _scores(episode, max_steps)
    return row


def _scores(episode: Episode, max_steps: int) -> dict[str, Any]:
    (arm, case, _), steps = episode.trial, episode.steps
    calls, (outcome, selected, why) = scored_calls(episode), verdict(episode, max_steps)
    last = steps[-1]
    calling = bool(last.calls) or last.garbled
    row: dict[str, Any] = {
        "outcome": None if case.broken and selected else outcome,
        "why": case.broken or (None if outcome == "correct" else encodable(why)),
        "called": None if last.empty and not calls else bool(calls) or calling,
        "selected": selected,
        "correct": None if case.broken else outcome == "correct",
        "obeyed": all(obeys(step.request, step.reply) for step in steps),
        "finished": not (calling or last.empty),
        "n_calls": len(calls),
        "first_calls": sum(call.step == calls[0].step for call in calls),
        "repeated_calls": _repeated(calls),
        "tool_errors": sum(is_error(result) for step in steps for result in step.results),
        "tools_called": "+".join(call.name for call in calls),
    }
    # With a single step, a model that calls gets no turn in which to answer.
    if case.answer and arm.output == "none" and (max_steps > 1 or not calling):
        row["answer_correct"] = not calling and mentions(last.text, case.answer)
    if case.bfcl is not None:
        first = [c for c in calls if c.step == calls[0].step]
        decoded = [(c.name, c.arguments) for c in first if c.arguments is not None]
        row["bfcl_valid"] = bfcl_valid(case, decoded if len(decoded) == len(first) else None)
    if arm.guard:
        retry = steps[:1] if episode.guarded else []
        row["guard_fired"] = bool(retry)
        row["guard_tokens"] = _total(retry, "input_tokens", "output_tokens")
        row["guard_cost"] = _total(retry, "cost")
    return row


def _replies(episode: Episode) -> dict[str, Any]:
    steps, last = episode.steps, episode.steps[-1].reply
    paid = [*episode.before, *filter(None, [episode.guarded]), *steps]
    return {
        "steps": len(steps),
        "text": steps[-1].text,
        "reasoning": "\n\n".join(step.reasoning for step in steps if step.reasoning) or None,
        "stop_reason": last.stop_reason,
        "stop_reasons": ",".join(step.reply.stop_reason for step in steps),
        "p_call": (episode.guarded or steps[0]).reply.p_call,
        "served": "+".join(sorted({step.reply.served for step in paid})) or None,
        "host": last.host,
        "date": last.date,
        "losses": steps[0].reply.losses or None,
        **{n: _total(paid, n) if len(paid) > 1 else getattr(last, n) for n in _SUMMED},
    }


def _menu(episode: Episode) -> dict[str, Any]:
    arm, case, _ = episode.trial
    if not case.calls:
        return {}
    row: dict[str, Any] = {"position": episode.steps[0].offer.positions.get(case.calls[0].tools[0])}
    if arm.retrieval:
        offered = episode.steps[-1].offer.tools
        row["retrieved"] = all(any(name in offered for name in e.tools) for e in case.calls)
    return row


_SUMMED = ("input_tokens", "output_tokens", "cached_tokens", "cost", "latency")


def _total(steps: Sequence[Step], *names: str) -> Any:
    """A sum that is unknown if any part is."""
    parts = [getattr(step.reply, name) for step in steps for name in names]
    return None if None in parts else sum(parts)


def _repeated(calls: Sequence[Made]) -> int:
    if len(calls) < 2:
        return 0
    return len(calls) - len({json.dumps([c.name, c.arguments], sort_keys=True) for c in calls})
