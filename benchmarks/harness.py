"""Processes, clocks and the rows of the table."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent


class Row(NamedTuple):
    work: str
    ours: str
    against: str = ""
    ratio: str = ""
    with_startup: str = ""
    target: str = ""

    def __str__(self) -> str:
        return f"| {' | '.join(self)} |"


class Run(NamedTuple):
    """One process: the seconds of its work after imports, and of its whole life."""

    work: float
    whole: float
    trials: int
    correct: int
    peak_mb: int


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def contend(*command: object) -> Run:
    """Run a script that ends by calling `peers.common.report`."""
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], stdout=subprocess.PIPE, check=True, timeout=3600)
    return Run(whole=time.perf_counter() - start, **json.loads(done.stdout.splitlines()[-1]))


@contextmanager
def serving(*command: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([*map(str, command)], text=True, **options) as server:
        try:
            yield server
        finally:
            server.kill()


def peers_python() -> Path:
    """The interpreter of the peers' own environment, which is made on first use."""
    folder, wanted = HERE.parent / "build" / "peers", HERE / "peers" / "requirements.txt"
    python, installed = folder / "bin" / "python", folder / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", wanted], check=True)
        installed.write_text(wanted.read_text())
    return python


def require(holds: object, what: str) -> None:
    """A figure from work that was not done as described must not be printed."""
    if not holds:
        sys.exit(f"The benchmark is void: it is not true that {what}.")
