"""An OpenAI-style server on loopback that answers at once, and only the exported requests.

It prints its address, then reads the path of the requests on standard input. Any other body is
refused, whatever its key order. GET /seen gives the counts since it was last asked.
"""

import socket
from collections import Counter
from typing import Any

import common
import orjson
from aiohttp import web

seen = Counter[int]()


def fingerprint(body: Any) -> int:
    return hash(orjson.dumps(body, option=orjson.OPT_SORT_KEYS))


async def complete(request: web.Request) -> web.Response:
    key = fingerprint(orjson.loads(raw := await request.read()))
    seen[key] += 1
    if key not in calls:
        return web.json_response({"error": {"message": "not an exported request"}}, status=400)
    call = {"id": f"call_{len(seen)}", "type": "function", "function": calls[key]}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    tokens = len(raw) // 4
    reply = {
        **{"id": f"chatcmpl-{len(seen)}", "object": "chat.completion", "created": 1},
        "model": "mock",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 24, "total_tokens": tokens + 24},
    }
    return web.Response(body=orjson.dumps(reply), content_type="application/json")


async def counts(_: web.Request) -> web.Response:
    found = {"requests": seen.total(), "known": len(seen.keys() & calls.keys())}
    seen.clear()
    return web.json_response(found)


listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
calls = {fingerprint(trial["body"]): trial["reply"] for trial in common.read(input())}
app = web.Application()
app.add_routes([web.post("/v1/chat/completions", complete), web.get("/seen", counts)])
web.run_app(app, sock=listener, access_log=None, print=None)
