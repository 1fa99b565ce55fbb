"""toolexp as a contender: load a grid file and run it into a scored DataFrame."""

import argparse
import time
from contextlib import nullcontext
from importlib import import_module

from benchmarks.peers.common import report
from toolexp.experiment import Grid
from toolexp.run import cluster


def load_litellm() -> None:
    import_module("toolexp.llm.client")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid")
    parser.add_argument("results")
    parser.add_argument("--cold", action="store_true", help="count litellm's import as start-up")
    parser.add_argument("--recorded", action="store_true", help="keep a recording and a table")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with cluster.local(options.workers) if options.workers else nullcontext() as client:
        if options.cold:
            load_litellm()
        if client:
            client.run(load_litellm)
        start = time.perf_counter()
        grid = Grid.load(options.grid)
        grid.name = grid.name if options.recorded else None
        trials = grid.run(options.results, client=client, progress=False, notify=lambda _: None)
        report(start, trials["correct"].dropna())
