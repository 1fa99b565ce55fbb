"""Checking records and making cases of them."""

from collections.abc import Mapping, Sequence
from typing import Any

from toolexp.columns import DESIGN, FACTORS, MEASURES
from toolexp.errors import InputError, unknown
from toolexp.hashing import digest
from toolexp.inputs import at, many
from toolexp.suite.arguments import examples
from toolexp.suite.files import Placed, parse_json
from toolexp.suite.formats import refuse_foreign
from toolexp.suite.messages import Message, read_messages, split_reference
from toolexp.suite.records import KEYS
from toolexp.suite.schema import violation
from toolexp.suite.tools import read_tools, refuse_near_misses
from toolexp.suite.types import Case, Expected, Tool, has_rules, text_of
from toolexp.suite.written import holds_call

_LABELS = ("calls", "tool", "should_call_tool")
_TAKEN = frozenset((*FACTORS, *DESIGN, *MEASURES))
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def make_cases(rows: Placed, catalogue: Mapping[str, Tool]) -> list[Case]:
    """One checked case for each record."""
    if blank := [p for p, row in rows if not _is_labelled(row)]:
        with at(blank[0]):
            refuse_foreign(dict(rows)[blank[0]])
            _fields(dict(rows)[blank[0]])  # a misspelt key is the likelier cause
        more = "".join(f", {place.rpartition(' ')[2]}" for place in blank[1:20])
        more += ", …" if len(blank) > 20 else ""
        raise InputError(
            f"{blank[0]}{more}: no `tool` or `calls`. A blank could "
            'mean "not labelled yet", so write `none` (in JSON, "calls": []) where no call is right'
        )
    cases = []
    places: dict[str, str] = {}
    for place, row in rows:
        with at(f"{place}, case {_text(row['id'])!r}" if "id" in row else place):
            case = _case(row, catalogue)
            if case.id in places:
                same = "id" if "id" in row else "query, and no id to tell them apart"
                raise InputError(f"{places[case.id]} has the same {same}")
        places[case.id] = place
        cases.append(case)
    return cases


def _case(row: Mapping[str, Any], catalogue: Mapping[str, Tool]) -> Case:
    fields = _fields(row)
    messages, reference = split_reference(_messages(row))
    own = _own_tools(row["tools"], catalogue) if "tools" in row else None
    tools = catalogue if own is None else {tool.name: tool for tool in own}
    if _only_writes_a_call(reference, messages, tools):
        if row.keys().isdisjoint(_LABELS):
            raise InputError(
                "the closing assistant turn holds a call written as text, which is not read; "
                "write it as `tool_calls`, or give `calls`"
            )
        reference = ()
    if reference:
        row = _with_reference(row, messages, reference)
    calls = tuple(_expected(call, tools) for call in _calls(row, tools))
    _check_order(calls)
    if reference:
        _check_reference(reference, calls)
    needed = _TRUTH.get(_text(row.get("should_call_tool", bool(calls))).casefold())
    if needed is None:
        raise InputError(f"should_call_tool must be true or false, not {row['should_call_tool']!r}")
    if needed != bool(calls) and row.keys() & {"calls", "tool"}:
        raise InputError("should_call_tool contradicts the expected calls")
    if needed and not tools:
        raise InputError("a call is needed, but there are no tools")
    results = _results(row.get("results", {}), tools)
    content = [messages, results, own and [tool.name for tool in own]]
    return Case(
        id=_text(row["id"]) if "id" in row else digest(content)[:12],
        messages=tuple(messages),
        calls=calls,
        any_call=needed and not calls,
        tools=own,
        cluster=_text(row["cluster"]) if "cluster" in row else None,
        results=results,
        answer=tuple(map(_text, many(row.get("answer", [])))),
        fields=fields,
    )


def _text(value: Any) -> str:
    # pandas turns a column of whole numbers with a gap in it into floats.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _only(value: Any, keys: Sequence[str], what: str) -> Mapping[str, Any]:
    """`value`, which must be an object with the first of `keys` and none but them."""
    for key in value if isinstance(value, Mapping) else ():
        if key not in keys:
            raise InputError(unknown(f"key of {what}", key, keys))
    if not isinstance(value, Mapping) or keys[0] not in value:
        raise InputError(f"{what} must be an object with {keys[0]!r}, not {value!r:.60}")
    return value


def _fields(row: Mapping[str, Any]) -> dict[str, Any]:
    fields = {k: v.strip() if isinstance(v, str) else v for k, v in row.items() if k not in KEYS}
    if "messages" in row:
        fields.pop("system", None)  # the system prompt, where Anthropic's format keeps it
    if isinstance(fields.get("functions"), list):
        raise InputError("the old `functions` is not read; rename it to `tools`")
    refuse_near_misses(fields, KEYS)
    for key in fields:
        if key.casefold() in ("args", "params", "parameters"):
            raise InputError(unknown("key", key, ["arguments"]))
        if key in _TAKEN:
            raise InputError(
                f"the field {key!r} would overwrite the trials column of that name; "
                f'rename it, or load with columns = {{case_{key} = "{key}"}}'
            )
    return fields


def _messages(row: Mapping[str, Any]) -> list[Message]:
    if "query" in row and "messages" in row:
        raise InputError("give either `query` or `messages`")
    if "query" not in row and "messages" not in row:
        raise InputError("the query is missing or empty")
    if "query" in row:
        if isinstance(row["query"], list | dict):
            raise InputError("the query must be text; give a conversation as `messages`")
        return [{"role": "user", "content": _text(row["query"])}]
    system = [{"role": "system", "content": row["system"]}] if "system" in row else []
    return read_messages([*system, *many(row["messages"])])


def _is_labelled(row: Mapping[str, Any]) -> bool:
    last = many(row.get("messages") or None)[-1]
    replied = isinstance(last, Mapping) and last.get("role") == "assistant"
    return replied or not row.keys().isdisjoint(_LABELS)


def _functions(turns: Sequence[Message]) -> list[Message]:
    """The name and arguments of each call in these turns."""
    return [call["function"] for turn in turns for call in turn.get("tool_calls") or ()]


def _only_writes_a_call(
    reference: Sequence[Message], sent: Sequence[Message], tools: Mapping[str, Tool]
) -> bool:
    if _functions(reference):
        return False
    return any(holds_call(text_of(turn.get("content")), tools.get, sent) for turn in reference)


def _with_reference(
    row: Mapping[str, Any], sent: Sequence[Message], reference: Sequence[Message]
) -> Mapping[str, Any]:
    """The record with the calls of its closing assistant turn, unless it gives its own."""
    if row.keys() & {"calls", "tool"}:
        return row
    functions = _functions(reference)
    if not functions and sent[-1]["role"] == "tool" and "should_call_tool" not in row:
        raise InputError(
            "the messages end in an answer after tool results, so the turn to test is unclear: "
            'end them at the call, or give "calls": [] to test that no more are made'
        )
    with at("the arguments in the closing assistant turn"):
        calls = [{"tool": f["name"], "arguments": _parsed(f["arguments"])} for f in functions]
    return {**row, "calls": calls}


def _parsed(arguments: Any) -> Any:
    return parse_json(arguments or "{}") if isinstance(arguments, str) else arguments


def _check_reference(reference: Sequence[Message], calls: Sequence[Expected]) -> None:
    made = {function["name"] for function in _functions(reference)}
    expected = {name for call in calls for name in call.tools}
    if bool(made) != bool(expected) or not made <= expected:
        raise InputError("the closing assistant turn is the right reply, and the label differs")


def _own_tools(given: Any, catalogue: Mapping[str, Tool]) -> tuple[Tool, ...]:
    items = [catalogue[_name(t, catalogue)] if isinstance(t, str) else t for t in many(given)]
    return tuple(read_tools(items))


def _name(given: Any, tools: Mapping[str, Tool]) -> str:
    if (name := str(given).strip()) in tools:
        return name
    if len(alike := [other for other in tools if other.casefold() == name.casefold()]) == 1:
        return alike[0]
    raise InputError(unknown("tool", name, tools))


def _calls(row: Mapping[str, Any], tools: Mapping[str, Tool]) -> list[Any]:
    """The `calls` of a record, which a table spells with `tool` and `arguments`."""
    if "calls" in row:
        if row.keys() & {"tool", "arguments"}:
            raise InputError("give either `calls`, or `tool` and `arguments`")
        return many(row["calls"])
    if len(listed := many(row.get("tool", []))) > 1:
        raise InputError("a list of tools is ambiguous: write A|B for either, or A+B for both")
    label = str(listed[0]).strip() if listed else "none"
    if label in tools:
        names = [label]
    elif label.casefold() == "none":
        names = []
    else:
        names = label.split("+")
    arguments = many(row["arguments"]) if row.get("arguments") else [None] * len(names)
    if len(arguments) != len(names):
        raise InputError(f"{label!r} is {len(names)} calls, but `arguments` has {len(arguments)}")
    return [{"tool": name, "arguments": a} for name, a in zip(names, arguments, strict=True)]


def _expected(call: Any, tools: Mapping[str, Tool]) -> Expected:
    call = _only(call, ("tool", "arguments", "after"), "a call")
    given = call["tool"]
    options = given.split("|") if isinstance(given, str) and given not in tools else many(given)
    if not (names := tuple(dict.fromkeys(_name(option, tools) for option in options))):
        raise InputError("a call names no tool")
    if (arguments := call.get("arguments")) is not None:
        for name in names:
            _check_arguments(arguments, tools[name])
    after = tuple(_name(name, tools) for name in many(call.get("after") or []))
    return Expected(names, arguments, after)


def _check_arguments(arguments: Any, tool: Tool) -> None:
    for example in examples(arguments):
        if why := violation(tool, example, partial=True):
            listed = tool.parameters.get("properties", {})
            extra = [k for k in example if k not in listed] if isinstance(example, dict) else []
            if extra and repr(extra[0]) in why:
                why = unknown("parameter", extra[0], listed)
            raise InputError(f"the expected arguments break the schema of {tool.name!r}: {why}")


def _check_order(calls: Sequence[Expected]) -> None:
    waiting, done = list(calls), set[str]()
    while ready := [call for call in waiting if done.issuperset(call.after)]:
        done.update(name for call in ready for name in call.tools)
        waiting = [call for call in waiting if call not in ready]
    if waiting:
        name, after = waiting[0].tools[0], ", ".join(waiting[0].after)
        raise InputError(f"{name!r} comes after {after}, which no earlier expected call makes")


def _results(given: Any, tools: Mapping[str, Tool]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError("`results` must map tool names to what they return")
    results = {_name(name, tools): result for name, result in given.items()}
    for name, result in results.items():
        if has_rules(result):
            with at(f"results of {name!r}"):
                for rule in many(_only(result, ("when", "otherwise"), "a set of rules")["when"]):
                    if "result" not in _only(rule, ("arguments", "result"), "a rule"):
                        raise InputError("a rule needs a `result`")
                    _check_arguments(rule["arguments"], tools[name])
    return results
