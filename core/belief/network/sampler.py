"""Markov chain Monte Carlo over the parents and kernels of several mechanisms at once.

A Metropolis step toggles one or two parents, or moves the other hyperparameters by a preconditioned
Crank-Nicolson step, which leaves their prior unchanged (Cotter et al. 2013). During the burn-in, chains that
lag far behind restart from the leaders, and the toggles adapt to favour the current parents and the
regressors that correlate with the residuals. The states after the burn-in are the posterior sample.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import pick
from core.belief.linalg import gaussian_terms
from core.belief.network import hyperparameters
from core.belief.network.hyperparameters import GIVEN, MEASURED, NOISE, SHARED, TIME, States
from core.priors import NetworkPriors

_ROUND = 5  # steps between restarts
_FEW_REGRESSORS = 12  # with no more, the toggles do not adapt
_SINGLE_PRECISION_NOISE = 3e-4  # With a smaller share of noise, rounding could make a covariance indefinite.
_LAG = 4.0  # nats behind the best chain at which a chain restarts
_BURN_IN = 0.6  # as a share of the steps


class ChainProblem(NamedTuple):
    """One mechanism as the sampler sees it: its warped responses, and its prior over parents."""

    responses: NDArray  # [warps, rows]
    warp_weights: NDArray  # [warps] their log priors and Jacobians
    used: NDArray  # [rows]
    allowed: NDArray  # [regressors]
    required: NDArray  # [regressors]
    log_odds: NDArray  # [regressors] added to the prior for each parent
    no_measured_parent: float  # prior probability
    serial: bool = False  # whether some chains start with time as a parent
    noise_ratios: NDArray | float = 1.0  # [rows] each row's noise variance, as a multiple of the usual one
    errors: NDArray | float = 0.0  # [rows] the variance of each row's stated error
    contexts: NDArray | bool = False  # [regressors] true for a categorical context


class Trace(NamedTuple):
    """The posterior sample of one mechanism's parents and hyperparameters."""

    states: States
    warps: NDArray  # [states, warps] log weights
    misfits: NDArray  # [states, warps] y' K^-1 y
    faint: NDArray  # [regressors] see `hyperparameters.shares_of`
    score: float  # estimates the log evidence: the log density's upper quartile, which ignores lagging chains
    drift_overruled: bool = False  # whether time fitted as a parent, but added nothing to the given ones

    def take(self, index: NDArray) -> "Trace":
        return self._replace(
            states=self.states.take(index), warps=self.warps[index], misfits=self.misfits[index]
        )

    @property
    def inclusion(self) -> NDArray:
        """Each regressor's posterior probability of being a parent."""
        return self.states.parents.mean(0)


class _Posterior:
    """The log posterior density of a batch of states, which holds `chains` for each regression in turn."""

    def __init__(
        self,
        regressions: Sequence[ChainProblem],
        grams: NDArray,
        classes: NDArray,
        chains: int,
        priors: NetworkPriors,
    ) -> None:
        self.classes, self.priors = classes, priors
        self.responses, self.warp_weights, self.used, self.allowed, self.required, self.log_odds = (
            np.repeat(np.array(field), chains, 0) for field in list(zip(*regressions, strict=True))[:6]
        )
        self.serial = np.repeat([regression.serial for regression in regressions], chains)[:, None]
        self.free = self.allowed & ~self.required
        given = self.allowed & (classes == GIVEN)
        self.faint = given & (given.sum(1, keepdims=True) > priors.dense_beyond)
        self.members = 1 * (classes[:, None] == (GIVEN, MEASURED))
        self.count_priors = np.repeat([self._count_priors(one) for one in regressions], chains, 0)

        self.rows, self.responses = self.used.shape[1], self.responses * self.used[:, None]
        self.grams = grams.reshape(3, len(classes), self.rows**2)
        self.short_grams = self.grams.astype(np.float32)
        self.pairs = None if self.used.all() else self.used[:, None] & self.used[..., None]
        self.counts = self.used.sum(1, keepdims=True)
        self.ratios = np.repeat([np.ones(self.rows) * one.noise_ratios for one in regressions], chains, 0)
        self.errors = np.repeat([np.ones(self.rows) * one.errors for one in regressions], chains, 0)
        self.contexts = np.zeros(len(classes), bool) | regressions[0].contexts

    def _count_priors(self, regression: ChainProblem) -> NDArray:
        """Return the log prior of a parent set by its counts `[given parents, measured parents]`.

        The empty set has a probability of its own.
        """
        available, table = regression.allowed @ self.members, np.full(self.members.sum(0) + 1, -np.inf)
        given = hyperparameters.count_prior(available[0], self.priors.no_given_parent, self.priors)
        measured = hyperparameters.count_prior(available[1], regression.no_measured_parent, self.priors)
        table[: len(given), : len(measured)] = given[:, None] + measured
        nothing = self.priors.no_parent
        table[0, 0] = np.log(nothing / (1 - nothing) * max(-np.expm1(table[0, 0]), 1e-9))
        return table

    def log_prior(self, parents: NDArray) -> NDArray:
        given, measured = (parents @ self.members).T
        return self.count_priors[np.arange(len(parents)), given, measured] + np.vecdot(parents, self.log_odds)

    def covariances(self, states: States) -> NDArray:
        shares = hyperparameters.shares_of(states, self.classes, self.faint, self.contexts, self.priors)
        noise = shares.noise[:, None] * self.ratios + self.errors
        grams = self.short_grams if noise.min(initial=1) > _SINGLE_PRECISION_NOISE else self.grams
        matrices = hyperparameters.covariances(shares, grams, self.priors).reshape(
            len(self.used), self.rows, self.rows
        )
        if self.pairs is not None:
            matrices *= self.pairs
        matrices.reshape(len(matrices), self.rows**2)[:, :: self.rows + 1] += np.where(self.used, noise, 1)
        return matrices

    def __call__(self, states: States) -> NDArray:
        """Return `[states, 2, warps]`: the log density without the normals' prior, and the misfit."""
        log_det, misfits = gaussian_terms(self.covariances(states), self.responses)
        evidence = hyperparameters.log_evidence(log_det, misfits, self.counts, self.priors)
        return np.stack([evidence + self.warp_weights + self.log_prior(states.parents)[:, None], misfits], 1)

    def promise(self, states: States, warps: NDArray) -> NDArray:
        """Score `[states, regressors]` how much of the residuals each could explain, where 1 is chance."""
        responses = self.responses[np.arange(len(warps)), warps.argmax(1), :, None]
        residuals = np.linalg.solve(self.covariances(states), responses)
        outer = (residuals * residuals.swapaxes(1, 2)).reshape(len(warps), self.rows**2)
        return (outer.astype(np.float32) @ self.short_grams[:2].swapaxes(1, 2)).max(0) / (
            (residuals**2).sum(1) + 1e-300
        )


def log_densities(
    regression: ChainProblem, grams: NDArray, classes: NDArray, states: States, priors: NetworkPriors
) -> NDArray:
    """Return the log posterior density of each state, up to a term that does not depend on `grams`."""
    posterior = _Posterior([regression], grams, classes, len(states.parents), priors)
    return np.logaddexp.reduce(posterior(states)[:, 0], 1)


def _start(posterior: _Posterior, chains: int, generator: np.random.Generator) -> States:
    """Return dispersed starting states.

    The chains cycle through no parents, all the given ones, all the measured ones and a random half of both,
    thinned to about ten where there are many.
    """
    classes, (states, count) = posterior.classes, posterior.allowed.shape
    kind = (np.arange(states) % chains % 4)[:, None]
    wanted = (kind % 2 == 1) & (classes == GIVEN) | (kind >= 2) & (classes == MEASURED)
    share = (
        np.where(kind == 3, 0.5, 1)
        * np.minimum(1, 10 / np.maximum((wanted & posterior.allowed).sum(1), 1))[:, None]
    )
    parents = wanted & posterior.allowed & (generator.random((states, count)) < share) | posterior.required
    parents |= (
        posterior.serial & posterior.allowed & (classes == TIME) & (np.arange(states) % chains < 3)[:, None]
    )
    return States(parents, 0.5 * generator.standard_normal((states, 2 * count + len(SHARED))))


class _Moves(NamedTuple):
    """Proposals `[steps, states, ...]`. They do not depend on the states, so they are symmetric."""

    toggles: NDArray
    strides: NDArray  # from 0 for keeping a normal to 1 for drawing it afresh
    shocks: NDArray
    thresholds: NDArray  # the loss of log density that is still accepted


def _moves(appeal: NDArray, steps: int, generator: np.random.Generator) -> _Moves:
    """Draw a round of proposals, toggling each regressor in proportion to `appeal` `[states, regressors]`."""
    states, count = appeal.shape
    kind, size, first, second = generator.random((4, steps, states))
    totals, each = appeal.cumsum(1), np.arange(count)
    first, second = (
        (totals <= draw[..., None] * totals[:, -1:]).sum(-1, keepdims=True) for draw in (first, second)
    )
    toggles = (each == first) & (kind < 0.55)[..., None] | (each == second) & (kind < 0.12)[..., None]
    shape = (steps, states, 2 * count + len(SHARED))
    moving = generator.random(shape) < np.concatenate([np.full(2 * count, 0.3), [0.6, 0.4, 0.4, 0.4]])
    strides = moving * ((0.12 + 0.7 * size**2) * (kind >= 0.55))[..., None]
    strides[..., 2 * count + NOISE] += 0.25 * size * (kind < 0.55)  # The noise must make room for a parent.
    return _Moves(
        toggles, strides, generator.standard_normal(shape), generator.exponential(size=(steps, states))
    )


def _propose(states: States, toggles: NDArray, strides: NDArray, shocks: NDArray) -> States:
    """Apply the moves. A regressor that is not a parent both before and after gets fresh normals."""
    parents, normals = states
    proposed = parents ^ toggles
    idle = ~(parents & proposed)
    shared = idle.all(1, keepdims=True).repeat(len(SHARED), 1)
    strides = np.maximum(strides, np.concatenate([idle, idle, shared], 1))
    return States(proposed, np.sqrt(1 - strides * strides) * normals + strides * shocks)


def _restarts(density: NDArray, chains: int, generator: np.random.Generator) -> NDArray:
    """Return the chain that each chain continues from: itself, or a random leader if it lags."""
    density = density.reshape(-1, chains)
    keeping_up = density > density.max(1, keepdims=True) - _LAG
    leaders = pick(np.where(keeping_up, 0.0, -np.inf)[:, None], generator.random(density.shape))
    return (
        np.where(keeping_up, np.arange(chains), leaders) + chains * np.arange(len(density))[:, None]
    ).ravel()


def sample(
    regressions: Sequence[ChainProblem],
    grams: NDArray,
    classes: NDArray,
    chains: int,
    steps: int,
    priors: NetworkPriors,
    generator: np.random.Generator,
) -> list[Trace]:
    """Run the chains, and return each regression's trace.

    `grams` is `[3, regressors, rows, rows]`, and `classes` holds each regressor's class.
    """
    posterior = _Posterior(regressions, grams, classes, chains, priors)
    states, appeal = _start(posterior, chains, generator), 1.0 * posterior.free
    fits = posterior(states)
    density: NDArray = np.logaddexp.reduce(fits[:, 0], 1)
    kept = []
    rounds = -(-steps // _ROUND)
    burn_in = round(_BURN_IN * rounds)
    for number in range(rounds):
        if 1 < number <= burn_in:
            index = _restarts(density, chains, generator)
            states, fits, density = states.take(index), fits[index], density[index]
        if (
            number <= burn_in
            and (burn_in - number) % 2 == 0
            and posterior.free.sum(1).max() > _FEW_REGRESSORS
        ):
            promise = np.where(states.parents, 5, posterior.promise(states, fits[:, 0]).clip(0, 8))
            appeal = (0.5 + promise**2).reshape(-1, chains, len(classes)).mean(1).repeat(
                chains, 0
            ) * posterior.free
        for toggles, strides, shocks, threshold in zip(*_moves(appeal, _ROUND, generator), strict=True):
            proposed = _propose(states, toggles, strides, shocks)
            new_fits = posterior(proposed)
            new_density = np.logaddexp.reduce(new_fits[:, 0], 1)
            accept = density - new_density < threshold
            states = States(
                *(np.where(accept[:, None], new, old) for new, old in zip(proposed, states, strict=True))
            )
            fits = np.where(accept[:, None, None], new_fits, fits)
            density = np.where(accept, new_density, density)
            if number >= burn_in:
                kept.append((*states, fits[:, 0], fits[:, 1], density[:, None]))
    # [regressions, chains * kept steps, ...], each chain's states together.
    parents, normals, warps, misfits, density = (
        np.stack(field, 1).reshape(len(regressions), chains * len(kept), -1)
        for field in zip(*kept, strict=True)
    )
    return [
        Trace(
            States(parents[at], normals[at]),
            warps[at],
            misfits[at],
            posterior.faint[at * chains],
            float(np.quantile(density[at], 0.75)),
        )
        for at in range(len(regressions))
    ]
