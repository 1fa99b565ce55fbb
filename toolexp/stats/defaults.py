"""Tables joined from several grids, of which only some named a factor."""

import pandas as pd

from toolexp.grid.factors import FACTORS, SETTINGS

_DEFAULTS = {name: level for name, (level, _) in (FACTORS | SETTINGS).items() if name != "model"}


def with_defaults(trials: pd.DataFrame) -> pd.DataFrame:
    """A grid that omits a factor ran its default: say so, where other rows name that level."""
    filled = {
        name: trials[name].fillna(level)
        for name, level in _DEFAULTS.items()
        if name in trials and trials[name].hasnans and trials[name].isin([level]).any()
    }
    return trials.assign(**filled) if filled else trials
