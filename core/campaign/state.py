"""One campaign as an immutable value: ask, tell and recommend. `Study` and the benchmarks both run this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from pyrsistent import PMap, PVector, pmap

from core.acquisition.batch import Decision
from core.acquisition.family import check_knobs
from core.advice.forecast import assess
from core.analysis.cross_validation import cross_validate
from core.analysis.explanation import explain
from core.analysis.forecast_scores import CrossValidation
from core.analysis.records import Explanation
from core.analysis.stopping import check_tolerance
from core.belief.posterior import QUICK, Belief, believe
from core.campaign.advice import Answer, Option
from core.campaign.ask import deliberate
from core.campaign.pareto import pareto
from core.campaign.recommend import recommend
from core.history import History, Related, tell
from core.policy.aims import Aim
from core.policy.policies import Policy
from core.policy.trained import family_of
from core.priors import PRIORS, Priors
from core.problem import Problem, Setting, Value
from core.space.search_space import Space, build_space
from core.window.finding import find_window
from core.window.records import Specification, Window

# In a log with more cells, reading the rows takes most of a fit's time, so a second, quick fit saves none.
_QUICK_CELLS = 50_000
# the largest batch for a quick fit where every knob is set, since it has twice the draws there
_QUICK_BATCH = 3


@dataclass(frozen=True, eq=False)
class Campaign:
    """A problem, its history and a policy.

    Every answer is a function of these fields alone, so a resumed campaign repeats exactly.
    """

    problem: Problem
    history: History
    policy: Policy
    seed: int = 0
    priors: Priors = PRIORS
    context: PMap[str, Value] = field(default_factory=pmap)  # whatever it omits takes its latest value
    related: tuple[Related, ...] = ()  # other campaigns, which the model learns from as far as they are alike

    def __post_init__(self) -> None:
        if family := family_of(self.policy):
            check_knobs(family, self.problem)

    @cached_property
    def space(self) -> Space:
        """The settings that the problem allows."""
        return build_space(self.problem, self.history)

    @cached_property
    def belief(self) -> Belief:
        """The posterior given the history, fitted on first use."""
        return believe(
            self.problem,
            self.history,
            self.seed,
            priors=self.priors,
            context=self.context,
            related=self.related,
        )

    @cached_property
    def own_belief(self) -> Belief:
        """The posterior without the related campaigns, on which a window rests.

        How alike they are is fitted to a few rows, and a promise about every run cannot bear that error.
        """
        return replace(self, related=()).belief if self.related else self.belief

    @cached_property
    def _quick_belief(self) -> Belief:
        """A cheaper fit for choosing a few experiments, with fewer posterior samples."""
        if self.history.values.size > _QUICK_CELLS:
            return self.belief
        return believe(
            self.problem,
            self.history,
            self.seed + len(self.history),
            QUICK,
            self.priors,
            context=self.context,
            related=self.related,
        )

    @cached_property
    def cross_validation(self) -> CrossValidation:
        """How well the model forecasts rows that it was not fitted to."""
        return cross_validate(self.problem, self.belief, self.seed)

    @cached_property
    def _front(self) -> Answer:
        return pareto(self.belief, self.seed)

    def ask(
        self,
        batch: int = 1,
        *,
        budget: float | None = None,
        aim: Aim | Specification = "balanced",
        trials_left: int | None = None,
        quick: bool = True,
    ) -> Answer:
        """Suggest the next `batch` experiments, costing at most `budget` together.

        Without `quick`, the same settings are forecast from `belief`, as `predict` would forecast them.
        """
        return self.deliberate(batch, budget, aim, trials_left, quick)[0]

    def deliberate(
        self,
        batch: int,
        budget: float | None,
        aim: Aim | Specification,
        trials_left: int | None,
        quick: bool = True,
    ) -> tuple[Answer, list[Decision]]:
        """Return the answer of `ask` with the decisions behind it, from which training learns."""
        # The seed depends on the number of rows, so that each new row brings fresh random candidates.
        seed = int(np.random.default_rng((self.seed, len(self.history))).integers(2**31))
        # Keeping several experiments apart takes more draws than choosing one.
        few = _QUICK_BATCH if self.problem.always_set else 1
        belief = self._quick_belief if batch + len(self.history.pending) <= few else self.belief
        reported = belief if quick else self.belief
        return deliberate(belief, self.policy, seed, batch, budget, aim, trials_left, reported)

    def tell(self, setting: Setting, outcome: Mapping[str, Value]) -> "Campaign":
        """Return the campaign with one more row."""
        return replace(self, history=tell(self.history, setting, outcome))

    def recommend(self) -> Answer:
        """Return the setting to adopt if the campaign stopped now."""
        front = self._front if self.problem.objectives else None
        return recommend(self.belief, self.seed, front, family_of(self.policy))

    def pareto(self) -> Answer:
        """Return options on the Pareto front. With one objective that is just the recommendation."""
        return self._front if self.problem.objectives else self.recommend()

    def explain(self, tolerance: float | None = None) -> Explanation:
        """Say what each knob does, and whether to stop. A gain below `tolerance` is not worth more runs."""
        check_tolerance(tolerance)
        front = self._front if self.problem.objectives else None
        return explain(self.problem, self.belief, self.recommend(), front, self.seed, tolerance)

    def window(self, specification: Specification, contexts: Sequence[Setting] = ()) -> Window:
        """Find the largest window that holds in each of `contexts`, or else in the campaign's own."""
        specification.ranges(self.problem)  # It may be refused, which should not wait for a fit.
        found = find_window(self.own_belief, specification, self.seed, contexts)
        if not self.related:
            return found
        caution = (
            "A window rests on this log's rows alone. Related logs inform only the set point's forecast."
        )
        option = found.option and self.predict([found.option.setting])[0]
        return replace(found, option=option, warnings=found.warnings.append(caution))

    def predict(self, settings: Sequence[Setting]) -> PVector[Option]:
        """Forecast each of the settings."""
        return assess(self.belief, settings)
