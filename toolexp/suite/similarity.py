"""How alike tools are, judged by their words alone."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from toolexp.suite.types import Tool

_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_FILLER = re.compile(
    "a|an|and|any|are|as|at|based|be|by|can|do|for|from|given|if|in|into|is|it|its|not|of|on|or|"
    "specific|specified|such|that|the|their|this|to|tool|use|used|using|when|which|with|you|your"
)
_ENDING = re.compile("(?<=...)(ies|ing|es|ed|s|e|y)$")


def words(text: str) -> list[str]:
    """The lower-case words of `text`, with snake_case and camelCase names split."""
    return re.findall(r"[^\W_]+", _HUMP.sub(" ", text).casefold())


def stems(text: str) -> list[str]:
    """The words that carry meaning, cut so that most forms of one word are equal."""
    return [_ENDING.sub("", word)[:7] for word in words(text) if not _FILLER.fullmatch(word)]


def similarity(tools: Sequence[Tool]) -> NDArray[np.float64]:
    """The TF-IDF cosine of each pair of tools, from 0 to 1. Names count double."""
    bags = [Counter(stems(f"{t.name} {t.name} {t.description}")) for t in tools]
    spread = Counter(stem for bag in bags for stem in bag)
    # A word that only one tool uses lengthens its vector, but needs no column.
    column = {stem: i for i, stem in enumerate(s for s, n in spread.items() if n > 1)}
    vectors = np.zeros((len(tools), len(column)))
    for row, bag in zip(vectors, bags, strict=True):
        rarity = np.log((1 + len(tools)) / (1 + np.array([spread[stem] for stem in bag]))) + 1
        weights = (1 + np.log(list(bag.values()))) * rarity
        for stem, weight in zip(bag, weights / np.linalg.norm(weights), strict=True):
            if stem in column:
                row[column[stem]] = weight
    # Rounding keeps ties, and so menus, the same under every BLAS.
    cosines: NDArray[np.float64] = (vectors @ vectors.T).round(9)
    np.fill_diagonal(cosines, 1.0)
    return cosines
