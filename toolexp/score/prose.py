"""Reading a reply's text: what is thinking, and what is the answer."""

import re

_THINKING_TAG = re.compile(r"(</?(?:\w{1,20}:)?think(?:ing)?>|\[/?THINK\])")


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking that a server left in a reply's text, and the rest.

    One tag is enough, since many chat templates write the opening one themselves.
    """
    parts = _THINKING_TAG.split(text)
    if len(parts) == 1:
        return "", text
    thinking, answer, tags = [], [], parts[1::2]
    for before, part, after in zip(["", *tags], parts[::2], [*tags, ""], strict=True):
        opened = bool(before) and "/" not in before
        if opened or "/" in after:
            thinking.append(part)
        else:
            answer.append(part)
    return "".join(thinking).strip(), "".join(answer).strip()
