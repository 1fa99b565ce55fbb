"""A bare litellm loop with a disk cache. Arguments: requests, count, address, state folder."""

import asyncio
import json
import os
import sys
import time
from typing import Any

os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_OFFLINE_MODE="true")
os.environ.update(LITELLM_MODE="PRODUCTION")

import common
import diskcache
import litellm
import pandas as pd
from litellm.caching.base_cache import BaseCache

path, count, url, state = sys.argv[1:]
trials, disk = common.read(path, int(count)), diskcache.Cache(f"{state}/cache")


class OnDisk(BaseCache):
    """litellm's cache layer no longer comes with a disk backend."""

    async def async_get_cache(self, key: str, **_: Any) -> Any:
        return disk.get(key)

    async def async_set_cache(self, key: str, value: Any, **_: Any) -> None:
        disk[key] = value

    async def async_set_cache_pipeline(self, cache_list: Any, **_: Any) -> None:
        for key, value in cache_list:
            disk[key] = value


async def main() -> pd.DataFrame:
    waiting, rows = iter(trials), []

    async def work() -> None:
        for trial in waiting:
            body = trial["body"] | {"model": "openai/mock"}
            response = await litellm.acompletion(**body, api_base=url, api_key="none")
            call = response.choices[0].message.tool_calls[0].function
            right = [call.name, json.loads(call.arguments)] == trial["right"]
            rows.append({"query": trial["query"], "mode": trial["mode"], "correct": right})

    await asyncio.gather(*(work() for _ in range(common.CONCURRENCY)))
    for _ in range(1000):  # litellm writes its cache in the background
        if len(disk) == len(trials):
            break
        await asyncio.sleep(0.01)
    return pd.DataFrame(rows)


litellm.cache = litellm.Cache()
litellm.cache.cache = OnDisk()
common.report(time.perf_counter(), asyncio.run(main())["correct"])
