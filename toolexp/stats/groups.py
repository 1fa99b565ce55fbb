"""Grouped sums on integer codes: `groupby` without the millisecond that pandas takes for each."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


class Groups:
    """The rows that agree in every one of `codes`, in order of first appearance.

    `of_row` is each row's group. The methods give one number for each group, and skip NaN.
    """

    def __init__(self, *codes: ArrayLike) -> None:
        self.of_row = np.zeros(np.size(codes[0]), np.int64)
        for code in map(np.asarray, codes):
            self.of_row, keys = pd.factorize(self.of_row * (code.max(initial=0) + 1) + code)
        self.size = len(keys)

    def sum(self, values: ArrayLike) -> Array:
        return np.bincount(self.of_row, np.nan_to_num(values), self.size)

    def count(self, values: ArrayLike = 0) -> Array:
        """The rows, or those with a value."""
        known = np.broadcast_to(~np.isnan(values), self.of_row.shape)
        return np.bincount(self.of_row[known], minlength=self.size)

    @np.errstate(invalid="ignore")
    def mean(self, values: ArrayLike) -> Array:
        return np.asarray(self.sum(values) / self.count(values))

    def max(self, values: ArrayLike) -> Array:
        values = np.asarray(values)
        largest = self.any_of(values)
        np.fmax.at(largest, self.of_row, values)
        return largest

    def min(self, values: ArrayLike) -> Array:
        return -self.max(-np.asarray(values))

    def any_of(self, values: ArrayLike) -> Array:
        """One of each group's values, for what its rows share."""
        values = np.asarray(values)
        shared = np.empty(self.size, values.dtype)
        shared[self.of_row] = values
        return shared

    def distinct(self, codes: ArrayLike) -> Array:
        """How many different codes each group has."""
        owners = Groups(self.of_row, codes).any_of(self.of_row)
        return np.bincount(owners, minlength=self.size)
