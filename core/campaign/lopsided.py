"""Settings that are uncertain only in how bad they may be."""

import numpy as np
from numpy.typing import NDArray

from core.priors import DecisionPriors

_HOPE = 0.95


def lopsided(gains: NDArray, priors: DecisionPriors) -> NDArray:
    """`[candidates]`, from draws `[candidates, draws]`. The one with the best mean never is.

    Optimism takes a wide spread for promise. A long tail of bad outcomes widens it too, as far from the data
    of a skewed target, and then even the best twentieth of the draws falls short of mean + sd.
    """
    mean, spread = gains.mean(1), gains.std(1)
    wide = (spread > priors.wide_doubt) & (mean < mean.max())
    wide[wide] = np.quantile(gains[wide], _HOPE, axis=1) < (mean + spread)[wide]
    return wide
