"""The study grids that `correct` by their factors would misdescribe, and what they show instead."""

from typing import NamedTuple

import pandas as pd

from toolexp.studies.derived import derive
from toolexp.studies.grids import is_study


class Headline(NamedTuple):
    """A grid's summary and overview: the share of trials with `what`, as `plot.curve` takes it."""

    what: str
    metric: str
    x: str
    facet: tuple[str, ...] = ()
    hue: tuple[str, ...] = ("model",)

    @property
    def by(self) -> list[str]:
        return [*self.hue, *self.facet, self.x]


CORRECT = "the right tools and arguments"
_BATCHING = Headline("parallel calls", "parallel", "history", ("kind",))
_HEADLINES = {
    # A call is only a means to the answer.
    "temporal": Headline("a current final answer", "right", "remedy", ("kind",)),
    # These trials end at the first reply, where rightly calling in turn would look wrong.
    "self_conditioning": _BATCHING,
    "self_conditioning_history": _BATCHING,
    # Either tool is right.
    "descriptions_rivals": Headline("a call to tool 1 alone", "chose_1", "description", ("order",)),
    # A forced call is never `correct` on a greeting, and an answer may only echo the call.
    "modes": Headline(
        "a reply that ends the loop", "finished", "tool_choice", ("kind",), ("model", "system")
    ),
    # What these compare is a field of the cases.
    "modes_parallel": Headline(
        CORRECT, "correct", "tool_choice", ("kind",), ("model", "parallel_tool_calls")
    ),
    "modes_errors": Headline(CORRECT, "correct", "feedback"),
}


def headline(trials: pd.DataFrame) -> tuple[Headline, pd.DataFrame] | None:
    """The grid's own headline, if it has one, and the trials with the columns that it needs."""
    found = _HEADLINES.get(trials["grid"].iloc[0]) if is_study(trials) else None
    if found and {found.metric, *found.by} <= set(derived := derive(trials)):
        return found, derived
    return None
