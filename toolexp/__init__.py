"""Measure how language models choose tools. Names load on first use, so importing is instant."""

from importlib import import_module
from typing import Any

_HOMES = {
    "errors": ("InputError",),
    "suite.suite": ("Suite",),
    "suite.tools": ("read_tools",),
    "suite.lint": ("lint", "describe_tool"),
    "suite.snapshot": ("snapshot_mcp",),
    "llm.probe": ("probe",),
    "run.functions": ("irreversible",),
    "experiment": ("Grid", "replay"),
    "transcripts": ("transcript",),
    "audit.holdout": ("holdout",),
    "audit.draft": ("draft_cases",),
    "audit.check": ("check", "save_baseline"),
    "widgets": ("explore", "builder", "playground"),
    "report.files": ("publish",),
    "report.tables": ("export", "to_dataset"),
    "stats": (
        "summarize",
        "compare",
        "breakdown",
        "capacity",
        "cases_needed",
        "confusions",
        "detectable",
        "disagreements",
        "flips",
    ),
}
_MODULES = ("plot", "studies")
__all__ = [*_MODULES, *(name for names in _HOMES.values() for name in names)]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"toolexp.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"toolexp.{home}"), name)
    raise AttributeError(f"module 'toolexp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
