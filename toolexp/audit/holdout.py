"""Keeping cases aside, so that a rewrite is judged on queries that it was not written for."""

from collections import defaultdict

from toolexp.errors import InputError
from toolexp.hashing import shuffled
from toolexp.suite.suite import Suite


def holdout(suite: Suite, seed: int = 0) -> tuple[Suite, Suite]:
    """Two halves of a suite, one to read and one held out, with each tool's cases split evenly.

    The cases of a cluster stay together.
    """
    units = {case.cluster or case.id: case for case in suite.cases}
    if len(units) < 2:
        raise InputError("holding cases out needs at least two cases or clusters")
    by_tool = defaultdict(list)
    for unit in shuffled(units, seed):
        by_tool[units[unit].target].append(unit)
    held = set([unit for group in by_tool.values() for unit in group][::2])
    return (
        suite.subset(lambda case: (case.cluster or case.id) not in held),
        suite.subset(lambda case: (case.cluster or case.id) in held),
    )
