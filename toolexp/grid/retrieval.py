"""Showing only part of a large menu: the top k for the query, or what the model searches for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from toolexp.errors import InputError, unknown
from toolexp.grid.offer import Offer
from toolexp.suite.similarity import words
from toolexp.suite.types import Tool

Retriever = Callable[[str, Sequence[Tool]], Sequence[str]]
"""Takes a query and the tools as shown, and gives tool names, best first."""

SEARCH = Tool(
    "search_tools",
    "Finds tools for a task. The tools that it returns can be called in your next step.",
    {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "What the tool should do."}},
        "required": ["query"],
    },
)


def bm25(query: str, tools: Sequence[Tool]) -> list[str]:
    """Rank tools by BM25 over their names, descriptions and parameter names."""
    scores = _index(tuple(tools)).get_scores(words(query) or [""])
    return [tools[i].name for i in (-scores.round(4)).argsort(kind="stable")]


@lru_cache(maxsize=64)
def _index(tools: tuple[Tool, ...]) -> Any:
    import bm25s

    texts = (" ".join([t.name, t.description, *t.parameters.get("properties", ())]) for t in tools)
    index = bm25s.BM25()
    index.index([words(text) or ["?"] for text in texts], show_progress=False)
    return index


@dataclass(frozen=True)
class Retrieval:
    """A level of `retrieval`."""

    rank: Retriever
    k: int
    deferred: bool
    _found: dict[tuple[Offer, str], list[str]] = field(default_factory=dict, compare=False)

    def find(self, offer: Offer, query: str) -> list[str]:
        """The suite's names of the best `k` tools."""
        if offer.tools and (offer, query) not in self._found:
            names = {tool.name: name for name, tool in offer.tools.items()}
            best = list(dict.fromkeys(self.rank(query, list(offer.tools.values()))))[: self.k]
            if strangers := [name for name in best if name not in names]:
                raise InputError(f"a retriever returned an {unknown('tool', strangers[0], names)}")
            self._found[offer, query] = [names[name] for name in best]
        return self._found.get((offer, query), [])

    def first(self, offer: Offer, query: str) -> Offer:
        """What the first step shows."""
        return with_search(offer, ()) if self.deferred else offer.only(self.find(offer, query))


def with_search(offer: Offer, loaded: Sequence[str]) -> Offer:
    """The search tool, then the tools that it has found so far."""
    tools = {SEARCH.name: SEARCH, **offer.only(loaded).tools}
    return Offer(tools, {name: offer.sent(name) for name in tools})
