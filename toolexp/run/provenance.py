"""Where a run's numbers came from."""

import json
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from toolexp.grid import file
from toolexp.grid.design import Design
from toolexp.suite.files import read_json

FILE = "run.json"


@cache
def versions() -> dict[str, str]:
    found = {name: version(name) for name in ("toolexp", "litellm", "xllamacpp")}
    return {**found, "python": platform.python_version()}


def describe(design: Design, trials: pd.DataFrame, folder: Path) -> dict[str, Any]:
    """The grid (with paths relative to `folder`), the software, and who answered when."""
    answered = trials[["model", "served", "host"]].dropna(subset="host").drop_duplicates()
    return {
        "grid": file.write(design, folder),
        "suite": design.suite.digest,
        "versions": versions(),
        "dates": sorted(trials["date"].dropna().unique()),
        "served": answered.astype(object).fillna("").to_dict("records"),
    }


def save(run: dict[str, Any], folder: Path, new_replies: bool) -> None:
    """Write `run.json`. A replay under other versions leaves it naming those that recorded."""
    path = folder / FILE
    if new_replies or not path.exists() or read_json(path) | {"versions": versions()} != run:
        folder.mkdir(parents=True, exist_ok=True)
        text = json.dumps(run, indent=1, ensure_ascii=False)
        path.write_text(f"{text}\n", encoding="utf-8", newline="\n")
