"""inspect-ai, tuned for speed. Arguments: requests, count, address, state folder.

Tools go straight to the model, without callables, and the display and live logging are off.
"""

import os
import sys
import tempfile
import time
from typing import Any

import common
import openai  # noqa: F401  (inspect imports it late, and it belongs to start-up)
from inspect_ai import Task, eval
from inspect_ai.analysis import samples_df
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.tool import ToolInfo

path, count, url, state = sys.argv[1:]
os.environ.update(INSPECT_CACHE_DIR=f"{state}/cache", XDG_DATA_HOME=state, MOCK_API_KEY="none")
trials = common.read(path, int(count))


@solver
def ask() -> Any:
    async def solve(sample: Any, generate: Any) -> Any:
        body = trials[sample.sample_id - 1]["body"]
        tools = [ToolInfo(**tool["function"]) for tool in body["tools"]]
        mode = "any" if body["tool_choice"] == "required" else "auto"
        sample.output = await get_model().generate(sample.messages, tools, mode, cache=True)
        return sample

    return solve


@scorer(metrics=[mean()])
def correct() -> Any:
    async def score(sample: Any, target: Any) -> Score:
        call, right = sample.output.message.tool_calls[0], trials[sample.sample_id - 1]["right"]
        return Score(value=int([call.function, call.arguments] == right))

    return score


with tempfile.TemporaryDirectory() as logs:
    start = time.perf_counter()
    samples = [Sample(trial["query"], id=id) for id, trial in enumerate(trials, 1)]
    eval(
        Task(samples, solver=ask(), scorer=correct()),
        model="openai-api/mock/mock",
        model_base_url=url,
        model_args={"strict_tools": False},
        max_tokens=common.MAX_TOKENS,
        max_connections=common.CONCURRENCY,
        log_dir=logs,
        display="none",
        log_realtime=False,
        log_model_api=False,
        ctl_server=False,
    )
    common.report(start, samples_df(logs, quiet=True)["score_correct"].astype(int))
