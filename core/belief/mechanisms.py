"""The posterior over how one variable follows from one set of parents.

A mechanism is a curve for each parent plus products of pairs. What observation shows of a parent may not
hold when it is set: its curve may shift and tilt, or, if a hidden cause lay behind it, vanish altogether.
Experiments decide, and so overrule the observations.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from core.belief import ridge
from core.belief.axes import Axis
from core.belief.data import Data, chunks, spread_out
from core.belief.layout import SHIFT_PRIOR, design_matrix, layout_of, tabulate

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
    rows, weight = data.thin(usable, _TUNING_ROWS)
    design, response = design_matrix(data, axes, layout, rows), axes[child].link(data.z[rows, child])
    tuning, pilot = ridge.tune(design, response, weight, layout.parts, layout.prior)

    def precision(design: NDArray, response: NDArray, weight: NDArray) -> NDArray:
        return (
            weight * ridge.trust(response - design @ pilot.mean, tuning.noise, tuning.freedom) / tuning.noise
        )

    # Rows that set a parent are kept apart, because a hidden cause would change their features.
    tested = [parent for parent in layout.shifts if data.was_set[rows, parent].any()]
    apart = data.was_set[np.ix_(rows, tested)].any(1)
    gram, moment = 0.0, 0.0
    if len(rows) == len(usable):
        gram, moment = ridge.moments(design, response, precision(design, response, weight) * ~apart)
    else:
        for chunk in chunks(usable[~data.was_set[np.ix_(usable, tested)].any(1)]):
            part = (design_matrix(data, axes, layout, chunk), axes[child].link(data.z[chunk, child]))
            more = ridge.moments(*part, precision(*part, data.weight[chunk]))
            gram, moment = gram + more[0], moment + more[1]
    # A surprising experiment may be the truth, so it is never discounted by more than half.
    trusted = np.maximum(precision(design, response, weight), weight / tuning.noise / 2)[apart]
    fits: dict[tuple[int, ...], ridge.Fit] = {}

    def solve_without(confounded: tuple[int, ...], variances: NDArray) -> ridge.Fit:
        changed = design[apart]
        for parent in confounded:
            changed[np.ix_(data.was_set[rows[apart], parent], layout.touched(parent))] = 0
        more = ridge.moments(changed, response[apart], trusted)
        return ridge.solve(gram + more[0], moment + more[1], variances)

    def fit_without(confounded: tuple[int, ...]) -> ridge.Fit:
        if confounded not in fits:
            fits[confounded] = solve_without(confounded, tuning.variances)
        return fits[confounded]

    doubts = {parent: fit_without((parent,)).log_evidence - fit_without(()).log_evidence for parent in tested}
    chances = {parent: expit(logit(CONFOUNDED) + doubts.get(parent, 0)) for parent in layout.shifts}
    confounded = {
        parent: _stratified_flags(chance, pairs_of_draws, generator) for parent, chance in chances.items()
    }
    for parent in tested:
        # A shift tuned to be large can cancel the whole effect, so it must pay as a hidden cause would.
        columns, plain = layout.shifts[parent][1], tuning.variances.copy()
        if plain[columns].max() > 3 * SHIFT_PRIOR:
            plain[columns] = SHIFT_PRIOR
            real, spurious = (solve_without(which, plain).log_evidence for which in ((), (parent,)))
            doubts[parent] = spurious - np.logaddexp(real, np.log(_SHIFTED) + fit_without(()).log_evidence)
    weights = np.empty((pairs_of_draws, 2, design.shape[1]))
    for draw in range(pairs_of_draws):
        fit = fit_without(tuple(parent for parent in tested if confounded[parent][draw]))
        weights[draw] = fit.mean + np.outer([1, -1], generator.normal(size=len(fit.mean)) @ fit.root)
    weights = weights.reshape(2 * pairs_of_draws, -1)

    residuals = response - design @ pilot.mean
    # Discounting outliers finds the noise's centre, but the expected value needs its mean.
    skew = residuals @ weight / max(weight.sum(), 1)
    spread = np.sqrt(tuning.noise) * np.array([-1.0, 1.0])
    residuals = np.sort(residuals - residuals.mean()) if len(residuals) >= 20 else spread
    at_rest = (
        design_matrix(data, axes, layout, spread_out(data.resting[child], _TUNING_ROWS))
        if layout.pairs
        else design
    )
    real = {parent: np.repeat(~flags, 2) for parent, flags in confounded.items()}
    curves, products = tabulate(layout, weights, real, at_rest.sum(0) / max(len(at_rest), 1))
    return Mechanism(weights[:, 0] + skew, curves, products, residuals, doubts)


def _stratified_flags(chance: float, count: int, generator: np.random.Generator) -> NDArray:
    return (generator.permutation(count) + generator.random()) / count < chance
