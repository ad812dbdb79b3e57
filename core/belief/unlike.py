"""Contexts that have proved unlike the current one, and are therefore kept out of its model.

All the labels of a context share one set of parents and one kernel. Many rows of an unrelated label would
decide both, however weak their correlation with the current label's few.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from core.belief.network.building import fit_network
from core.belief.surrogate import Diagnostics, Inputs, SingleRuns, Surrogate, SurrogateView

Labels = Sequence[tuple[int, int]]  # each a column of the data, and one of its labels


def fit_without(unlike: Labels, inputs: Inputs, generator: np.random.Generator) -> Surrogate:
    """Fit a designed campaign's network without the target's results in the `unlike` contexts."""
    data, target = inputs.data, inputs.outputs[0]
    measured, required = data.measured.copy(), inputs.knowledge.required.copy()
    measured[among(unlike, data.z), target] = False
    required[[column for column, _ in unlike], target] = True  # That they differ shows that it matters.
    alike = inputs._replace(
        data=replace(data, measured=measured), knowledge=inputs.knowledge._replace(required=required)
    )
    return _WithUnlike(fit_network(alike, generator), unlike, inputs, int(generator.integers(2**63)))


def among(labels: Labels, z: NDArray) -> NDArray:
    """Mark the rows of `z` that have any of the labels."""
    return np.any([np.zeros(len(z), bool), *(z[:, column] == label for column, label in labels)], 0)


@dataclass(frozen=True, eq=False)
class _WithUnlike(SurrogateView):
    """The `model` of the alike contexts. Only a question about an unlike one fits another to all the rows."""

    unlike: Labels
    inputs: Inputs
    seed: int

    @cached_property
    def _whole(self) -> Surrogate:
        return fit_network(self.inputs, np.random.default_rng(self.seed))

    @property
    def diagnostics(self) -> Diagnostics:
        """The model's, with the target's gross outliers in the rows that it has not seen."""
        found, data, target = self.model.diagnostics, self.inputs.data, self.inputs.outputs[0]
        unseen = among(self.unlike, data.z)
        gross = tuple((row, at) for row, at in data.gross_outliers if at == target and unseen[row])
        return found._replace(outliers=found.outliers + gross)

    def runs(self, points: NDArray, given: NDArray, observed: NDArray) -> tuple[NDArray, NDArray]:
        draws, variances = self.model.runs(points, given, observed)
        if (asked := among(self.unlike, given)).any():
            draws[:, asked], variances[:, asked] = self._whole.runs(
                points[asked], given[asked], observed[asked]
            )
        return draws, variances

    def single_runs(
        self, points: NDArray, given: NDArray, cuts: NDArray, generator: np.random.Generator | None = None
    ) -> SingleRuns:
        runs = self.model.single_runs(points, given, cuts, generator)
        if (asked := among(self.unlike, given)).any():
            others = self._whole.single_runs(points[asked], given[asked], cuts, generator)
            for part, other in zip(runs, others, strict=True):
                part[..., asked, :] = other
        return runs
