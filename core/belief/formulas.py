"""Outputs that are worked out from the target, whose draws follow from the target's through the formula."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import subsample
from core.belief.redundancy.derived import Formula, formula_of
from core.belief.surrogate import Diagnostics, Inputs, SingleRuns, Surrogate
from core.history import History
from core.priors import Effort

_SAMPLE = 1000  # the most rows in which a formula is sought


def formulas_of(inputs: Inputs, history: History) -> dict[int, Formula]:
    """Find the formula of each output among the problem's `results`, where it has one.

    A formula stands to the right of its inputs, so the last column is tried first. No term has a formula
    itself.
    """
    data, target = inputs.data, inputs.outputs[0]
    results = {data.names.index(name) for name in inputs.problem.results}
    values = np.where(data.measured, history.values, np.nan)[
        subsample(inputs.own(data.usable(target)), _SAMPLE)
    ]
    usable = set(np.flatnonzero(data.levels == 0).tolist()) - (results - set(inputs.outputs))
    formulas: dict[int, Formula] = {}
    for column in sorted(results & set(inputs.outputs[1:]), reverse=True):
        if any(column in formula.terms for formula in formulas.values()):
            continue
        if formula := formula_of(values, column, target, sorted(usable - {target, column, *formulas})):
            formulas[column] = formula
    return formulas


class _Term(NamedTuple):
    """What one column brings to a formula: a summand, or for a product a factor."""

    slope: float
    product: bool
    least: float  # A divisor is kept above this, since a draw may come nearer to 0 than a measurement can.

    def __call__(self, values: NDArray) -> NDArray:
        if not self.product:
            return self.slope * values
        if self.slope < 0:
            return np.maximum(values, self.least) ** self.slope
        return np.sign(values) * np.abs(values) ** self.slope

    @property
    def curved(self) -> bool:
        return self.product and round(self.slope, 1) != 1

    def moments(self, means: NDArray, sd: NDArray) -> tuple[NDArray, NDArray]:
        """Return the term's mean and variance, from two points a standard deviation either side."""
        above, below = self(means + sd), self(means - sd)
        return (above + below) / 2, (above - below) ** 2 / 4


@dataclass(frozen=True, eq=False)
class WithFormulas:
    """A `Surrogate` that works some outputs out from those of a fitted `model`.

    The model also forecasts the measured terms that are no outputs. Where a knob or a context in a formula
    has no value, as when the knob is left alone, the model's own forecast of the output stands.
    """

    model: Surrogate
    inputs: Inputs
    modelled: tuple[int, ...]  # the model's outputs, which start with those of `inputs`
    formulas: Mapping[int, Formula]
    terms: Mapping[int, Mapping[int, _Term]]  # of each formula, by column
    edges: NDArray
    confounded: NDArray
    ancestors: NDArray
    noise: float
    baseline: NDArray
    effort: Effort
    diagnostics: Diagnostics

    def run_variance(self, points: NDArray) -> NDArray:
        return self.model.run_variance(points)

    def draws(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        variances = np.zeros((len(self.modelled), len(points)))
        # The mean of a curved term depends on the noise too.
        if len(points) and any(terms[self.modelled[0]].curved for terms in self.terms.values()):
            variances[0] = self.model.run_variance(points)
        return self._worked_out(points, self.inputs.context, self.model.draws(points, generator), variances)[
            0
        ]

    def runs(self, points: NDArray, given: NDArray, observed: NDArray) -> tuple[NDArray, NDArray]:
        return self._worked_out(points, given, *self.model.runs(points, given, observed))

    def single_runs(
        self, points: NDArray, given: NDArray, cuts: NDArray, generator: np.random.Generator | None = None
    ) -> SingleRuns:
        """One run of a formula is taken to be Gaussian, with a variance as uncertain as the target's."""
        count = len(self.inputs.outputs)
        padded = np.pad(cuts, ((0, 0), (0, len(self.modelled) - count)))
        runs = self.model.single_runs(points, given, padded, generator)
        means, worked_out = self._worked_out(points, given, runs.means, runs.variances.mean(2))
        variances, scores = runs.variances[:count].copy(), runs.scores[:, :count].copy()
        ratios = (variances[0] + 1e-24) / (variances[0] + 1e-24).mean(1, keepdims=True)
        for place in map(self.modelled.index, self.formulas):
            variances[place] = np.maximum(worked_out[place, :, None] * ratios, 1e-24)
            scores[:, place] = (cuts[:, place, None, None] - means[place]) / np.sqrt(variances[place])
        return SingleRuns(means, variances, scores)

    def _worked_out(
        self, points: NDArray, given: NDArray, draws: NDArray, variances: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Apply the formulas to the model's draws and run variances, taking the noises to be independent."""
        data, count = self.inputs.data, len(self.inputs.outputs)
        known, own, own_variances = self._known(points, given), draws[:count].copy(), variances[:count].copy()
        for column, formula in self.formulas.items():
            parts = []
            for at, term in self.terms[column].items():
                means, sd = known[:, [at]], np.zeros((len(points), 1))
                if at in self.modelled:
                    z = draws[self.modelled.index(at)].clip(*data.limits(at))
                    means = data.centre[at] + data.scale[at] * z
                    sd = data.scale[at] * np.sqrt(variances[self.modelled.index(at), :, None])
                parts.append(term.moments(means, sd))
            mean, variance = _combined(formula, parts)
            place, complete = self.modelled.index(column), ~np.isnan(mean).any(1)
            own[place, complete] = (mean[complete] - data.centre[column]) / data.scale[column]
            own_variances[place, complete] = variance[complete].mean(1) / data.scale[column] ** 2
        return own, own_variances

    def _known(self, points: NDArray, given: NDArray) -> NDArray:
        """Return the values `[points, variables]` of what is set or given, in the user's units, or NaN."""
        data, knobs = self.inputs.data, self.inputs.knobs
        sets, z = knobs.standardise(points, len(data.names))
        values = data.centre + data.scale * np.where(sets, z, given)
        logged = knobs.columns[[knob.scale == "log" for knob in knobs.knobs]]
        values[:, logged] = np.exp(values[:, logged])
        return values


def _combined(formula: Formula, parts: list[tuple[NDArray, NDArray]]) -> tuple[NDArray, NDArray]:
    """Return the mean and the variance of a formula, given those of its independent terms."""
    mean, variance = np.array(np.exp(formula.offset) if formula.product else formula.offset), np.zeros(())
    for other, spread in parts:
        if formula.product:
            mean, variance = mean * other, variance * (other**2 + spread) + spread * mean**2
        else:
            mean, variance = mean + other, variance + spread
    return mean, variance


def with_formulas(
    fit: Callable[[Inputs, np.random.Generator], Surrogate],
    formulas: Mapping[int, Formula],
    inputs: Inputs,
    generator: np.random.Generator,
) -> WithFormulas:
    """Fit a surrogate to the outputs and to the measured terms of the `formulas`, and wrap it."""
    data, used = inputs.data, {at for formula in formulas.values() for at in formula.terms}
    given = {*inputs.knobs.columns.tolist(), *map(data.names.index, inputs.problem.context)}
    modelled = (*inputs.outputs, *sorted(used - given - set(inputs.outputs)))
    model = fit(inputs._replace(outputs=modelled), generator)
    edges, ancestors = model.edges.copy(), model.ancestors.copy()
    for column, formula in formulas.items():
        edges[:, column] = np.isin(np.arange(len(edges)), formula.terms)
    ancestors[list(used)] = 1
    terms = {
        column: {
            at: _Term(float(slope), formula.product, _least(inputs, at))
            for at, slope in zip(formula.terms, formula.slopes, strict=True)
        }
        for column, formula in formulas.items()
    }
    return WithFormulas(
        model,
        inputs,
        modelled,
        formulas,
        terms,
        edges,
        model.confounded,
        ancestors,
        model.noise,
        model.baseline,
        model.effort,
        model.diagnostics,
    )


def _least(inputs: Inputs, column: int) -> float:
    """Return half of the least positive value that a column has had, or that a knob's range starts at."""
    data, name = inputs.data, inputs.data.names[column]
    if name in inputs.problem.knob_names and (low := inputs.problem.knob(name).low) > 0:
        return low / 2
    values = data.centre[column] + data.scale[column] * data.z[data.measured[:, column], column]
    return float(values[values > 1e-9 * data.scale[column]].min(initial=np.inf)) / 2
