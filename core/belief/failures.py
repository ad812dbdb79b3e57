"""The probability that a run succeeds: Gaussian-process probit regression on its setting and context."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from core.arrays import chunks, subsample
from core.belief.network.hyperparameters import GIVEN
from core.belief.network.kernel import Regressor, design_of, numeric
from core.belief.network.learner import Child, Learner
from core.belief.network.model import Node
from core.belief.network.sampler import Budget
from core.belief.network.warps import warps_of
from core.belief.surrogate import Inputs
from core.space.encoding import keys

_SAMPLES = 16


@dataclass(frozen=True, eq=False)
class FailureModel:
    """A classifier of runs into successes and failures."""

    regressors: list[Regressor]
    unset: NDArray  # [knobs] the value that the regression uses for a knob that is not set
    context: NDArray  # the next run's values of the context regressors, which come after the knobs
    columns: NDArray  # those regressors' columns in the data
    node: Node
    proven: frozenset[bytes] = frozenset()  # the `keys` of the settings that have worked and never failed
    background: float = 0.0  # the highest modelled probability of success among the settings that worked
    losses: Mapping[bytes, int] = field(default_factory=dict)  # the runs of each setting that has only failed

    def given(self, context: NDArray) -> "FailureModel":
        """Return the model for another standardised context `[variables]`."""
        return replace(self, context=context[self.columns])

    def success(self, points: NDArray) -> NDArray:
        """Return each point's probability of success.

        A setting that has worked and never failed is on the good side of any boundary and can fail only by
        bad luck, so it gets at least the `background` probability. One that has only failed may have a fault
        of its own, which no smooth surface shows, so the model counts as just one run beside its own.
        """
        named = keys(points)
        proven = np.array([key in self.proven for key in named], bool)
        losses = np.array([self.losses.get(key, 0) for key in named])
        return np.maximum(self.modelled(points), proven * self.background) / (1 + losses)

    def modelled(self, points: NDArray) -> NDArray:
        """Return the probit model's own probability of success, averaged over its posterior."""
        values, chances = list(np.where(np.isnan(points), self.unset, points).T), []
        values += [np.full(len(points), value) for value in self.context]
        for rows in chunks(np.arange(len(points)), self.node.projection[:, 0].size):
            mean, variance = self.node.marginal(design_of(self.regressors, values, rows))
            chances.append(ndtr(mean / np.sqrt(1 + variance)).mean(0))
        return np.concatenate(chances)


def fit_failures(
    inputs: Inputs, failed: NDArray, contexts: NDArray, generator: np.random.Generator
) -> FailureModel:
    """Fit the classifier to the completed experiments and the `failed` points.

    `contexts` `[failed, variables]` holds what is known of the failed runs' contexts. A numeric knob that was
    not set counts as its mean, and a categorical one as an extra label.
    """
    data, knobs, priors = inputs.data, inputs.knobs, inputs.data.priors.network
    rows = data.usable(inputs.outputs[0])
    rows = rows[data.was_set[rows][:, knobs.columns].any(1)]
    points = np.vstack([worked := knobs.as_set(data, rows), failed])
    kept = subsample(np.arange(len(points)), priors.chain_rows)
    labels = data.levels[knobs.columns]
    unset = np.where(knobs.labelled, labels, -knobs.low / knobs.span)
    values, succeeded = np.where(np.isnan(points), unset, points)[kept].T, 1.0 * (kept < len(worked))

    regressors = [
        Regressor("label", levels + 1)
        if levels
        else numeric(np.zeros(0), (min(column.min(), 0), max(column.max(), 1)))
        for levels, column in zip(labels.tolist(), values, strict=True)
    ]
    varied = _varied_contexts(inputs, rows, contexts, generator)
    regressors += [
        Regressor("label", int(data.levels[at])) if data.levels[at] else numeric(column)
        for at, column in varied.items()
    ]
    count, columns = len(regressors), [*values, *(column[kept] for column in varied.values())]
    learner = Learner(regressors, np.full(count, GIVEN), columns, np.arange(len(kept)), priors)
    child = Child(
        z=succeeded,
        used=np.ones(len(kept), bool),
        warps=warps_of(succeeded, priors),
        allowed=np.ones(count, bool),
        # While every run has failed, nothing says which knob is to blame, and all are suspected.
        required=np.full(count, not succeeded.any()),
        log_odds=np.zeros(count),
        no_measured_parent=1.0,
        limits=(0.0, 1.0),
        binary=True,
    )
    (trace,) = learner.explore(
        [child], Budget(2 * priors.chains, priors.steps + priors.steps_per_regressor * count), generator
    )
    node = learner.learn(child, trace, _SAMPLES, len(kept), generator).node
    model = FailureModel(regressors, unset, inputs.context[list(varied)], np.array(list(varied), int), node)
    if varied or not len(worked):  # What worked in one context proves nothing of another.
        return model
    background = float(model.modelled(subsample(worked, priors.chain_rows)).max())
    wins, losses = frozenset(keys(worked)), Counter(keys(failed))
    only_lost = {key: count for key, count in losses.items() if key not in wins}
    return replace(model, proven=wins - set(losses), background=background, losses=only_lost)


def _varied_contexts(
    inputs: Inputs, worked: NDArray, failed: NDArray, generator: np.random.Generator
) -> dict[int, NDArray]:
    """Return each context column that varies, over the rows that `worked` and then the failed runs.

    A gap takes the value of a random run, so that being blank cannot itself seem to explain a failure.
    """
    varied = {}
    for at in np.flatnonzero(np.isfinite(inputs.context) & np.isfinite(failed).any(0)).tolist():
        column = np.r_[
            np.where(inputs.data.measured[worked, at], inputs.data.z[worked, at], np.nan), failed[:, at]
        ]
        gaps = np.isnan(column)
        if np.ptp(column[~gaps]) > 0:
            column[gaps] = generator.choice(column[~gaps], gaps.sum())
            varied[at] = column
    return varied
