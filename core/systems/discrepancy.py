"""Which members of a family fit some measurements, given that a simulator is only roughly right.

This is the calibration of Kennedy and O'Hagan (2001). In units of an output's standard deviation,

    measurement = gain * the member's value + offset + a smooth discrepancy + noise.

All but the member is linear and Gaussian, and is integrated out. Members are drawn by sequential Monte Carlo.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import IMPOSSIBLE, log_sum_exp, softmax


class Fidelity(NamedTuple):
    """One account of how a system follows its simulator. The last three are prior standard deviations."""

    probability: float
    usual_gain: float
    gain: float
    offset: float
    discrepancy: float


# The system is a member; is close to one; is roughly like one; has its shape at another level and size.
ALIKE = (
    Fidelity(0.40, 1, 0.02, 0.02, 0.02),
    Fidelity(0.25, 1, 0.06, 0.1, 0.06),
    Fidelity(0.15, 1, 0.15, 0.3, 0.18),
    Fidelity(0.04, 1, 0.35, 2, 0.1),
)
# The system has only a likeness to a member, or none.
UNLIKE = (
    Fidelity(0.05, 1, 0.5, 1, 0.6),
    Fidelity(0.05, 0, 0, 3, 0.2),
    Fidelity(0.05, 0, 0, 3, 1),
    Fidelity(0.01, 0, 0, 30, 10),
)
# The noise's standard deviation as a multiple of the simulator's, and the prior probability of each.
_NOISE_FACTORS, _NOISE_CHANCES = np.array(
    [(0.5, 0.1), (1, 0.6), (2, 0.15), (5, 0.08), (15, 0.05), (40, 0.02)]
).T

_PARTICLES = 256
_MOST_STAGES = 16
_MOVES = 2
_CORRELATIONS = (0.0, 0.7, 0.95)  # between a particle and the one that is proposed in its place
_POWERS = np.geomspace(1, 1e-6, 41)  # the shares of the remaining likelihood that a stage may take in


class Correction(NamedTuple):
    """Posterior draws of what separates the system from each of some members."""

    gain: NDArray  # [members]
    offset: NDArray  # [members]
    weights: NDArray  # [members, features] of the discrepancy
    noise: NDArray  # [members] as a multiple of the simulator's


@dataclass(frozen=True, eq=False)
class Measurements:
    """Measurements of one output, each divided by the standard deviation of the simulator's noise in it."""

    values: NDArray  # [measurements]
    unit: NDArray  # [measurements] what an offset of 1 adds to each
    features: NDArray  # [measurements, features] of the discrepancy, whose weights are standard normal
    fidelities: tuple[Fidelity, ...]

    @cached_property
    def _priors(self) -> NDArray:
        return np.array(self.fidelities, float).T[..., None, None]

    @cached_property
    def _spectra(self) -> tuple[NDArray, NDArray]:
        """Return each fidelity's eigenvectors, and along them the precisions for each factor of the noise."""
        *_, offset, discrepancy = self._priors
        shared = offset**2 * np.outer(self.unit, self.unit) + discrepancy**2 * (
            self.features @ self.features.T
        )
        variances, vectors = np.linalg.eigh(shared)
        return vectors, 1 / (np.maximum(variances, 0)[..., None] + _NOISE_FACTORS**2)

    def log_joint(self, simulated: NDArray) -> NDArray:
        """Return log p(values, fidelity, noise | member) as `[members, fidelities x factors of the noise]`.

        `simulated` `[members, measurements]` holds the members' values. One with a NaN is impossible.
        """
        (probability, usual_gain, gain, *_), (vectors, precisions) = self._priors, self._spectra
        valid = (np.abs(simulated) < 1e9).all(1, keepdims=True)
        shapes = np.where(valid, simulated, 0) @ vectors
        misses = (self.values @ vectors)[:, None] - usual_gain * shapes
        # The uncertain gain adds a term of rank one to the covariance (Sherman and Morrison).
        widening = 1 + gain**2 * (shapes**2 @ precisions)
        distance = misses**2 @ precisions - gain**2 * ((misses * shapes) @ precisions) ** 2 / widening
        volume = np.log(widening) - np.log(precisions).sum(1, keepdims=True)
        joint = np.log(probability * _NOISE_CHANCES) - (np.maximum(distance, 0) + volume) / 2
        return np.where(valid, joint.swapaxes(0, 1).reshape(len(simulated), -1), IMPOSSIBLE)

    def correction(self, simulated: NDArray, generator: np.random.Generator) -> Correction:
        """Draw a correction for each member, by updating a draw from the prior (Matheron's rule)."""
        joint, count = self.log_joint(simulated), len(simulated)
        at, factor = np.divmod((joint + generator.gumbel(size=joint.shape)).argmax(1), len(_NOISE_FACTORS))
        _, usual_gain, gain_sd, offset_sd, size = self._priors[:, at, 0]
        noise, (vectors, precisions) = _NOISE_FACTORS[factor, None], self._spectra

        def drawn(sd: NDArray, columns: int = 1) -> NDArray:
            return sd * generator.standard_normal((count, columns))

        def solved(rows: NDArray) -> NDArray:
            scaled = (rows[:, None] @ vectors[at])[:, 0] * precisions[at, :, factor]
            return np.vecdot(vectors[at], scaled[:, None])

        gain, offset, weights = (
            usual_gain + drawn(gain_sd),
            drawn(offset_sd),
            drawn(size, len(self.features.T)),
        )
        forecast = gain * simulated + offset * self.unit + weights @ self.features.T
        pull, along = solved(self.values - forecast - drawn(noise, len(self.values))), solved(simulated)
        step = np.vecdot(simulated, pull)[:, None] * gain_sd**2
        step /= 1 + gain_sd**2 * np.vecdot(simulated, along)[:, None]
        pull -= step * along
        offset += offset_sd**2 * (pull @ self.unit)[:, None]
        return Correction(
            (gain + step)[:, 0], offset[:, 0], weights + size**2 * pull @ self.features, noise[:, 0]
        )


def draw_members(
    log_likelihood: Callable[[NDArray], NDArray], dimensions: int, generator: np.random.Generator
) -> tuple[NDArray, float]:
    """Return posterior draws `[particles, dimensions]` of standard normal scores, and the log evidence.

    Each stage raises the likelihood's power as far as leaves half of the particles effective, resamples
    them, and moves them by Metropolis-Hastings (Del Moral, Doucet and Jasra 2006).
    """
    members = generator.standard_normal((_PARTICLES, dimensions))
    fits, left, evidence = log_likelihood(members), 1.0, 0.0
    for stages_left in reversed(range(_MOST_STAGES)):
        weights = softmax(left * _POWERS[:, None] * fits)
        enough = 1 / (weights**2).sum(1) >= (fits > IMPOSSIBLE / 2).sum() / 2
        at = int(np.r_[enough[:-1], True].argmax()) if stages_left else 0
        evidence += float(log_sum_exp(left * _POWERS[at] * fits, 0)) - np.log(_PARTICLES)
        left *= 1 - _POWERS[at]
        marks = (np.arange(_PARTICLES) + generator.random()) / _PARTICLES
        kept = weights[at].cumsum().searchsorted(marks).clip(max=_PARTICLES - 1)
        members, fits = members[kept], fits[kept]
        for _ in range(_MOVES):
            proposed, odds = _proposal(members, generator)
            new = log_likelihood(proposed)
            taken = -generator.exponential(size=_PARTICLES) < odds + (1 - left) * (new - fits)
            members, fits = np.where(taken[:, None], proposed, members), np.where(taken, new, fits)
        if not left:
            break
    return generator.permutation(members), evidence


def _proposal(members: NDArray, generator: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Propose moves that keep the Gaussian fitted to the particles. Return them, and their log prior odds."""
    centre = members.mean(0)
    variances, axes = np.linalg.eigh((members - centre).T @ (members - centre) / len(members))
    sds = np.sqrt(np.maximum(variances, 1e-8))
    before, correlation = (members - centre) @ axes / sds, generator.choice(_CORRELATIONS, (len(members), 1))
    after = correlation * before + np.sqrt(1 - correlation**2) * generator.standard_normal(members.shape)
    proposed = centre + (after * sds) @ axes.T
    return proposed, (members**2 - proposed**2 + after**2 - before**2).sum(1) / 2
