"""The studies' grids, pointed at any models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from toolexp import paths
from toolexp.errors import InputError, unknown
from toolexp.experiment import Grid
from toolexp.inputs import many

STUDIES = {
    "tool_count": ("tool_count",),
    "temporal": ("temporal",),
    "self_conditioning": ("self_conditioning", "self_conditioning_history"),
    "descriptions": ("descriptions", "descriptions_twins", "descriptions_rivals"),
    "modes": ("modes", "modes_parallel", "modes_errors", "modes_output"),
}
"""Each study's grids, the main one first."""

STUDY_OF = {name: study for study, names in STUDIES.items() for name in names}

Models = str | Sequence[str] | Mapping[str, Mapping[str, Any]]
"""litellm model names, or labels mapped to what a grid file's `[models.LABEL]` table holds."""


def data_file(name: str) -> Path:
    """The project's own copy of a file under `data/`, or else the shipped one."""
    own = paths.project_root() / "data" / name
    return own if own.exists() else paths.KIT / "data" / name


def grid(name: str, model: Models | None = None, **changes: Any) -> Grid:
    """The study grid `name`, on `model` in place of its own. `changes` are keywords of `Grid`.

    It keeps its name, so a run adds to the recording in `results/<name>`.
    """
    if name not in STUDY_OF:
        raise InputError(unknown("study grid", name, STUDY_OF))
    shipped = Grid.load(data_file(f"grids/{name}.toml"))
    if model is not None:
        changes = _swap_models(shipped, model, changes.pop("models", {})) | changes
    return shipped.replace(**{"name": name} | changes)


def is_study(trials: pd.DataFrame) -> bool:
    """Whether these are a study's trials, and not those of a user's grid with the same name."""
    name = trials["grid"].iloc[0] if "grid" in trials and len(trials) else None
    if name not in STUDY_OF:
        return False
    cases = Grid.load(paths.KIT / f"data/grids/{name}.toml").suite.cases
    return set(trials["case"]) <= {case.id for case in cases}


def _swap_models(shipped: Grid, model: Models, tables: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that swap the models. An arm for a variant of a model goes with that model."""
    given = dict(model) if isinstance(model, Mapping) else {}
    labels = list(given) or many(model)
    variants = {k: v for k, v in shipped.design.options.models.items() if v["model"] in labels}
    also = []
    for cross in shipped.design.also:
        if "model" not in cross:
            also.append(cross)
        elif kept := [label for label in cross["model"] if label in variants]:
            also.append(cross | {"model": kept})
    return {"model": labels, "models": {**variants, **tables, **given}, "also": also}
