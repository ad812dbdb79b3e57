"""Measured columns that drive both a knob and an output.

Across such a back door the E[y | x] that observations show rightly differs from the model's E[y | do(x)]
(Pearl 2009). The two agree again once the column is given as well.
"""

import numpy as np
from numpy.typing import NDArray

from core.belief.graph.graphs import ancestors
from core.belief.posterior import Belief


def confounders(belief: Belief, least: float) -> NDArray:
    """`[variables]`, by the edges whose probability is above `least`. Context is given in any case."""
    problem, columns = belief.problem, np.arange(len(belief.names))
    knobs, outputs = np.isin(columns, belief.knobs.columns), np.isin(columns, belief.outputs)
    if problem.designed:
        return np.zeros(len(columns), bool)
    edges = belief.surrogate.edges[None]
    later = ancestors(edges.swapaxes(1, 2) > max(1 - least, 0.5), knobs | outputs)[0]
    around = ancestors((edges > 0.5) & ~knobs, outputs)[0]
    return ancestors(edges > least, knobs)[0] & around & ~later & ~np.isin(belief.names, problem.context)
