"""Saving a live MCP server's tools to a file. No grid or suite file can reach this."""

import asyncio
import json
import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from mcp import Client, StdioServerParameters, stdio_client

from toolexp.background import wait
from toolexp.errors import InputError
from toolexp.suite.tools import read_tools
from toolexp.suite.types import Tool


def snapshot_mcp(
    server: str | Sequence[str],
    path: str | Path,
    *,
    env: Mapping[str, str] | None = None,
    timeout: float = 60,
) -> list[Tool]:
    """Write the tools of an MCP server to `path` as JSON, and return them. None is called.

    `server` is an http(s) URL, or a command that serves over stdio. The command runs without a
    shell, and sees only basic variables such as PATH, plus those in `env`.
    """
    # Jupyter's sys.stderr cannot be handed to a child process, and a file can.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            definitions = wait(asyncio.wait_for(_list(_connect(server, env, log)), timeout))
        except Exception as error:
            log.seek(0)
            why = f"no answer in {timeout:g} s" if type(error) is TimeoutError else _cause(error)
            message = f"could not list the MCP server's tools: {why}\n{log.read()[-500:]}"
            raise InputError(message.strip()) from None
    tools = read_tools(definitions)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(definitions, indent=1, ensure_ascii=False)
    Path(path).write_text(f"{text}\n", encoding="utf-8")
    return tools


def _connect(server: str | Sequence[str], env: Mapping[str, str] | None, log: TextIO) -> Client:
    if isinstance(server, str):
        if server.startswith(("http://", "https://")):
            return Client(server)
        server = shlex.split(server.replace("\\", "\\\\") if os.name == "nt" else server)
    command, *args = map(str, server)
    started = StdioServerParameters(command=command, args=args, env=dict(env or {}))
    return Client(stdio_client(started, errlog=log))


async def _list(client: Client) -> list[dict[str, Any]]:
    definitions: list[dict[str, Any]] = []
    cursors: set[str | None] = set()
    async with client:
        cursor = None
        while cursor not in cursors:
            cursors.add(cursor)
            page = await client.list_tools(cursor=cursor)
            definitions += [
                t.model_dump(mode="json", by_alias=True, exclude_none=True) for t in page.tools
            ]
            cursor = page.next_cursor or None
    if cursor is not None:
        raise InputError("its pages go round in a circle")
    return definitions


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    return str(error) or type(error).__name__
