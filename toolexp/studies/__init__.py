"""Five studies. Each is one or more grids, a few derived columns, figures, and claims to test."""

from toolexp.studies.derived import audit, derive, intact
from toolexp.studies.effects import claims, verdicts
from toolexp.studies.figures import beside_published
from toolexp.studies.grids import STUDIES, grid
from toolexp.studies.prose import capacities, coverage, differences, findings, limits, rates, slopes

__all__ = [
    "STUDIES",
    "audit",
    "beside_published",
    "capacities",
    "claims",
    "coverage",
    "derive",
    "differences",
    "findings",
    "grid",
    "intact",
    "limits",
    "rates",
    "slopes",
    "verdicts",
]
