"""Sequential Monte Carlo over the parents and kernels of several mechanisms at once (Del Moral et al. 2006).

A population of chains starts from a broad distribution, and the posterior is raised to a power that grows
to 1. At each rise the chains are weighted and resampled, so rival explanations keep their right shares, and
the mean weights multiply to the evidence. Between rises, Metropolis steps toggle one or two parents, or move
the other hyperparameters by a Crank-Nicolson step about a Gaussian that is fitted to the population (Cotter
et al. 2013). The states at the full power are the posterior sample.

That takes too many steps where a decision must be quick, or where a few parents hide among many regressors.
A *greedy* run stays at the full power, and restarts the chains that lag from the leaders. It finds a good
explanation sooner, but weighs rivals roughly, and its evidence is only the upper quartile of the log density.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import binom

from core.arrays import pick, softmax
from core.belief.linalg import gaussian_terms
from core.belief.network import hyperparameters
from core.belief.network.hyperparameters import GIVEN, MEASURED, NOISE, NUMBERS, SHARED, TASKS, TIME, States
from core.priors import NetworkPriors

_ROUND = 5  # steps between rises of the power
_ANNEALED, _SEARCHING = 0.85, 0.7  # the share of the rounds in the burn-in: usually, and of a greedy run
_LAG = 4.0  # nats behind the best chain at which a greedy one restarts
_FIRST_ROWS = 2  # The first power gives the likelihood the weight of this many rows.
_NONE_AT_FIRST = 0.35  # the share of the chains that start with no parent of a class
_TOGGLES, _PAIRS = 0.5, 0.1  # the shares of the steps that toggle a parent, and that toggle two
_MEMORY = 0.6  # the weight that the population's Gaussian keeps from one round to the next
_FEW_REGRESSORS = 12  # With more given ones, every run is greedy, and toggles the promising ones more.
_SINGLE_PRECISION_NOISE = 3e-4  # With a smaller share of noise, rounding could make a covariance indefinite.
_SAME_EVIDENCE, _SAME_PARENTS = 1.0, 0.15  # Two runs agree within these nats, and these probabilities.
_STATES = 512  # in a pooled trace


class Budget(NamedTuple):
    """The size of one run of the sampler, and the most times that it is doubled until two runs agree.

    With no doublings there is one run, and it is greedy.
    """

    chains: int
    steps: int
    doublings: int = 0


class ChainProblem(NamedTuple):
    """One mechanism as the sampler sees it: its warped responses, and its prior over parents."""

    responses: NDArray  # [warps, rows]
    warp_weights: NDArray  # [warps] their log priors and Jacobians
    used: NDArray  # [rows]
    allowed: NDArray  # [regressors]
    required: NDArray  # [regressors]
    log_odds: NDArray  # [regressors] added to the prior for each parent
    no_measured_parent: float  # prior probability
    noise_ratios: NDArray | float = 1.0  # [rows] each row's noise variance, as a multiple of the usual one
    errors: NDArray | float = 0.0  # [rows] the variance of each row's stated error
    kinds: NDArray | int = NUMBERS  # [regressors] what each holds
    tasks: Sequence[NDArray] = ()  # [2, rows, rows] for each context: `Tasks.covariance` and `Tasks.levels`


class Trace(NamedTuple):
    """The posterior sample of one mechanism's parents and hyperparameters."""

    states: States
    warps: NDArray  # [states, warps] log weights
    misfits: NDArray  # [states, warps] y' K^-1 y
    faint: NDArray  # [regressors] see `hyperparameters.shares_of`
    evidence: float  # the log marginal likelihood, up to a constant that depends only on the number of rows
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
        self.free = self.allowed & ~self.required
        given = self.allowed & (classes == GIVEN)
        self.faint = given & (given.sum(1, keepdims=True) > priors.dense_beyond)
        self.kinds = 1 * (classes[:, None] == (GIVEN, MEASURED, TIME))
        self.members = self.kinds[:, :2]
        self.start_sets, self.start_counts = self._start_priors(self.free[::chains] @ self.kinds).repeat(
            chains, 1
        )
        self.count_priors = np.repeat([self._count_priors(one) for one in regressions], chains, 0)

        self.rows, self.responses = self.used.shape[1], self.responses * self.used[:, None]
        self.grams = grams.reshape(3, len(classes), self.rows**2)
        self.short_grams = self.grams.astype(np.float32)
        self.pairs = None if self.used.all() else self.used[:, None] & self.used[..., None]
        self.counts = self.used.sum(1, keepdims=True)
        self.ratios = np.repeat([np.ones(self.rows) * one.noise_ratios for one in regressions], chains, 0)
        self.errors = np.repeat([np.ones(self.rows) * one.errors for one in regressions], chains, 0)
        self.holds = np.zeros(len(classes), int) + regressions[0].kinds
        self.contexts = np.flatnonzero(self.holds == TASKS).tolist()
        self.tasks = np.array([one.tasks for one in regressions]).reshape(
            len(regressions), len(self.contexts), 2, 1, self.rows**2
        )
        # Rounding errors are in proportion to the largest variance.
        self.least_short_noise = _SINGLE_PRECISION_NOISE * self.tasks.max(initial=1)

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

    def _start_priors(self, available: NDArray) -> NDArray:
        """Return the start's log probabilities `[2, regressions, classes, count]`: of a set, and of its size.

        Each class of regressor is as in the prior, with a good chance of no parents, so that the start has
        chains for the knobs alone, for the measured columns alone, and for a drift.
        """
        tables = np.full((2, *available.shape, available.max() + 1), -np.inf)
        for cell, count in np.ndenumerate(available):
            sets = hyperparameters.count_prior(count, _NONE_AT_FIRST, self.priors)
            tables[:, *cell, : count + 1] = sets, sets + np.log(binom(count, np.arange(count + 1)))
        return tables

    def log_prior(self, parents: NDArray) -> NDArray:
        given, measured = (parents @ self.members).T
        return self.count_priors[np.arange(len(parents)), given, measured] + np.vecdot(parents, self.log_odds)

    def start(self, generator: np.random.Generator) -> States:
        """Draw the first states, with the prior's normals."""
        parents, order = self.required.copy(), np.where(self.free, generator.random(self.free.shape), 1)
        for members, chances in zip(self.kinds.T, self.start_counts.swapaxes(0, 1), strict=True):
            ranks = np.where(members, order, 1).argsort(1).argsort(1)
            parents |= ranks < pick(chances, generator.random(len(order)))[:, None]
        return States(parents, generator.standard_normal((len(order), 2 * len(self.classes) + len(SHARED))))

    def log_start(self, parents: NDArray) -> NDArray:
        counts = (parents & self.free) @ self.kinds
        return np.take_along_axis(self.start_sets, counts[..., None], 2).sum((1, 2))

    def covariances(self, states: States) -> NDArray:
        shares = hyperparameters.shares_of(states, self.classes, self.faint, self.holds, self.priors)
        noise = shares.noises(self.ratios) + self.errors
        grams = self.short_grams if noise.min(initial=1) > self.least_short_noise else self.grams
        matrices = hyperparameters.covariances(shares, grams)
        if self.contexts:
            each = matrices.reshape(len(self.tasks), len(matrices) // len(self.tasks), self.rows**2)
            on = states.parents[:, self.contexts].T.reshape(len(self.contexts), *each.shape[:2], 1)
            for part, combine in enumerate((np.multiply, np.add)):
                for at, parent in enumerate(on):
                    combine(
                        each, self.tasks[:, at, part].astype(each.dtype), each, where=parent.all() or parent
                    )
        matrices += self.priors.level_variance
        matrices = matrices.reshape(len(self.used), self.rows, self.rows)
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


def _in_use(parents: NDArray) -> NDArray:
    """Mark the normals that can bear on the likelihood: those of the parents, and the shared ones."""
    return np.concatenate([parents, parents, np.ones((len(parents), len(SHARED)), bool)], 1)


def _moments(states: States, chains: int) -> NDArray:
    """Return `[2, states, normals]`: each population's means and variances, with a prior worth two chains."""
    normals, used = (
        part.reshape(-1, chains, part.shape[1]) for part in (states.normals, _in_use(states.parents))
    )
    count = used.sum(1) + 2
    mean = (normals * used).sum(1) / count
    variance = (((normals - mean[:, None]) ** 2 * used).sum(1) + 2) / count
    return np.array([mean, variance.clip(max=1.2)]).repeat(chains, 1)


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
    toggling = kind < _TOGGLES
    toggles = (each == first) & toggling[..., None] | (each == second) & (kind < _PAIRS)[..., None]
    shape = (steps, states, 2 * count + len(SHARED))
    strides = (generator.random(shape) < 0.5) * (np.minimum(0.5 + 0.7 * size, 1) * ~toggling)[..., None]
    strides[..., 2 * count + NOISE] += 0.8 * size * toggling  # The noise must make room for a parent.
    return _Moves(
        toggles, strides, generator.standard_normal(shape), generator.exponential(size=(steps, states))
    )


def _propose(
    states: States, mean: NDArray, sd: NDArray, toggles: NDArray, strides: NDArray, shocks: NDArray
) -> tuple[States, NDArray]:
    """Apply moves that leave the Gaussian `mean`, `sd` unchanged, and return their log Hastings ratios too.

    A regressor that is not a parent both before and after gets fresh normals.
    """
    parents, white = states.parents ^ toggles, (states.normals - mean) / sd
    before, after = _in_use(states.parents), _in_use(parents)
    strides = np.maximum(strides, ~(before & after))
    moved = np.sqrt(1 - strides * strides) * white + strides * shocks
    normals, log_variance = mean + sd * moved, 2 * np.log(sd)
    ratios = np.vecdot(after, moved**2 - normals**2 + log_variance) - np.vecdot(
        before, white**2 - states.normals**2 + log_variance
    )
    return States(parents, normals), ratios / 2


def _systematic(weights: NDArray, count: int, offsets: NDArray | float) -> NDArray:
    """Return `count` evenly spaced quantiles of the distribution `weights` `[..., choices]`, as indices."""
    places = (np.arange(count) + offsets) / count
    return (weights.cumsum(-1)[..., None, :-1] < places[..., None]).sum(-1)


def _restarts(density: NDArray, generator: np.random.Generator) -> NDArray:
    """Return the chain that each of `[runs, chains]` continues from: itself, or if it lags a leader."""
    keeping_up = density > density.max(1, keepdims=True) - _LAG
    leaders = pick(np.where(keeping_up, 0.0, -np.inf)[:, None], generator.random(density.shape))
    return np.where(keeping_up, np.arange(density.shape[1]), leaders)


def _run(posterior: _Posterior, budget: Budget, generator: np.random.Generator) -> list[Trace]:
    """Run the sampler once, and return each regression's trace."""
    chains, rounds, runs = budget.chains, -(-budget.steps // _ROUND), len(posterior.used) // budget.chains
    many = (posterior.classes == GIVEN).sum() > _FEW_REGRESSORS
    greedy = many or not budget.doublings
    burn_in = round((_SEARCHING if greedy else _ANNEALED) * rounds)
    powers = np.geomspace(1 if greedy else _FIRST_ROWS / max(posterior.rows, 10), 1, burn_in)
    states, appeal = posterior.start(generator), 1.0 * posterior.free
    states = states._replace(normals=states.normals / 2) if greedy else states
    fits, start = posterior(states), posterior.log_start(states.parents)
    ratio = np.logaddexp.reduce(fits[:, 0], 1) - start  # the log of the posterior over the start
    evidence, moments, kept = np.zeros(runs), _moments(states, chains), []
    for number in range(rounds):
        power = powers[min(number, burn_in - 1)]
        if 2 * greedy <= number < burn_in:
            if greedy:
                index = _restarts((ratio + start).reshape(runs, chains), generator)
            else:
                weights = (np.diff(powers, prepend=0)[number] * ratio).reshape(runs, chains)
                total = np.logaddexp.reduce(weights, 1, keepdims=True)
                evidence += total[:, 0] - np.log(chains)
                index = _systematic(np.exp(weights - total), chains, generator.random((runs, 1)))
            index = (index + chains * np.arange(runs)[:, None]).ravel()
            states, fits, start, ratio = states.take(index), fits[index], start[index], ratio[index]
        moments = _MEMORY * moments + (1 - _MEMORY) * _moments(states, chains)
        if many and number < burn_in and number % 2 == 0:
            promise = np.where(states.parents, 5, posterior.promise(states, fits[:, 0]).clip(0, 8))
            appeal = (0.5 + promise**2).reshape(runs, chains, -1).mean(1).repeat(chains, 0) * posterior.free
        mean, sd = moments[0], np.sqrt(moments[1])
        for toggles, strides, shocks, threshold in zip(*_moves(appeal, _ROUND, generator), strict=True):
            proposed, hastings = _propose(states, mean, sd, toggles, strides, shocks)
            new_fits, new_start = posterior(proposed), posterior.log_start(proposed.parents)
            new_ratio = np.logaddexp.reduce(new_fits[:, 0], 1) - new_start
            accept = power * (ratio - new_ratio) + start - new_start - hastings < threshold
            states = States(
                *(np.where(accept[:, None], new, old) for new, old in zip(proposed, states, strict=True))
            )
            fits = np.where(accept[:, None, None], new_fits, fits)
            start, ratio = np.where(accept, new_start, start), np.where(accept, new_ratio, ratio)
            if number >= burn_in - 1:
                kept.append((*states, fits[:, 0], fits[:, 1], (ratio + start)[:, None]))
    # [regressions, chains * kept steps, ...], each chain's states together.
    parents, normals, warps, misfits, density = (
        np.stack(field, 1).reshape(runs, chains * len(kept), -1) for field in zip(*kept, strict=True)
    )
    evidence = np.quantile(density, 0.75, (1, 2)) if greedy else evidence
    return [
        Trace(States(parents[at], normals[at]), warps[at], misfits[at], posterior.faint[at * chains], total)
        for at, total in enumerate(evidence.tolist())
    ]


def pooled(traces: Sequence[Trace], weights: NDArray) -> Trace:
    """Mix the traces in the proportions `weights`. All else is that of the first."""
    if len(traces) == 1:
        return traces[0]
    sizes = np.array([len(trace.warps) for trace in traces])
    index = _systematic((weights / sizes).repeat(sizes), _STATES, 0.5)
    parents, normals, warps, misfits = (
        np.concatenate(parts)[index]
        for parts in zip(*((*t.states, t.warps, t.misfits) for t in traces), strict=True)
    )
    return traces[0]._replace(states=States(parents, normals), warps=warps, misfits=misfits)


def sample(
    regressions: Sequence[ChainProblem],
    grams: NDArray,
    classes: NDArray,
    budget: Budget,
    priors: NetworkPriors,
    generator: np.random.Generator,
) -> list[Trace]:
    """Return each regression's trace. `grams` is `[3, regressors, rows, rows]`, and `classes` `[regressors]`.

    At each doubling, a new run is as large as all those before it together, and is pooled with them. A
    regression is done once the two agree.
    """

    def run(some: Sequence[ChainProblem], chains: int) -> list[Trace]:
        posterior = _Posterior(some, grams, classes, chains, priors)
        return _run(posterior, budget._replace(chains=chains), generator)

    count = len(regressions)
    # Two runs at once share the overhead.
    runs = run([*regressions] * (2 if budget.doublings else 1), budget.chains)
    traces, further = runs[:count], dict(enumerate(runs[count:]))
    for doubling in range(1, budget.doublings + 1):
        unsettled = [at for at, trace in further.items() if not _agree(traces[at], trace)]
        for at, trace in further.items():
            evidence = np.array([traces[at].evidence, trace.evidence])
            mean = float(np.logaddexp(*evidence) - np.log(2))
            traces[at] = pooled([traces[at], trace], softmax(evidence))._replace(evidence=mean)
        if not unsettled or doubling == budget.doublings:
            break
        found = run([regressions[at] for at in unsettled], budget.chains * 2**doubling)
        further = dict(zip(unsettled, found, strict=True))
    return traces


def _agree(first: Trace, second: Trace) -> bool:
    gap = np.abs(first.inclusion - second.inclusion).max()
    return abs(first.evidence - second.evidence) < _SAME_EVIDENCE and gap < _SAME_PARENTS
