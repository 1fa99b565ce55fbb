"""Which trials are independent of each other, and so which question an interval answers."""

import numpy as np
import pandas as pd

from toolexp.stats import declared, table
from toolexp.stats.groups import Groups
from toolexp.stats.table import Array

THESE_TOOLS = "these tools"
LIKE_TOOLS = "tools like these"
LIKE_CASES = "cases like these"
FIXED_MENUS = ", in these menus only"
MIN_SHUFFLES = 5  # fewer cannot measure how menus differ, so they do not stand for other menus


def sampling(trials: pd.DataFrame, by: list[str], cluster: str | None) -> pd.DataFrame:
    """Each trial's `case`, `cluster`, `tool` and `shuffle` as codes, where 0 is none.

    `tool` is set only where tools stand for others like them. `shuffle` is the same throughout
    where the shuffles cannot stand for others, and 0 for a case that brings its own menu.
    """
    unit = declared.unit(trials)
    # A cell of one target, or a unit of the user's, leaves no room for tools like these.
    by_tool = unit == "tool" and "target" not in by and cluster is None
    ids = pd.DataFrame({"case": table.codes(trials, "case")})
    ids["cluster"] = table.codes(trials, cluster) if cluster else table.optional(trials, "cluster")
    ids["tool"] = table.optional(trials, "target") if by_tool else 0
    ids["shuffle"] = 0
    if "shuffle" in trials:
        deal = trials["deal"] if "deal" in trials else pd.Series("case", trials.index)
        drawn = (trials["shuffle"].notna() & ~deal.isin(["own"])).to_numpy()
        shuffle = 1 + table.keyed(trials, [name for name in ("seed", "shuffle") if name in trials])
        # Dealt by tool, a shuffle is a set of tools. Their real differences are not noise.
        if unit == "case" and deal.isin(["tool"]).any():
            shuffle = np.ones_like(shuffle)
        ids["shuffle"] = np.where(drawn, shuffle, 0)
    return ids


def cluster_or_case(ids: pd.DataFrame) -> Array:
    """Number the clusters, where a case without one is its own."""
    return Groups(ids["cluster"], np.where(ids["cluster"] > 0, 0, ids["case"])).of_row


def independent_unit(ids: pd.DataFrame) -> Array:
    """Number the units: the tool where one is set, else the cluster, else the case."""
    return Groups(ids["tool"], np.where(ids["tool"] > 0, 0, cluster_or_case(ids))).of_row


def holds_for(ids: pd.DataFrame, cluster: str | None) -> "pd.Series[str]":
    """For each `cell`, what its interval speaks of."""
    cells = Groups(ids["cell"])
    drawn = cells.max(ids["shuffle"]) > 0
    of_tools = cells.max(ids["tool"]) > 0
    subject = np.select([of_tools, drawn], [LIKE_TOOLS, THESE_TOOLS], LIKE_CASES)
    said = pd.Series(
        f"values of {cluster} like these" if cluster else subject, cells.any_of(ids["cell"])
    )
    return said.mask(drawn & (cells.distinct(ids["shuffle"]) < MIN_SHUFFLES), said + FIXED_MENUS)
