"""What the contenders and the mock share. It needs only the standard library."""

import json
import re
import time
from pathlib import Path
from typing import Any

CONCURRENCY, MAX_TOKENS = 64, 4096


def read(path: str, count: int | None = None) -> list[dict[str, Any]]:
    """The first `count` exported trials, each with the `body` that it must be sent as."""
    exported = json.loads(Path(path).read_bytes())
    menus = {
        key: [{"type": "function", "function": tool | {"strict": False}} for tool in tools]
        for key, tools in exported["menus"].items()
    }
    trials = exported["trials"][:count]
    for trial in trials:
        trial["body"] = {
            "model": "mock",
            "messages": [{"role": "user", "content": trial["query"]}],
            "tools": menus[trial["menu"]],
            "tool_choice": trial["mode"],
            "max_tokens": MAX_TOKENS,
        }
    return trials


def report(start: float, correct: Any) -> None:
    """Print the line that `harness.contend` reads. `correct` is a column of scores."""
    work = time.perf_counter() - start
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024
    counts = {"trials": len(correct), "correct": int(correct.sum())}
    print(json.dumps({"work": work, "peak_mb": peak, **counts}))
