"""Prior knowledge of the graph: the edges that the problem allows or requires, and its hidden causes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data
from core.belief.graph.graphs import ancestors
from core.errors import InputError
from core.problem import Problem

_MOST_REQUIRED = 14  # parents of one variable; the table of its families doubles with each


class Knowledge(NamedTuple):
    """The constraints on the graph, and the columns of the target, the knobs and the context."""

    allowed: NDArray  # [cause, effect]
    required: NDArray  # [cause, effect]
    confounded: NDArray  # [variables, variables] symmetric: the pairs that are known to share a hidden cause
    exogenous: NDArray  # [variables] those that nothing causes, hidden or not
    target: int
    knobs: tuple[int, ...] = ()
    context: tuple[int, ...] = ()
    timed: bool = False  # whether the user has said what orders the runs

    @property
    def regressors(self) -> NDArray:
        """`[regressor, child]`: what may help to predict a child, as a cause or a hidden cause's proxy."""
        return self.allowed | self.confounded & self.allowed.any(0)

    @property
    def stated(self) -> NDArray:
        """`[regressor, child]`: what the user has said to be related, and screening must therefore keep."""
        return self.required | self.confounded & self.allowed.any(0)

    def may_affect(self, variable: int) -> NDArray:
        """Say for each variable whether a path of allowed edges leads from it to `variable`."""
        return ancestors(self.allowed[None], np.arange(len(self.allowed)) == variable)[0]


def knowledge_of(problem: Problem, data: Data) -> Knowledge:
    """Collect the edges that the user stated and those that the roles of the variables imply.

    Categorical variables, the context, the parts of a mixture and knobs that are always set have no parents.
    A variable listed under `results` can cause only other results.
    """
    index = data.names.index
    allowed = ~np.eye(len(data.names), dtype=bool)
    required, confounded = np.zeros((2, *allowed.shape), bool)
    chosen = [name for mixture in problem.mixtures for name in mixture.knobs]
    chosen += (*problem.always_set, *problem.context)
    exogenous = np.isin(data.names, chosen) | data.was_set.any(0) & (data.was_set | ~data.measured).all(0)
    allowed[:, exogenous | (data.levels > 0)] = False
    is_result = np.isin(data.names, problem.results)
    allowed[np.ix_(is_result, ~is_result)] = False
    for cause, effect in problem.forbidden:
        allowed[index(cause), index(effect)] = False
    for cause, effect in problem.required:
        if data.levels[index(effect)]:
            raise InputError(
                f"{effect!r} holds labels, whose causes are not modelled; drop the required edge."
            )
        allowed[index(cause), index(effect)] = required[index(cause), index(effect)] = True
    for first, second in problem.confounded:
        confounded[index(first), index(second)] = confounded[index(second), index(first)] = True
    if (stated := (required | confounded).sum(0)).max() > _MOST_REQUIRED:
        raise InputError(
            f"{data.names[stated.argmax()]!r} has more than {_MOST_REQUIRED} required parents and known "
            "hidden causes; state fewer."
        )
    knobs, context = (tuple(map(index, names)) for names in (problem.knob_names, problem.context))
    return Knowledge(
        allowed,
        required,
        confounded,
        exogenous,
        index(problem.target),
        knobs,
        context,
        problem.order is not None,
    )
