"""An embedded model against llama.cpp's server with its defaults, on the same weights."""

import shutil
import socket
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import httpx

import toolexp as tx
from benchmarks import workload
from benchmarks.harness import Row, require, seconds, serving
from toolexp.llm.request import Request
from toolexp.local import catalog, engine, prompt, weights

_MARKERS = {prompt.START: "<|im_start|>", prompt.END: "<|im_end|>"}


def _prompt(request: Request) -> str:
    blocks = prompt.render(request.messages, request.menu.tools, catalog.EXAMPLES[0], None)
    return "".join(_MARKERS.get(part, part) for block in blocks for part in block)


def _serve(program: str, model: Path, prompts: list[str], replies: list[dict[str, int]]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        serving(program, "-m", model, "--port", port, stdout=DEVNULL, stderr=DEVNULL),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=3600, trust_env=False) as http,
    ):
        for _ in range(1200):
            with suppress(httpx.ConnectError):
                if http.get("/health").is_success:
                    break
            time.sleep(0.05)
        settings = {"temperature": 0, "n_predict": catalog.DEFAULTS["max_tokens"]}
        for text in prompts:
            reply = http.post("/completion", json={"prompt": text, **settings})
            replies.append(reply.raise_for_status().json())


def against_server(folder: Path, options: Namespace) -> Iterator[Row]:
    """Both times include loading the model."""
    program, count = shutil.which("llama-server"), max(1, round(64 * options.scale))
    work = f"{options.model}, {count} cases × {{8, 32}} tools"
    if not program:
        yield Row(work, "not run: llama-server is not on PATH")
        return
    suite = tx.Suite.load(builtin="workplace", sample=count)
    grid, model = tx.Grid(suite, model=options.model, n_tools=[8, 32]), weights.path(options.model)
    ours = seconds(lambda: grid.run(folder, progress=False))
    engine.stop()
    trials, replies = grid.run(folder, offline=True), []
    prompts = [_prompt(request) for _, request in workload.requests(grid)]
    theirs = seconds(lambda: _serve(program, model, prompts, replies))
    read = sorted(reply["tokens_evaluated"] for reply in replies)
    require(read == sorted(trials["input_tokens"]), "both had prompts of the same lengths")
    written = sum(reply["tokens_predicted"] for reply in replies)
    yield Row(
        work,
        f"{ours:.0f} s, writing {trials['output_tokens'].sum():,} tokens",
        f"llama-server, {theirs:.0f} s, writing {written:,} tokens",
        with_startup=f"{theirs / ours:.2f}×",
        target="2×",
    )
