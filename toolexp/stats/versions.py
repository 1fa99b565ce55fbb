"""Keeping a change of the model behind a name from passing for the effect of a factor."""

import pandas as pd

from toolexp.errors import InputError
from toolexp.stats.groups import Groups


def mixed_cells(trials: pd.DataFrame, rows: pd.DataFrame, tested: list[str]) -> list[int]:
    """The cells that mix versions of one model. Levels that share no version are refused.

    `rows` are some of `Arms.rows`, with the `level` that each stands for.
    """
    rows = rows[rows["served"] > 0]
    if (
        "served" in tested
        or Groups(rows["model"], rows["served"]).size == Groups(rows["model"]).size
    ):
        return []
    rows = rows.drop_duplicates(["cell", "model", "level", "served"])
    # The steps of one episode may have had different versions.
    versions = trials["served"].iloc[rows.index].astype(str).str.split("+")
    rows = rows.assign(version=versions.array).explode("version")
    mixed = []
    for _, part in rows.groupby(["cell", "model"]):
        of_levels = [set(seen) for _, seen in part.groupby("level")["version"]]
        if not set.intersection(*of_levels):
            raise InputError(
                f"the levels of {tested[0]!r} were answered by different versions of one model "
                f"({', '.join(sorted(set(part['version'])))}), which could be all that differs. "
                'To ask again, set version = "2" in its [models] table. To compare the versions, '
                "give each its own model label"
            )
        if part["version"].nunique() > 1:
            mixed.append(int(part["cell"].iloc[0]))
    return mixed
