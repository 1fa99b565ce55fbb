"""A trial's first request."""

import json
from collections.abc import Iterator, Sequence

from toolexp.grid.design import Design, Trial, takes
from toolexp.grid.offer import Offer
from toolexp.llm.request import Failure, Message, Mode, Request

_ASK_FOR_JSON = "Reply with one JSON object and nothing else. {purpose}\nIts JSON Schema: {schema}"


def opening(design: Design, trial: Trial, messages: Sequence[Message]) -> tuple[Request, Offer]:
    """The request that follows `messages`, and the tools that it offers."""
    arm, case, repeat = trial
    if reason := design.idle.get(arm):
        raise Failure("unsupported", reason)
    offer, mode = design.first_offer(arm, case), trial.mode(0)
    system, settings = arm.system, arm.settings
    if repeat and "seed" in settings:  # or a server that honours it would return copies
        settings = {**settings, "seed": settings["seed"] + repeat}
    if arm.output != "none":
        mode = Mode("named", tuple(offer.tools))
    shown = offer
    if arm.output in ("response_format", "prompt"):
        tool, shown, mode = dict(offer.menu.tools[0]), offer.only(()), Mode("auto")
        schema = tool.pop("parameters")
        if arm.output == "prompt":
            purpose, text = tool.get("description", ""), json.dumps(schema, ensure_ascii=False)
            system = f"{system}\n\n{_ASK_FOR_JSON.format(purpose=purpose, schema=text)}".strip()
        else:
            settings = dict(settings)
            form = {**tool, "schema": schema, "strict": settings.pop("strict", False)}
            settings["response_format"] = {"type": "json_schema", "json_schema": form}

    def rivals() -> Iterator[tuple[str, Request]]:
        for label, other in design.neighbours(arm):
            try:
                if takes(other, case):
                    yield label, opening(design, Trial(other, case, repeat), messages)[0]
            except Failure:
                continue  # that level is never sent, so nothing can be mistaken for it

    sent = with_system([offer.message(message) for message in messages], system)
    return Request(arm.model, sent, shown.menu, shown.mode(mode), settings, repeat, rivals), offer


def with_system(messages: list[Message], text: str) -> list[Message]:
    """Add `text` to the conversation's system message, or make it one."""
    if not text:
        return messages
    if messages[0]["role"] == "system":
        return [{"role": "system", "content": f"{messages[0]['content']}\n\n{text}"}, *messages[1:]]
    return [{"role": "system", "content": text}, *messages]
