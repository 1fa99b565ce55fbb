"""Reading a reply's text: what is thinking, what is the answer, and whether it holds a call."""

import re
from collections.abc import Callable, Container

from toolexp.suite.types import Tool

_THINKING_TAG = re.compile(r"(</?(?:\w{1,20}:)?think(?:ing)?>|\[/?THINK\])")

_NEAR = 80  # characters on either side of a name that are read, which keeps the work linear
_SYNTAX = re.compile(r"[(\[{<>:=`]")  # no call is written without one of these
_NAME = re.compile(r"(?:functions\.|default_api\.)?(\w+(?:[.-]\w+)*)")

# What stands before a name on its line, or after it.
_MID_SENTENCE = re.compile(r"""(?:\w,?|^\s*(?:[-*•]|\d+\.)) [*`"']*$""")
_KEY = "(?:name|tool|function|action|call)"
_IN_TAG = re.compile(rf"""(?:<|{_KEY}>|(?:{_KEY}|\bto)=["']?)$""", re.IGNORECASE)
_AFTER_KEY = re.compile(rf"""(?:^|[{{,])\W*(?:tool.|\w+_)?{_KEY}\W?:\W*$""", re.IGNORECASE)
_ENDS_VALUE = re.compile(r"""[*`]*(?:["'\[(]| *$)(?!\W*description)""", re.IGNORECASE | re.M)
_ARGUMENTS = re.compile(r"""\(\s*(?:["'{]|\w+\s*(?:=|:\s*["'\d]))""")
_FIRST_KEY = re.compile(r"""[^{]*\{\s*["']?([\w-]+)["']?\s*:""")
_ENDS_LINE = re.compile(r"(?:\(.*\)|\s*\{\s*\})[\]`;. ]*(?:$|<)", re.MULTILINE)

# These are calls whatever name they hold, since a model may invent one.
_MARKUP = re.compile(
    r"(?:<[^\s<>]{0,20}|```|\[(?=\w+\](?!\()))(?:(?:tool|function)[_▁]?(?:call|use|code)|python_tag)"
    r"|<[^\s<>]{0,20} ?(?:invoke name|function)="
    r'|"tool_calls":\s*\[|"name":\s*"[^"]{0,200}",\s*"arguments":'
    r'|^Action Input: ?\{"|^\[[\w.]+\(\w+=',
    re.IGNORECASE | re.MULTILINE,
)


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


def holds_call(text: str, find: Callable[[str], Tool | None], called: Container[str] = ()) -> bool:
    """Whether `text` holds call markup, or a tool's name in call position.

    `find` gives the tool on offer under a name. A sentence about one that was already `called`
    reports that call, so there the name is prose even with its arguments.
    """
    if not _SYNTAX.search(text):
        return False
    for found in _NAME.finditer(text):
        if tool := find(found[1]):
            start, end = found.span()
            before = text[max(start - _NEAR, 0) : start].rpartition("\n")[2]
            after = text[end : end + _NEAR]
            if _in_call_position(tool, before, after, found[1] in called):
                return True
    return bool(_MARKUP.search(text))


def _in_call_position(tool: Tool, before: str, after: str, called: bool) -> bool:
    """A name is in call position as the value of a tag or key, or when it is given arguments."""
    if _IN_TAG.search(before):  # <invoke name="find_train">
        return True
    if _AFTER_KEY.search(before) and _ENDS_VALUE.match(after):  # Action: find_train
        return True
    mid_sentence = _MID_SENTENCE.search(before)
    if mid_sentence and called:
        return False
    if _ARGUMENTS.match(after):  # find_train(to="Ghent")
        return True
    key = _FIRST_KEY.match(after)
    if key and key[1] in tool.parameters.get("properties", ()):  # find_train with {"to": "Ghent"}
        return True
    return not mid_sentence and bool(_ENDS_LINE.match(after))  # [find_train()]
