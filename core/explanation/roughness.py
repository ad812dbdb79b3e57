"""What passes for noise among separate settings may be real: each can have a quirk of its own.

A smooth model cannot tell the two apart, and would stop while an untried setting is better by its quirk.
"""

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.past import measured_rows, row_points
from core.space.encoding import keys


def quirks(belief: Belief, points: NDArray, draws: int, generator: np.random.Generator) -> NDArray:
    """`[points, draws]` to add to the standardised target. They are 0 for a setting that has been run.

    Their standard deviation is a uniform share of the noise, less what replicates show to be pure error.
    """
    space, data, target, rows = belief.space, belief.data, belief.outputs[0], measured_rows(belief)
    if space.optional.any() or (space.fine & ~space.tabled).any() or data.supports[target].discrete:
        return np.zeros((len(points), draws))
    run = keys(row_points(belief, rows))
    places = {key: at for at, key in enumerate(dict.fromkeys(run))}
    groups, results = np.array([places[key] for key in run]), data.z[rows, target]
    scatter = results - (np.bincount(groups, results) / np.bincount(groups))[groups]
    freedom = len(rows) - len(places)
    pure_error = scatter @ scatter / generator.chisquare(freedom, draws) if freedom else 0.0
    sd = generator.random(draws) * np.sqrt(np.maximum(belief.surrogate.noise**2 - pure_error, 0))
    untried = np.array([key not in places for key in keys(points)])
    return untried[:, None] * sd * generator.standard_normal((len(points), draws))
