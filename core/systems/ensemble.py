"""Many members of a family, simulated at once with the same noise.

A member is a vector of standard normal *scores*, one for each random draw in the family's parameters.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from core.arrays import normal_quantiles
from core.systems.system import System, solve


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Simulates `draws` rows of each member under each setting. The noise is a Latin hypercube."""

    family: System
    draws: int

    @cached_property
    def dimensions(self) -> int:
        """The number of a member's scores."""
        return sum(len(each.draws) for name, each in self.family.equations if name in self.family.parameters)

    @cached_property
    def _noise(self) -> NDArray:
        count = sum(len(equation.draws) for _, equation in self.family.equations) - self.dimensions
        return np.random.default_rng(0).permuted(np.tile(normal_quantiles(self.draws), (count, 1)), axis=1)

    def rows(self, members: NDArray, held: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """Return each variable's values, which broadcast to `[members, settings, draws]`.

        `held` gives variables' values `[settings]`, NaN where they are not set. A value outside a function's
        domain comes back as NaN or infinity.
        """
        scores = chain(members.T[..., None, None], self._noise)

        def intervene(name: str, natural: NDArray) -> NDArray:
            if name not in held or (unset := np.isnan(column := held[name][:, None])).all():
                return natural
            return np.where(unset, natural, column) if unset.any() else column

        with np.errstate(all="ignore"):
            solved = solve(self.family, lambda kind: _standard(kind, next(scores)), intervene, np)
        return {name: np.array(values, copy=None, ndmin=3) for name, values in solved.items()}


def _standard(kind: str, scores: NDArray) -> NDArray:
    """Turn standard normal scores into the standard draws of a `kind`, quantile for quantile."""
    if kind == "laplace":
        return -np.sign(scores) * (np.log(2) + log_ndtr(-np.abs(scores)))
    return ndtr(scores) if kind == "uniform" else scores
