"""Keeping cases aside, so that a rewrite is judged on queries that it was not written for."""

import unicodedata
from collections import defaultdict

from scipy.cluster.hierarchy import DisjointSet

from toolexp.errors import InputError
from toolexp.hashing import shuffled
from toolexp.suite.suite import Suite
from toolexp.suite.types import Case


def holdout(suite: Suite, seed: int = 0) -> tuple[Suite, Suite]:
    """Two halves of a suite, one to read and one held out, with each tool's cases split evenly.

    The cases of a cluster stay together, and so do queries that differ only in letter case,
    numbers, spacing or punctuation.
    """
    groups = {min(case.cluster or case.id for case in group): group for group in _related(suite)}
    if len(groups) < 2:
        raise InputError("holding cases out needs at least two different queries or clusters")
    by_tool = defaultdict(list)
    for name in shuffled(groups, seed):
        by_tool[groups[name][-1].target].append(name)
    in_turn = [name for names in by_tool.values() for name in names]
    held = {case for name in in_turn[::2] for case in groups[name]}
    return suite.subset(lambda case: case not in held), suite.subset(lambda case: case in held)


def _related(suite: Suite) -> list[list[Case]]:
    """The cases, in groups that a chain of shared clusters and wordings joins."""
    joined = DisjointSet(suite.cases)
    first: dict[tuple[str, str], Case] = {}
    for case in suite.cases:
        for key in (("cluster", case.cluster or case.id), ("wording", _letters(case.query))):
            joined.merge(first.setdefault(key, case), case)
    groups = defaultdict(list)
    for case in suite.cases:
        groups[joined[case]].append(case)
    return list(groups.values())


def _letters(query: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKC", query).casefold()))
