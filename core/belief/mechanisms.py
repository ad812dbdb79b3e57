"""The posterior over how one variable follows from one set of parents.

A mechanism is a curve for each parent plus products of pairs. What observation shows of a parent may not
hold when it is set: its curve may shift and tilt, or, if a hidden cause lay behind it, vanish altogether.
Experiments decide, and so overrule the observations.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from core.belief import ridge
from core.belief.axes import Axis
from core.belief.data import Data, chunks, spread_out
from core.belief.layout import SHIFT_PRIOR, Layout, design_matrix, layout_of, tabulate

# The prior probability that a parent's apparent effect is wholly due to a hidden cause.
CONFOUNDED = 0.12
_SHIFTED = 0.005  # the prior probability that a real effect changes much when the parent is set
_TUNING_ROWS = 1000


class Mechanism(NamedTuple):
    """Draws of a mechanism. Tables are `[draws, 2, grid]`, for a parent left alone and for one set."""

    level: NDArray  # [draws] the constant
    curves: dict[int, NDArray]  # by parent
    products: list[tuple[int, int, NDArray, NDArray, NDArray]]  # two parents, their tables, the mean at rest
    residuals: NDArray  # sorted, with mean 0
    doubts: dict[int, float]  # by parent: the log Bayes factor for a hidden cause over a real effect


@dataclass(frozen=True, eq=False)
class _Evidence:
    """Rows that set a parent are kept apart from the sums, because a hidden cause changes their features."""

    layout: Layout
    sums: tuple[NDArray, NDArray]  # see `ridge.moments`
    design: NDArray
    response: NDArray
    precision: NDArray
    was_set: NDArray  # [rows, variables]

    def solve(self, confounded: tuple[int, ...], variances: NDArray) -> ridge.Fit:
        design = self.design.copy()
        for parent in confounded:
            design[np.ix_(self.was_set[:, parent], self.layout.touched(parent))] = 0
        gram, moment = ridge.moments(design, self.response, self.precision)
        return ridge.solve(self.sums[0] + gram, self.sums[1] + moment, variances)

    def doubt(self, parent: int, variances: NDArray, real: float, spurious: float) -> float:
        """The log Bayes factor to report, given the evidence for and against the parent's effect.

        A shift that was tuned to be large can cancel the whole effect, so it pays as a hidden cause would.
        """
        columns, plain = self.layout.shifts[parent][1], variances.copy()
        if plain[columns].max() <= 3 * SHIFT_PRIOR:
            return spurious - real
        plain[columns] = SHIFT_PRIOR
        unshifted, spurious = (self.solve(which, plain).log_evidence for which in ((), (parent,)))
        return spurious - np.logaddexp(unshifted, np.log(_SHIFTED) + real)


def fit_mechanism(
    data: Data,
    axes: Mapping[int, Axis],
    child: int,
    parents: tuple[int, ...],
    form: int,
    settable: NDArray,
    pairs_of_draws: int,
    generator: np.random.Generator,
) -> Mechanism:
    """Draws come in mirrored pairs, so that their mean is the posterior mean."""
    layout, usable = layout_of(axes, parents, settable, form), data.usable(child)

    def read(rows: NDArray) -> tuple[NDArray, NDArray]:
        return design_matrix(data, axes, layout, rows), axes[child].link(data.z[rows, child])

    rows, weight = data.thin(usable, _TUNING_ROWS)
    design, response = read(rows)
    tuning, pilot = ridge.tune(design, response, weight, layout.parts, layout.prior)

    def precision(design: NDArray, response: NDArray, weight: NDArray) -> NDArray:
        trust = ridge.trust(response - design @ pilot.mean, tuning.noise, tuning.freedom)
        return weight * trust / tuning.noise

    tested = [parent for parent in layout.shifts if data.was_set[rows, parent].any()]
    apart, trusted = data.was_set[:, tested][rows].any(1), precision(design, response, weight)
    if len(rows) == len(usable):
        sums = ridge.moments(design, response, trusted * ~apart)
    else:
        parts = (
            (read(chunk), data.weight[chunk])
            for chunk in chunks(usable[~data.was_set[:, tested][usable].any(1)])
        )
        grams, moments = zip(*(ridge.moments(*part, precision(*part, w)) for part, w in parts), strict=True)
        sums = np.sum(grams, 0), np.sum(moments, 0)
    # A surprising experiment may be the truth, so it is never discounted by more than half.
    trusted = np.maximum(trusted, weight / tuning.noise / 2)
    evidence = _Evidence(
        layout, sums, design[apart], response[apart], trusted[apart], data.was_set[rows[apart]]
    )
    weights, real, doubts = _draw(evidence, tuning.variances, tested, pairs_of_draws, generator)

    residuals = response - design @ pilot.mean
    # Discounting outliers finds the noise's centre, but the expected value needs its mean.
    skew = residuals @ weight / max(weight.sum(), 1)
    spread = np.sqrt(tuning.noise) * np.array([-1.0, 1.0])
    residuals = np.sort(residuals - residuals.mean()) if len(residuals) >= 20 else spread
    at_rest = read(spread_out(data.resting[child], _TUNING_ROWS))[0] if layout.pairs else design
    curves, products = tabulate(layout, weights, real, at_rest.sum(0) / max(len(at_rest), 1))
    return Mechanism(weights[:, 0] + skew, curves, products, residuals, doubts)


def _draw(
    evidence: _Evidence, variances: NDArray, tested: list[int], pairs: int, generator: np.random.Generator
) -> tuple[NDArray, dict[int, NDArray], dict[int, float]]:
    """Weights `[2 * pairs, features]`, whether each settable parent is real in each draw, and the doubts."""
    fit = cache(partial(evidence.solve, variances=variances))
    real, spurious = fit(()).log_evidence, {parent: fit((parent,)).log_evidence for parent in tested}
    confounded = {
        parent: _stratified_flags(
            expit(logit(CONFOUNDED) + spurious.get(parent, real) - real), pairs, generator
        )
        for parent in evidence.layout.shifts
    }
    weights = []
    for draw in range(pairs):
        mean, root, _ = fit(tuple(parent for parent in tested if confounded[parent][draw]))
        weights.append(mean + np.outer([1, -1], generator.normal(size=len(mean)) @ root))
    doubts = {parent: evidence.doubt(parent, variances, real, spurious[parent]) for parent in tested}
    return np.vstack(weights), {parent: np.repeat(~flags, 2) for parent, flags in confounded.items()}, doubts


def _stratified_flags(chance: float, count: int, generator: np.random.Generator) -> NDArray:
    return (generator.permutation(count) + generator.random()) / count < chance
