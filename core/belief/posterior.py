"""The entry point of the package: `believe` turns a problem and a history into a posterior, the `Belief`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.belief.context import current_context, failed_contexts, standardised, with_labels
from core.belief.data import Data, prepare
from core.belief.descriptors import describe
from core.belief.failures import FailureModel, fit_failures
from core.belief.formulas import formulas_of, with_formulas
from core.belief.graph.knowledge import knowledge_of
from core.belief.likeness import (
    correlations_of,
    is_of_use,
    lacking_causes,
    of_campaigns,
    of_contexts,
    unlike_contexts,
)
from core.belief.network.building import fit_network
from core.belief.redundancy.settle import settle
from core.belief.related import Joined, OwnCampaign, join, own_part
from core.belief.scales import choose_scales
from core.belief.scm.model import fit_causal_model
from core.belief.surrogate import Detail, Inputs, Knobs, Surrogate, knobs_of
from core.belief.unlike import among, fit_without
from core.campaign.advice import Likeness
from core.history import History, Related
from core.messages import Message
from core.priors import PRIORS, Priors
from core.problem import Problem, Setting, Value
from core.space.encoding import Encoding
from core.space.search_space import Space, build_space

# Choosing the next experiment is frequent and tolerates Monte Carlo error. A recommendation gets more draws.
QUICK, CAREFUL = Detail(16, 4, every_link=False), Detail(64, 8, every_link=True)


@dataclass(frozen=True, eq=False)
class Belief:
    """The posterior of a real campaign, with the data and the search space that it refers to.

    `problem` and `history` are as the model read them, with log scales chosen and redundant rows and columns
    removed.
    """

    problem: Problem
    history: History
    data: Data
    space: Space
    knobs: Knobs
    outputs: tuple[int, ...]  # the columns of `Problem.outputs`
    surrogate: Surrogate
    context: PMap[str, Value]  # the context that the forecasts are for
    failures: FailureModel | None  # None while no run has failed
    copies: tuple[tuple[str, ...], ...]  # groups of columns that record one quantity; the first is modelled
    assumptions: tuple[str, ...]  # sentences that tell the user what was inferred from the rows and acted on
    derived: tuple[int, ...]  # the outputs whose draws follow from the target's through a formula
    related: tuple[Related, ...] = ()  # other campaigns, whose rows are in neither `history` nor `data`
    related_columns: frozenset[int] = frozenset()  # those that the fit had values of in them
    related_rows: int = 0  # how many of theirs the fit used
    likeness: tuple[Likeness, ...] = ()  # of those campaigns, and then of the log's other contexts

    @property
    def informed(self) -> bool:
        """Whether any measurement of the target entered the fit. Without one there are no forecasts."""
        return bool(self.related_rows or len(self.data.usable(self.outputs[0])))

    def success(self, points: NDArray) -> NDArray:
        """Return the probability `[points]` that a run at each point does not fail."""
        return self.failures.success(points) if self.failures else np.ones(len(points))

    def unmeasured(self, column: int) -> bool:
        """Say whether a column is not a knob and has no values, so that even its scale is unknown."""
        known = column in self.knobs.columns or column in self.related_columns
        return not known and not self.data.measured[:, column].any()

    @property
    def names(self) -> tuple[str, ...]:
        return self.history.names

    @property
    def noise(self) -> float:
        """The standard deviation of one run, in the target's units. Every command reports this one."""
        return float(self.surrogate.noise * self.data.scale[self.outputs[0]])

    @cached_property
    def edges(self) -> NDArray:
        """Edge probabilities `[cause, effect]`. Copies cannot be told apart, so they share theirs equally."""
        edges = self.surrogate.edges.copy()
        for group in self.copies:
            members, others = (np.flatnonzero(np.isin(self.names, group) == side) for side in (True, False))
            cells = np.ix_(members, others)
            edges[cells] = edges[cells].sum(0).clip(0, 1) / len(members)
        return edges

    @property
    def relevance(self) -> NDArray:
        """Each knob's probability of being an ancestor of an output."""
        return self.surrogate.ancestors[self.knobs.columns]

    def parents(self) -> dict[str, float]:
        """Return each other variable's probability of being a direct cause of the target."""
        target = self.outputs[0]
        return {name: float(self.edges[at, target]) for at, name in enumerate(self.names) if at != target}

    def confounded(self) -> dict[str, float]:
        """Return each knob's probability of sharing a hidden cause with the target."""
        chances = self.surrogate.confounded[:, self.outputs[0]]
        return {self.names[at]: float(chances[at]) for at in self.knobs.columns.tolist()}


def believe(
    problem: Problem,
    history: History,
    seed: int,
    detail: Detail = CAREFUL,
    priors: Priors = PRIORS,
    context: Setting | None = None,
    related: Sequence[Related] = (),
) -> Belief:
    """Fit the posterior to all the rows, or raise if that cannot be done.

    A designed campaign gets a network of Gaussian processes, and any other a structural causal model.
    """
    generator = np.random.default_rng([seed % 2**64, 3])
    context = current_context(problem, history, context or {})
    settled = settle(problem, with_labels(history, context))
    problem, history, related = settled.problem, settled.history, tuple(related)
    scaled_by = join(problem, history, context, related, priors.data).history if related else history
    problem = choose_scales(problem, scaled_by, priors.data)
    inputs, whole = inputs_of(problem, history, context, related, detail, priors, generator)
    space = build_space(problem, history)
    found = correlations_of(inputs) if related or problem.designed else {}
    compared = [found[len(history.names), 1 + at] for at in range(len(related))]
    lacking = lacking_causes(problem, history, related, priors, seed)
    used = [is_of_use(one, inputs) and not causes for one, causes in zip(compared, lacking, strict=True)]
    if not all(used):
        alike = list(compress(related, used))
        inputs, whole = inputs_of(problem, history, context, alike, detail, priors, generator)
        found = correlations_of(inputs) if problem.designed else {}
    contexts = {key: one for key, one in found.items() if problem.designed and key[0] < len(history.names)}
    unlike = unlike_contexts(contexts, inputs)
    fitted = inputs.data.usable(inputs.outputs[0])
    related_rows = int(((fitted >= len(history)) & ~among(unlike, inputs.data.z[fitted])).sum())
    fit = partial(fit_without, unlike) if unlike else fit_network if problem.designed else fit_causal_model
    formulas = formulas_of(inputs, whole)
    surrogate: Surrogate = (
        with_formulas(fit, formulas, inputs, generator) if formulas else fit(inputs, generator)
    )
    likeness = of_campaigns(related, compared, used, lacking) + of_contexts(whole, contexts, unlike)
    if any(used):
        surrogate = OwnCampaign(surrogate, len(history))
        inputs = inputs._replace(data=own_part(inputs.data, history), context=inputs.context[:-1])
    data = inputs.data
    failed = space.encoding.points(history.failed)
    failures = (
        fit_failures(inputs, failed, failed_contexts(history, data), generator) if len(failed) else None
    )
    logged = [
        Message(
            f"{knob.name} is modelled and searched on a log scale, which suits its range and values.",
            'To prevent that, give it `scale = "linear"`.',
        )
        for knob in problem.knobs
        if knob.scale != settled.problem.knob(knob.name).scale
    ]
    assumptions = (*settled.cautions, *logged)
    return Belief(
        problem,
        history,
        data,
        space,
        inputs.knobs,
        inputs.outputs,
        surrogate,
        pmap(context),
        failures,
        settled.copies,
        assumptions,
        tuple(formulas),
        related,
        frozenset(np.flatnonzero(~np.isnan(whole.values[len(history) :]).all(0)).tolist()),
        related_rows,
        tuple(likeness),
    )


def inputs_of(
    problem: Problem,
    history: History,
    context: Setting,
    related: Sequence[Related],
    detail: Detail,
    priors: Priors,
    generator: np.random.Generator,
) -> tuple[Inputs, History]:
    """Prepare what a surrogate is fitted to, and return it with the rows that it holds."""
    whole = Joined(problem, history, context)
    if related:
        whole = join(*whole, related, priors.data)
    data = prepare(whole.problem, whole.history, generator, priors)
    inputs = Inputs(
        data,
        knobs_of(Encoding(problem, history), data),
        knowledge_of(whole.problem, data),
        tuple(map(data.names.index, problem.outputs)),
        detail,
        standardised(whole.context, whole.history, data),
        whole.problem,
        len(history) if related else None,
    )
    return inputs._replace(data=describe(inputs, whole.history)), whole.history
