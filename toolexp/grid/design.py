"""A checked grid: its arms, its trials, and the tools that each trial is offered."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from toolexp import columns
from toolexp.errors import InputError
from toolexp.grid.arms import cross, levels_of
from toolexp.grid.factors import Arm
from toolexp.grid.idle import idle_arms
from toolexp.grid.menus import Menus
from toolexp.grid.offer import Offer
from toolexp.grid.options import Options
from toolexp.inputs import at
from toolexp.llm.model import Model
from toolexp.llm.request import Failure, Mode
from toolexp.suite.types import Case, Tool
from toolexp.suite.variants import describe

_OWN_TARGET = Mode("named")


class Trial(NamedTuple):
    """One case under one arm."""

    arm: Arm
    case: Case
    repeat: int = 0

    def mode(self, step: int) -> Mode:
        """The mode of a step, counted from 0, in the suite's names."""
        schedule = self.arm.tool_choice
        mode = schedule[min(step, len(schedule) - 1)]
        return Mode("named", self.case.calls[0].tools[:1]) if mode == _OWN_TARGET else mode


class Design:
    """The cross of `factors`, plus one more cross for each entry of `also`, which overrides it."""

    def __init__(
        self, options: Options, factors: Mapping[str, Any], also: Sequence[Mapping[str, Any]] = ()
    ) -> None:
        self.options, self.suite, self.factors = options, options.suite, levels_of(factors)
        with at("also"):
            if not isinstance(also, list | tuple):
                raise InputError("must be a list of tables, each written [[also]]")
            self.also = [levels_of(changes) for changes in also]
        crosses = [self.factors, *(self.factors | changes for changes in self.also)]
        self.arms = cross(crosses, options)
        named = set(columns.MAIN_FACTORS).union(*crosses)
        self.columns = [name for name in columns.FACTORS if name in named]
        self.models = list(dict.fromkeys(arm.model for arm in self.arms))
        self.unit = options.unit or "case"
        self.deal = options.deal or self.unit
        self.menus = Menus(self.suite.tools, options.seed, options.shuffles, self.deal)
        self._sized = any(arm.n_tools is not None for arm in self.arms)
        self.size = options.repeats * sum(
            takes(arm, case) for arm in self.arms for case in self.suite.cases
        )
        if not self.size:
            raise InputError("the grid has no trials: `named` and `output` need cases with a tool")
        self.neighbours = cache(self._neighbours)
        self._shown = cache(self._show)
        self._offers = cache(self._make_offer)
        self._drawn: dict[tuple[Any, ...], Offer] = {}
        self._wants = cache(self._wanted_menus)

    def by_menu(self, model: Model) -> Iterator[Iterator[Trial]]:
        """A model's trials, a menu at a time. Menus that begin alike come one after another."""
        groups = defaultdict(list)
        for arm in self.arms:
            if arm.model is model:
                drawn = arm.n_tools, arm.distractors, arm.order
                groups[arm.description, arm.retrieval, arm.output, drawn].append(arm)
        # A cluster shares its history, and a target its schema under `output`.
        cases = sorted(self.suite.cases, key=lambda c: (c.cluster or "", _targets(c)))
        menus = []
        for arms in groups.values():
            sharing = defaultdict(list)
            for case in cases:
                sharing[self._draw(arms[0], case, ())].append(case)
            whole = arms[0].retrieval is None and arms[0].output == "none"
            for offer, shared in sharing.items():
                start = tuple(offer.tools) if whole else ()
                menus.append(((arms[0].description, start), arms, shared))
        menus.sort(key=lambda menu: menu[0])
        return (self._trials(arms, shared) for _, arms, shared in menus)

    def _trials(self, arms: list[Arm], cases: list[Case]) -> Iterator[Trial]:
        """Those that share a prompt's beginning come back to back."""
        prompts = defaultdict(list)
        for arm in arms:
            prompts[arm.system, arm.history].append(arm)
        return (
            Trial(arm, case, repeat)
            for alike in prompts.values()
            for case in cases
            for arm in alike
            if takes(arm, case)
            for repeat in range(self.options.repeats)
        )

    def draws(self, case: Case) -> bool:
        """Whether any of a case's menus comes from a shuffle, and is not the case's own."""
        return case.tools is None or self._sized

    @property
    def pins_positions(self) -> bool:
        """Whether the question is about these very tools, but each is in one shuffle only."""
        shuffled = self.options.shuffles > 1 and any(map(self.draws, self.suite.cases))
        return shuffled and (self.unit, self.deal) == ("case", "tool")

    def offer(self, arm: Arm, case: Case) -> Offer:
        """The whole menu of a trial, before any retrieval."""
        named = tuple(name for mode in arm.tool_choice for name in mode.tools)
        offer = self._draw(arm, case, named)
        if any(expected.tools[0] not in offer.tools for expected in case.calls):
            raise Failure("unsupported", f"the case needs more tools than n_tools={arm.n_tools}")
        return offer

    def first_offer(self, arm: Arm, case: Case) -> Offer:
        """The part of the menu that a trial's first request is about."""
        offer = self.offer(arm, case)
        if arm.retrieval:
            offer = arm.retrieval.first(offer, case.query)
        return offer if arm.output == "none" else offer.only(case.calls[0].tools[:1])

    @cached_property
    def idle(self) -> dict[Arm, str]:
        """The arms with a level that changes no request, each with the reason."""
        return idle_arms(self.arms, self.suite.cases, self._opening)

    def _opening(self, arm: Arm, case: Case) -> Hashable:
        """The menu of a trial, whether its guard could fire, and its history if that acts."""
        if not takes(arm, case):
            return None
        if arm.history.kind == "own" or (arm.retrieval and arm.retrieval.deferred):
            return object()  # like no other, since other steps show other menus
        try:
            menu = self.first_offer(arm, case).menu.digest
        except Failure:
            return object()  # it has a reason of its own
        guarded = arm.guard if arm.guard and arm.guard.search(case.query) else None
        earlier_turns = sum(message["role"] != "system" for message in case.messages) > 1
        return menu, guarded, arm.history if arm.history.turns or earlier_turns else None

    def _draw(self, arm: Arm, case: Case, named: tuple[str, ...]) -> Offer:
        key = (self._wants(case), named, arm.description, arm.n_tools, arm.distractors, arm.order)
        if key not in self._drawn:
            catalogue = self.suite.tools
            own = {tool.name: tool for tool in case.tools or ()}
            if case.tools is not None and arm.n_tools is None:
                names = list(own)
            else:
                wanted = [expected.tools[0] for expected in case.calls]
                wanted += [name for name in named if name in own or name in catalogue]
                wanted += [name for expected in case.calls for name in expected.tools[1:]]
                size = arm.n_tools or len(catalogue)
                names = self.menus.draw(case, size, arm.distractors, wanted)
                if arm.order == "listed":
                    chosen = set(names)
                    names = [name for name in {**catalogue, **own} if name in chosen]
            if arm.order == "reversed":
                names.reverse()
            tools = tuple(own.get(name) or catalogue[name] for name in names)
            self._drawn[key] = self._offers(tools, arm.description)
        return self._drawn[key]

    def _wanted_menus(self, case: Case) -> object:
        """Cases that want the same tools of the same shuffle get the same menus, drawn once."""
        if case.calls and case.tools is None:
            return _targets(case), self.menus.shuffle(case)
        return case

    def _make_offer(self, tools: tuple[Tool, ...], level: str) -> Offer:
        return Offer({tool.name: self._shown(tool, level) for tool in tools})

    def _show(self, tool: Tool, level: str) -> Tool:
        return describe(tool, level, self.options.variants)

    def _neighbours(self, arm: Arm) -> list[tuple[str, Arm]]:
        """The model's arms that differ from this one in a single factor, labelled by it."""
        found = []
        for other in self.arms:
            changed = [f"{k}={v}" for k, v in other.levels.items() if v != arm.levels[k]]
            if len(changed) == 1 and other.model is arm.model:
                found.append((changed[0], other))
        return found


def _targets(case: Case) -> tuple[tuple[str, ...], ...]:
    return tuple(call.tools for call in case.calls)


def takes(arm: Arm, case: Case) -> bool:
    """Whether a case has a trial in an arm: `named` needs a target, and `output` exactly one."""
    if arm.output != "none":
        return len(case.calls) == 1
    return bool(case.calls) or _OWN_TARGET not in arm.tool_choice
