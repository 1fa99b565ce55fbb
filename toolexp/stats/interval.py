"""From a cell's clustered mean to its interval. Each function takes `variance.clustered_mean`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

ALPHA = 0.05
Z = float(ndtri(1 - ALPHA / 2))


def critical(df: Any, tail: Any = ALPHA / 2) -> Any:
    """The value that Student's t exceeds with probability `tail`."""
    return -stdtrit(df, tail)


def rate_interval(found: pd.DataFrame) -> pd.DataFrame:
    """The `low` and `high` ends for a rate. One unit alone says nothing: 0 to 1.

    Agresti and Coull (1998), Approximate is better than "exact", on the effective n as Korn and
    Graubard (1998) adjust it for few degrees of freedom (Survey Methodology 24).
    """
    rate = found["mean"]
    n = (found["effective_n"] * (Z / critical(found["df"])) ** 2).fillna(0)
    centre = (rate * n + Z**2 / 2) / (n + Z**2)
    margin = Z * np.sqrt(centre * (1 - centre) / (n + Z**2))
    # A few units can agree by luck, however many cases each has. Units that make up this share
    # go unseen one time in twenty (Hanley and Lippman-Hand 1983), and might all fail or all pass.
    unseen = 1 - ALPHA ** (1 / found["units"])
    low = np.minimum(centre - margin, rate * (1 - unseen))
    high = np.maximum(centre + margin, rate + unseen * (1 - rate))
    return pd.DataFrame({"low": low, "high": high}).clip(0, 1)


def rate_difference(found: pd.DataFrame, step: Any = 1) -> pd.DataFrame:
    """The `centre` and standard `error` for a mean of paired differences of yes/no scores.

    Bonett and Price (2012), Adjusted Wald confidence interval for a difference of binomial
    proportions based on paired data, add a case that differs in each direction. `step` is how
    much such a case differs.
    """
    # Repeats must not thin out the two added cases: a case that differs may be yet unseen.
    n = found["effective_n"].clip(found["units"], found["cases"])
    shrink = n / (n + 2)
    squares = n**2 * found["variance"] + 2 * step**2 + 2 * shrink * found["mean"] ** 2
    error = np.sqrt(squares) / (n + 2)
    # Nor must a unit's many cases: the error is at least that of units that all agree.
    least = np.sqrt(2) * step / (found["units"] + 2)
    return pd.DataFrame({"centre": shrink * found["mean"], "error": np.maximum(error, least)})


def unpaired_difference(found: pd.DataFrame, tail: float) -> tuple[float, float]:
    """The interval for the second cell's rate minus the first's, where they hold different cases.

    Agresti and Caffo (2000), Simple and effective confidence intervals for proportions and
    differences of proportions, add a pass and a fail to each side; here, to its effective n.
    """
    n = found["effective_n"] + 2
    rate = (found["mean"] * found["effective_n"] + 1) / n
    error = np.sqrt((rate * (1 - rate) / n).sum())
    margin = critical(found["df"].min(skipna=False), tail) * error
    difference = rate.iloc[1] - rate.iloc[0]
    return difference - margin, difference + margin


def number_error(found: pd.DataFrame, count: bool, largest: float, step: Any = 1) -> pd.DataFrame:
    """The `centre` and standard `error` for the mean of a count or any other number.

    So that the error is not zero merely because no case has differed yet, a count gets the two
    added cases of `rate_difference`. So does a number that never varied, at its own size or, if
    that is zero, at the `largest` in the table.
    """
    constant = found["mean"].abs().replace(0, largest or np.nan)
    size = 1.0 if count else np.where(found["variance"] > 0, 0, constant)
    added = 2 * (step * size / (found["cases"] + 2)) ** 2
    return pd.DataFrame({"centre": found["mean"], "error": np.sqrt(found["variance"] + added)})
