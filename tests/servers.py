"""Scripted loopback servers that speak the providers' formats, for tests through real litellm.

with Server(lambda body: Say(calls=[("get_weather", {"city": "Oslo"})])) as server:
    table = server.model("anthropic")   # a [models.LABEL] table
    ...
    server.requests                     # the JSON bodies received
"""

import json
import socket
import struct
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

MODELS = {
    "openai": "openai/scripted",
    "responses": "openai/responses/gpt-5",
    "anthropic": "anthropic/claude-sonnet-4-5",
    "gemini": "gemini/gemini-2.5-flash",
    "bedrock": "bedrock/converse/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "ollama": "ollama_chat/scripted",
}


class Usage(NamedTuple):
    input: int = 10  # cached and written included; up to 10 is not held against the prompt's size
    output: int = 5
    cached: int = 0
    written: int = 0


@dataclass
class Say:
    """A reply. `calls` are (name, arguments), the arguments a dict or raw text.

    `finish` is in the route's own words, except that "length" works on all of them.
    `thinking` comes with a signature on the Anthropic and Gemini routes.
    `ids` replaces the call ids. `served` is the model that the reply names.
    """

    text: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = None
    usage: Usage = Usage()  # noqa: RUF009
    thinking: str = ""
    ids: list | None = None
    served: str | None = None


@dataclass
class Fail:
    """An HTTP reply as given. A `body` in bytes goes as it is; text becomes an error object."""

    status: int = 500
    body: object = "scripted failure"
    headers: dict = field(default_factory=dict)


@dataclass
class Drop:
    """Reset the connection without a reply, after hanging for `after` seconds."""

    after: float = 0


@dataclass
class Trickle:
    """Begin a 200, and then send only spaces, as some gateways do while they wait."""

    every: float = 0.05


RESET, HANG, BROKEN_JSON = Drop(), Drop(after=60), Fail(200, b'{"choices": [{"mess')


class Visit(NamedTuple):
    path: str
    headers: dict  # names in lower case
    time: float


class Server:
    """Answers each request with `script(body)`, from a thread. Give `port` to restart one."""

    def __init__(self, script=lambda body: Say("Hello."), port=0):
        self.script, self.requests, self.visits = script, [], []
        self.closing, self.connections = threading.Event(), set()
        self.http = _Http(("127.0.0.1", port), _Handler)
        self.http.owner = self
        self.port = self.http.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.http.shutdown()
        self.http.server_close()
        for connection in list(self.connections):
            try:
                connection.shutdown(socket.SHUT_RDWR)
            except OSError:
                continue

    def model(self, route="openai", **extra):
        """A `[models.LABEL]` table that points at this server."""
        suffix = "/v1" if route in ("openai", "responses") else ""
        table = {"model": MODELS[route], "api_base": self.url + suffix}
        return table | extra


def tool_names(body):
    """The names of the tools in a request on any route, in order."""
    tools = body.get("tools") or body.get("toolConfig", {}).get("tools") or []
    tools = [each for tool in tools for each in tool.get("function_declarations", [tool])]
    specs = [tool.get("function") or tool.get("toolSpec") or tool for tool in tools]
    return [spec["name"] for spec in specs if "name" in spec]


def query(body):
    """The last text that the user wrote, in a request on any route."""
    turns = body.get("messages") or body.get("contents") or body.get("input") or []
    texts = [body.get("prompt", "")]
    for turn in turns:
        if turn.get("role") == "user":
            parts = turn.get("content") or turn.get("parts") or []
            parts = [{"text": parts}] if isinstance(parts, str) else parts
            texts += [part["text"] for part in parts if "text" in part]
    return texts[-1]


class _Http(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *args):
        if not isinstance(sys.exception(), ConnectionError):  # a client that gave up is no news
            super().handle_error(*args)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        self.server.owner.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.owner.connections.discard(self.connection)

    def log_message(self, *args):
        pass

    def do_POST(self):
        owner = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = next((route for end, route in _ROUTES.items() if end in self.path), None)
        if route is None:
            return self.answer(Fail(404, f"no route {self.path}"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        owner.requests.append(body)
        owner.visits.append(Visit(self.path, headers, time.monotonic()))
        refusal = _refusal(body) if route in (_openai, _anthropic, _gemini) else None
        refusal = refusal or _strict_refusal(body, route)
        act = Fail(400, refusal) if refusal else owner.script(body)
        if isinstance(act, Drop):
            owner.closing.wait(act.after)
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
        elif isinstance(act, Trickle):
            self.send_response(200)
            self.send_header("Content-Length", "1000000")
            self.end_headers()
            self.wfile.flush()
            while not owner.closing.wait(act.every):
                self.connection.sendall(b" ")
        elif isinstance(act, Say):
            # Ids depend on the conversation alone, so that reruns make the same requests.
            turns = len(body.get("messages") or body.get("contents") or body.get("input") or [])
            ids = act.ids or [f"call_{turns}_{i}" for i in range(len(act.calls))]
            calls = [(id, *call) for id, call in zip(ids, act.calls, strict=True)]
            self.answer(Fail(200, route(act, calls, act.served or body.get("model", "scripted"))))
        else:
            self.answer(act)

    def answer(self, reply):
        body = reply.body
        if isinstance(body, str):
            body = {"error": {"message": body, "type": "scripted_error"}}
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


def _refusal(body):
    """What the real APIs refuse: a call without one result next, or results without tools."""
    waiting, results = [], 0
    for turn in body.get("messages") or body.get("contents") or []:
        parts = turn.get("content") or turn.get("parts")
        parts = parts if isinstance(parts, list) else []
        answered = [turn["tool_call_id"]] if turn.get("role") == "tool" else []
        answered += [part["tool_use_id"] for part in parts if "tool_use_id" in part]
        answered += [part[key]["name"] for part in parts for key in _RESPONSE if key in part]
        for id in answered:
            if id not in waiting:
                return f"the tool result {id!r} answers no call"
            waiting.remove(id)
        results += len(answered)
        if waiting and turn.get("role") != "tool":
            break
        waiting += [call["id"] for call in turn.get("tool_calls") or []]
        waiting += [part["id"] for part in parts if part.get("type") == "tool_use"]
        waiting += [part[key]["name"] for part in parts for key in _CALL if key in part]
    if waiting:
        return f"the tool calls {waiting} have no result"
    return "tool results need tools" if results and not body.get("tools") else None


def _strict_refusal(body, route):
    """Strict schemas need closed objects, and at OpenAI no optional property."""
    if route not in (_openai, _responses, _anthropic):
        return None
    specs = [tool.get("function", tool) for tool in body.get("tools", [])]
    specs += [body.get("response_format", {}).get("json_schema", {})]
    parts = [spec for spec in specs if spec.get("strict")]
    while parts:
        part = parts.pop()
        if isinstance(part, dict) and part.get("type") in ("object", ["object", "null"]):
            if part.get("additionalProperties") is not False:
                return "strict needs additionalProperties to be false"
            optional = set(part.get("properties", {})) - set(part.get("required", []))
            if optional and route is not _anthropic:
                return f"strict needs {sorted(optional)} to be required"
        if isinstance(part, dict | list):
            parts += part.values() if isinstance(part, dict) else part
    return None


_CALL, _RESPONSE = ("function_call", "functionCall"), ("function_response", "functionResponse")


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _object(arguments):
    return json.loads(arguments) if isinstance(arguments, str) else arguments


def _finish(say, stop, called, length):
    return length if say.finish == "length" else say.finish or (called if say.calls else stop)


def _cache_details(usage):
    return {"cached_tokens": usage.cached, "cache_write_tokens": usage.written}


def _openai(say, calls, model):
    message = {"role": "assistant", "content": say.text or None}
    if say.thinking:
        message["reasoning_content"] = say.thinking
    if calls or say.finish == "tool_calls":
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": _text(args)}}
            for id, name, args in calls
        ]
    finish = _finish(say, "stop", "tool_calls", "length")
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": say.usage.input,
            "completion_tokens": say.usage.output,
            "total_tokens": say.usage.input + say.usage.output,
            "prompt_tokens_details": _cache_details(say.usage),
        },
    }


def _responses(say, calls, model):
    content = [{"type": "output_text", "text": say.text, "annotations": []}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
    output = [message | {"status": "completed"}] if say.text or not calls else []
    output += [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name}
        | {"arguments": _text(args), "status": "completed"}
        for id, name, args in calls
    ]
    cut = say.finish == "length"
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": output,
        "usage": {
            "input_tokens": say.usage.input,
            "output_tokens": say.usage.output,
            "total_tokens": say.usage.input + say.usage.output,
            "input_tokens_details": _cache_details(say.usage),
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _anthropic(say, calls, model):
    thought = {"type": "thinking", "thinking": say.thinking, "signature": "signed"}
    content = [thought] if say.thinking else []
    content += [{"type": "text", "text": say.text}] if say.text else []
    content += [
        {"type": "tool_use", "id": id, "name": name, "input": _object(args)}
        for id, name, args in calls
    ]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": _finish(say, "end_turn", "tool_use", "max_tokens"),
        "usage": {
            "input_tokens": say.usage.input - say.usage.cached - say.usage.written,
            "output_tokens": say.usage.output,
            "cache_read_input_tokens": say.usage.cached,
            "cache_creation_input_tokens": say.usage.written,
        },
    }


def _gemini(say, calls, model):
    parts = [{"text": say.text}] if say.text else []
    parts += [{"functionCall": {"name": name, "args": _object(args)}} for _, name, args in calls]
    if say.thinking:
        parts[-1]["thoughtSignature"] = "c2lnbmVk"
        parts.insert(0, {"text": say.thinking, "thought": True})
    candidate = {"finishReason": _finish(say, "STOP", "STOP", "MAX_TOKENS"), "index": 0}
    if parts:
        candidate["content"] = {"role": "model", "parts": parts}
    return {
        "candidates": [candidate],
        "modelVersion": model,
        "usageMetadata": {
            "promptTokenCount": say.usage.input,
            "candidatesTokenCount": say.usage.output,
            "totalTokenCount": say.usage.input + say.usage.output,
            "cachedContentTokenCount": say.usage.cached,
        },
    }


def _bedrock(say, calls, model):
    content = [{"text": say.text}] if say.text else []
    content += [
        {"toolUse": {"toolUseId": id, "name": name, "input": _object(args)}}
        for id, name, args in calls
    ]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": _finish(say, "end_turn", "tool_use", "max_tokens"),
        "usage": {
            "inputTokens": say.usage.input - say.usage.cached - say.usage.written,
            "outputTokens": say.usage.output,
            "totalTokens": say.usage.input + say.usage.output,
            "cacheReadInputTokens": say.usage.cached,
            "cacheWriteInputTokens": say.usage.written,
        },
    }


def _ollama(say, calls, model):
    message = {"role": "assistant", "content": say.text}
    if calls:
        message["tool_calls"] = [
            {"function": {"name": name, "arguments": _object(args)}} for _, name, args in calls
        ]
    return {
        "model": model,
        "message": message,
        "response": say.text,
        "done": True,
        "done_reason": _finish(say, "stop", "stop", "length"),
        "prompt_eval_count": say.usage.input,
        "eval_count": say.usage.output,
    }


_ROUTES = {
    "/chat/completions": _openai,
    "/responses": _responses,
    "/v1/messages": _anthropic,
    ":generateContent": _gemini,
    "/converse": _bedrock,
    "/api/chat": _ollama,
    "/api/generate": _ollama,
}
