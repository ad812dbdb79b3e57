"""Carrying posterior samples over a few experiments that tell little, instead of learning them again.

The samples are learned at checkpoints, which the number of rows alone decides. An ensemble Kalman filter
adds the experiments since. That is close to the posterior while those results are vague beside what is known
and come as no surprise; otherwise nothing is carried. The last checkpoints' samples are remembered, but any
process would learn the same ones from the same rows.
"""

import pickle
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data
from core.belief.scm.learning import Learned, learn
from core.belief.scm.samples import Samples, expected, run_variance, simulate
from core.belief.surrogate import Inputs


@dataclass(frozen=True)
class _Checkpoint:
    """Two are equal if `learn` would read the same of them."""

    content: bytes
    seed: tuple[int, int]
    inputs: Inputs = field(compare=False)


def carried(inputs: Inputs) -> Learned | None:
    """The latest checkpoint's samples with the rows since, or None if they must be learned afresh."""
    data, priors = inputs.data, inputs.data.priors.carrying
    if inputs.carrying_seed is None or (rows := _latest_checkpoint(inputs)) is None:
        return None
    early = inputs._replace(data=_head(data, rows))
    content = pickle.dumps((early.data, early.knobs, early.knowledge, early.outputs, early.detail))
    learned = _learned_at(_Checkpoint(content, (inputs.carrying_seed % 2**64, rows), early))
    if rows == len(data.z):
        return learned
    if learned.diagnostics.serial:  # It was forecast for a run that is now past.
        return None

    samples = learned.drawn.samples
    particles = simulate(samples, data.was_set[rows:], data.z[rows:])
    errors = expected(samples, particles) - data.z[rows:, inputs.outputs].T[..., None]
    errors /= np.sqrt(run_variance(samples, particles) + 1e-12)[..., None]
    errors = errors.reshape(-1, errors.shape[2])
    if errors.var(1).sum() > priors.most_information or np.abs(errors.mean(1)).max() > priors.surprise:
        return None
    return _with(learned, replace(samples, transform=kalman_transform(errors)))


def kalman_transform(errors: NDArray) -> NDArray:
    """`[samples, samples]`: multiplying draws by it conditions their mean and covariance on some results.

    `errors` `[results, samples]` are the forecasts less the results, in standard deviations of the noise.
    With S their deviations from their means e, over the root of their number n, the transform is
    (I + S'S)^-1/2 - (I + S'S)^-1 S' e 1' / sqrt(n) (Hunt et al. 2007).
    """
    root, means = np.sqrt(errors.shape[1]), errors.mean(1)
    left, sizes, right = np.linalg.svd((errors - means[:, None]) / root, full_matrices=False)
    narrowing = np.eye(errors.shape[1]) + right.T * (1 / np.sqrt(1 + sizes**2) - 1) @ right
    return narrowing - (means @ left * sizes / (1 + sizes**2) @ right / root)[:, None]


def _latest_checkpoint(inputs: Inputs) -> int | None:
    """How many rows it has. Checkpoints are evenly spaced from the last observation on.

    A log has none if its earlier rows would read differently after each new one, as filled gaps do.
    """
    data, priors = inputs.data, inputs.data.priors.carrying
    observed = np.flatnonzero(~data.was_set.any(1))
    spacing = min(len(observed) // priors.observations_per_row, priors.most_rows)
    if spacing < 2 or not data.measured.all() or not np.isnan(inputs.context).all():
        return None
    return len(data.z) - (len(data.z) - 1 - int(observed[-1])) % spacing


def _head(data: Data, rows: int) -> Data:
    """The first rows, which hold all the observations. Only the order of their times matters to `learn`."""
    return replace(
        data,
        z=data.z[:rows].copy(order="F"),
        measured=data.measured[:rows].copy(),
        was_set=data.was_set[:rows].copy(),
        weight=data.weight[:rows],
        wild=(),
        time=None if data.time is None else data.time[:rows].argsort(kind="stable").argsort() / (rows - 1),
    )


@lru_cache(4)
def _learned_at(checkpoint: _Checkpoint) -> Learned:
    """Every search begins with the same survey and the same past experiments, so their particles are kept."""
    learned = learn(checkpoint.inputs, np.random.default_rng([*checkpoint.seed, 4]))
    return _with(learned, replace(learned.drawn.samples, simulated={}))


def _with(learned: Learned, samples: Samples) -> Learned:
    return learned._replace(drawn=learned.drawn._replace(samples=samples))
