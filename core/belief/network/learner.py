"""Learning mechanisms: sample their hyperparameters, then condition on the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from core.arrays import pick
from core.belief.long_logs import subsample
from core.belief.network import hyperparameters as hyper
from core.belief.network.kernel import Design, Kernel, design_of, kernel_of
from core.belief.network.node import Node, condition, condition_sparsely
from core.belief.network.probit import pseudo_observations
from core.belief.network.regressors import Regressor
from core.belief.network.sampler import Regression, Trace, sample
from core.belief.network.warps import Link, Warp, gaussian_link, probit_link
from core.priors import NetworkPriors

_ROW_FITS = 40_000  # A long log gets so few distinct fits that they cover about this many rows together.


class Child(NamedTuple):
    """A variable whose mechanism is to be learned."""

    z: NDArray  # [rows]
    used: NDArray  # [rows]
    warps: list[Warp]
    allowed: NDArray  # [regressors]
    required: NDArray
    log_odds: NDArray
    no_measured_parent: float
    limits: tuple[float, float] = (-np.inf, np.inf)
    binary: bool = False


class Learned(NamedTuple):
    node: Node
    link: Callable[[], Link]  # Only an output's is needed.
    parents: NDArray  # [samples, regressors]
    responses: NDArray  # [samples, used rows], warped


@dataclass(frozen=True, eq=False)
class Learner:
    regressors: Sequence[Regressor]
    classes: NDArray  # [regressors]
    values: Sequence[NDArray]  # for each regressor, [rows]
    rows: NDArray  # those that the chains see
    priors: NetworkPriors
    serial: bool = False  # whether the target is autocorrelated, so that some chains should start with drift

    @cached_property
    def grams(self) -> NDArray:
        pairs = zip(self.regressors, self.values, strict=True)
        return np.stack([regressor.grams(values[self.rows]) for regressor, values in pairs], 1)

    def explore(
        self, children: Sequence[Child], chains: int, steps: int, generator: np.random.Generator
    ) -> list[Trace]:
        """The posterior over each child's parents and kernel. They must have equally many warps."""
        regressions = []
        for child in children:
            z, used = child.z[self.rows], child.used[self.rows]
            weights = np.array([warp.log_prior + warp.log_jacobian(z[used]) for warp in child.warps])
            responses = np.array([warp(z) for warp in child.warps])
            regressions.append(
                Regression(
                    responses,
                    weights,
                    used,
                    child.allowed,
                    child.required,
                    child.log_odds,
                    child.no_measured_parent,
                    self.serial,
                )
            )
        return sample(regressions, self.grams, self.classes, chains, steps, self.priors, generator)

    def learn(
        self, child: Child, trace: Trace, samples: int, exact_rows: int, generator: np.random.Generator
    ) -> Learned:
        """Condition up to `samples` of the trace's states on all the child's rows."""
        rows, priors = np.flatnonzero(child.used), self.priors
        while samples > 1 and samples * len(rows) > _ROW_FITS:
            samples //= 2
        # Spread over the numbers of parents, so that a few samples still show the chance of none.
        ranked = trace.states.parents.sum(1).argsort(kind="stable")
        index = generator.permutation(
            ranked[((np.arange(samples) + 0.5) * len(ranked) / samples).astype(int)]
        )
        states, chosen = trace.states.take(index), pick(trace.warps[index], generator.random(samples))
        shares = hyper.shares_of(states, self.classes, trace.faint, priors)
        responses = np.array([warp(child.z[rows]) for warp in child.warps])[chosen]
        possible = self.regressors[: 1 + np.flatnonzero(child.allowed).max(initial=-1)]
        kernel = kernel_of(shares, possible, np.full(samples, priors.level_variance))

        def design_at(places: NDArray) -> Design:
            return design_of(possible, self.values, rows[places])

        if child.binary and len(rows) <= priors.anchors:
            ones = child.z[rows] > sum(child.limits) / 2
            node = _probit(kernel, shares.noise, design_at(np.arange(len(rows))), ones, priors)
            return Learned(node, partial(probit_link, samples, child.limits), states.parents, responses)
        if len(rows) <= exact_rows:
            node = condition(kernel, design_at(np.arange(len(rows))), responses, shares.noise[:, None])
            scale = hyper.scale_of(np.vecdot(node.projection[:, 0], responses), len(rows), priors)
        else:
            node = condition_sparsely(
                kernel, design_at, _anchors(child.z[rows], priors.anchors), responses, shares.noise
            )
            scale = hyper.scale_of(trace.misfits[index, chosen], int(child.used[self.rows].sum()), priors)
        node = replace(node, noise=shares.noise).scaled(scale)
        link = partial(gaussian_link, child.warps, chosen, node.noise, child.limits)
        return Learned(node, link, states.parents, responses)


def _probit(kernel: Kernel, noise: NDArray, rows: Design, ones: NDArray, priors: NetworkPriors) -> Node:
    """A probit model with kernels that were sampled by least squares.

    The slope of the probit at the rate of ones turns their ratio of signal to noise into a latent variance.
    """
    rate = (ones.sum() + 0.5) / (len(ones) + 1)
    mean = float(ndtri(rate))
    kernel = kernel.scaled(
        np.minimum(rate * (1 - rate) * 2 * np.pi * np.exp(mean**2) / noise, priors.most_latent_variance)
    )
    responses, variances = pseudo_observations(kernel.against(rows)(rows), mean, ones)
    return replace(condition(kernel, rows, responses, variances), noise=np.ones(len(noise)), mean=mean)


def _anchors(z: NDArray, count: int) -> NDArray:
    """A sample of the rows, and the most extreme ones, since the optimum is likeliest to be near them."""
    ranked = z.argsort()
    return np.unique(
        np.r_[subsample(np.arange(len(z)), count * 3 // 4), ranked[: count // 8], ranked[-count // 8 :]]
    )
