"""The user's guesses at the best values, which draw the first experiments towards them and then fade.

As in piBO (Hvarfner et al. 2022) they bear on the choice of experiments alone, so a wrong guess costs some
runs, but never bends a forecast or a recommendation.
"""

import numpy as np
from numpy.typing import NDArray

from core.acquisition.measured import rows_in_context
from core.belief.posterior import Belief
from core.priors import DecisionPriors
from core.space.search_space import Space


def guessed_positions(space: Space) -> dict[int, NDArray]:
    """Return the positions of the guesses, for each knob that has some, by its index in a point."""
    return {
        at: space.encoding.points({knob.name: value} for value in knob.guesses)[:, at]
        for at, knob in enumerate(space.knobs)
        if knob.guesses
    }


def misses(space: Space, points: NDArray, priors: DecisionPriors) -> NDArray:
    """Return `[points, guessed knobs]`: from 0 at a guess to 1 far from it, or where the knob is not set."""
    columns = [np.zeros((len(points), 0))]
    for at, guesses in guessed_positions(space).items():
        gaps = np.nan_to_num(np.abs(points[:, [at]] - guesses), nan=np.inf).min(1, keepdims=True)
        near = np.exp(-((gaps / priors.guess_width) ** 2) / 2) if space.ordered[at] else gaps < 0.5
        columns.append(1 - 1.0 * near)
    return np.hstack(columns)


def pull_of(belief: Belief) -> float:
    """Return the penalty for missing one knob's guess altogether, given the experiments so far.

    Where many knobs share the variance, each has a smaller effect, and more runs are needed to learn it. The
    pull must end altogether: late in a campaign the candidates differ by little, and any pull would decide.
    """
    priors, knobs = belief.data.priors.decision, len(belief.space.knobs)
    runs = belief.data.was_set[rows_in_context(belief)].any(1).sum()
    return float(priors.guess_pull / np.sqrt(knobs) * np.exp(-((runs / (priors.guess_runs + knobs)) ** 2)))


def at_guesses(space: Space, points: NDArray, generator: np.random.Generator) -> NDArray:
    """Return the points with every guessed knob at one of its guesses. They are not yet snapped."""
    points = points.copy()
    for at, guesses in guessed_positions(space).items():
        points[:, at] = generator.choice(guesses, len(points))
    return points
