"""A claim of `data/claims.toml`, and what an interval says of it."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from toolexp.errors import InputError, unknown
from toolexp.studies.grids import STUDY_OF, data_file
from toolexp.suite.files import read_toml


class Claim(BaseModel, extra="forbid"):
    """One `[[claim]]` table."""

    id: str
    text: str
    grid: str
    where: dict[str, Any] = {}
    metric: str
    factor: str
    baseline: Any
    level: Any
    same: Literal["case", "cluster"] = "case"
    paired: bool = True
    direction: Literal["higher", "lower"]
    smallest: float

    @property
    def study(self) -> str:
        return STUDY_OF[self.grid]

    @property
    def contrast(self) -> str:
        among = ", ".join(f"{name} = {value}" for name, value in self.where.items())
        text = f"{self.metric}: {self.factor} {self.level} minus {self.baseline}"
        if among:
            text += f", where {among}"
        return text if self.paired else f"{text} (unpaired)"


def read_claims() -> list[Claim]:
    """The project's claims, or else the shipped ones."""
    path = data_file("claims.toml")
    try:
        listed = [Claim(**entry) for entry in read_toml(path).get("claim", [])]
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: a claim's {first['loc'][0]}: {first['msg']}") from None
    if strangers := [claim.grid for claim in listed if claim.grid not in STUDY_OF]:
        raise InputError(f"{path}: {unknown('study grid', strangers[0], STUDY_OF)}")
    return listed


def verdict(claim: Claim, baseline_rate: float, low: float, high: float) -> str:
    """Supported, untestable, contradicted or inconclusive: the first that applies.

    A baseline is at its floor or ceiling when it leaves no room for the smallest effect. Even
    then, a sure change in the opposite direction contradicts the claim.
    """
    rises = claim.direction == "higher"
    least, most = (low, high) if rises else (-high, -low)
    room = 1 - baseline_rate if rises else baseline_rate
    if least > 0:
        return "supported"
    if np.isnan(room + least) or (room < claim.smallest and most >= 0):
        return "untestable"
    return "contradicted" if most < claim.smallest else "inconclusive"
