"""Everything besides running a grid: start-up, statistics, figures, importers and the explorer."""

import json
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

import toolexp as tx
from benchmarks import workload
from benchmarks.harness import Row, require, seconds

Jobs = dict[str, Callable[[], object]]


def startup(folder: Path, options: Namespace) -> Iterator[Row]:
    def timed(*words: str) -> float:
        run = partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
        return median(seconds(run) for _ in range(5))

    pandas = timed("-c", "import pandas")
    for name, ours in {
        "`import toolexp`": timed("-c", "import toolexp"),
        "`toolexp --help`": timed("-m", "toolexp", "--help"),
    }.items():
        against = f"`import pandas`, {pandas:.2f} s"
        yield Row(name, f"{ours:.2f} s", against, "", f"{pandas / ours:.1f}×", "1×")


def each(folder: Path, options: Namespace) -> Iterator[Row]:
    for make, usual in ((_analyses, 250), (_importers, 1000), (_catalogues, 100)):
        size = max(16, round(usual * options.scale))
        (_, warm), (few, small), (many, large) = (
            make(folder / f"{make.__name__}{n}", n) for n in (size + 1, size, 10 * size)
        )
        for name in small:
            warm[name]()  # pays for imports, on other data
            short, long = seconds(small[name]), seconds(large[name])
            shown = (f"{name}, {many}", f"{long:.3f} s", f"{few}: {short:.3f} s")
            yield Row(*shown, f"{long / short:.1f}× the time")


def _analyses(folder: Path, cases: int) -> tuple[str, Jobs]:
    grid = workload.grid(folder, cases, workload.USUAL)
    workload.record(grid, folder)
    trials = grid.run(folder, offline=True)

    def draw(name: str, *arguments: Any) -> None:
        with tx.plot.offscreen():
            tx.plot.render(getattr(tx.plot, name)(trials, *arguments))

    figures = {
        "curve": ("correct", "n_tools", "description", "tool_choice"),
        "tradeoff": ("correct", "input_tokens", "n_tools"),
        "heatmap": ("correct", "n_tools", "description"),
        "forest": ("correct", "n_tools"),
        **dict.fromkeys(["outcomes", "confusion", "overview"], ()),
    }
    return f"{len(trials):,} trials", {
        "`plan` with nothing cached": lambda: grid.plan(folder / "empty"),
        "`summarize`": lambda: tx.summarize(trials, "correct"),
        "`compare`": lambda: tx.compare(trials, "correct", "description", by="n_tools"),
        **{f"`plot.{name}` to PNG": partial(draw, name, *given) for name, given in figures.items()},
        "`publish`": lambda: tx.publish(folder),
    }


def _importers(folder: Path, count: int) -> tuple[str, Jobs]:
    """The same made-up cases in each format that `Suite.load` reads."""
    tools = workload.tools(128)
    cases = workload.cases(count, tools)
    table, bfcl, keys, when2call = [], [], [], []
    for i, case in enumerate(cases):
        query, (name, arguments) = case["query"], case["calls"][0].values()
        id, menu = f"multiple_{i}", [tools[(i + step) % len(tools)] for step in range(3)]
        table.append({"id": id, "query": query, "tool": name, "arguments": json.dumps(arguments)})
        bfcl.append(
            {"id": id, "question": [[{"role": "user", "content": query}]], "function": menu}
        )
        keys.append({"id": id, "ground_truth": [{name: {k: [v] for k, v in arguments.items()}}]})
        when2call.append(
            {"uuid": id, "source_id": id, "question": query, "correct_answer": "tool_call"}
            | {"tools": [*map(json.dumps, menu)], "target_tool": json.dumps(menu[0])}
        )
    own = {"JSON Lines": workload.write_lines(folder / "cases.jsonl", cases)}
    pd.DataFrame(table).to_csv(own.setdefault("CSV", folder / "cases.csv"), index=False)
    pd.DataFrame(table).to_excel(own.setdefault("xlsx", folder / "cases.xlsx"), index=False)
    workload.write_lines(folder / "possible_answer" / "bfcl.json", keys)
    workload.write_lines(folder / "plugin_des.json", [{t["name"]: t["description"] for t in tools}])
    sources = {name: {"tools": tools, "cases": path} for name, path in own.items()} | {
        "BFCL": {"bfcl": workload.write_lines(folder / "bfcl.json", bfcl)},
        "BFCL, pooled": {"bfcl": folder / "bfcl.json", "pool": True},
        "When2Call": {"when2call": workload.write_lines(folder / "when2call.jsonl", when2call)},
        "MetaTool": {"metatool": own["CSV"]},
    }
    jobs = {f"Import {name}": partial(tx.Suite.load, **given) for name, given in sources.items()}
    return f"{count:,} cases", jobs


def _catalogues(folder: Path, count: int) -> tuple[str, Jobs]:
    path = workload.write_lines(folder / "tools.jsonl", workload.tools(count))
    jobs = {"`read_tools`": partial(tx.read_tools, path), "`lint`": partial(tx.lint, path)}
    return f"{count:,} tools", jobs


def explorer(folder: Path, options: Namespace) -> Iterator[Row]:
    """The kernel's share of the time: the browser only shows an image and a page of rows."""
    grid = workload.grid(folder, round(2000 * options.scale), workload.WIDE)
    workload.record(grid, folder)
    trials, opened = grid.run(folder, offline=True), []
    tx.explore(trials.head(100), results=folder)  # pays for imports
    took = seconds(lambda: opened.append(tx.explore(trials, results=folder)))
    yield Row(f"Open the explorer, {len(trials):,} trials", f"{took:.2f} s")
    figure, image = opened[0].controls["Figure"], opened[0].image
    for name in [*figure.options[1:], figure.options[0]]:
        before, took = image.value, seconds(partial(setattr, figure, "value", name))
        require(image.value != before, f"the explorer drew the {name} figure")
        yield Row(f"Redraw it as `{name}`", f"{took:.2f} s")
