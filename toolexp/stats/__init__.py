"""Estimates and paired comparisons, with intervals, from any table that has a `case` column."""

from toolexp.stats.declared import factors
from toolexp.stats.paired import compare
from toolexp.stats.power import cases_needed, detectable
from toolexp.stats.sizes import capacity
from toolexp.stats.slopes import trend
from toolexp.stats.summary import summarize
from toolexp.stats.tallies import breakdown, confusions, disagreements, flips

__all__ = [
    "breakdown",
    "capacity",
    "cases_needed",
    "compare",
    "confusions",
    "detectable",
    "disagreements",
    "factors",
    "flips",
    "summarize",
    "trend",
]
