"""Related tasks: the labels of a context, or other campaigns, whose responses to the knobs are alike in part.

Label l responds as

    level_l + scale_l * (loading_l * shared(x) + sqrt(1 - loading_l^2) * own_l(x)) + noise_l,

where shared and own_l are draws of one Gaussian process: a multi-task process with one common factor (Bonilla
et al. 2007). Two labels have the correlation loading_l * loading_m, which may be near 0, or negative. If the
labels have descriptors, then alike ones also share some of their own parts and of their levels.

These are several numbers for each label, which is too many for the chains. So they are fitted beforehand,
under the `Pilot` kernel, and a Laplace approximation gives their Occam factor and their uncertainty. The
chains take the likeliest loadings and scales, and each sample behind a forecast takes a draw of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from core.arrays import evenly
from core.belief.linalg import inverse_root
from core.belief.network.hyperparameters import Pilot
from core.priors import NetworkPriors

_MOST_FITTED = 12  # labels of a context that get numbers of their own; the others keep the usual ones
_LOADING, _LEVEL, _DESCRIBED = _COMMON = range(3)  # A context's first parameters, which its labels share.
_FREEDOM = 3.0  # of the Student t priors, which let one label be quite unlike the rest
_REACH = 8.0  # of a parameter, in units of its prior
_STEP = 1e-4  # of the finite differences for the Hessian
_LEAST_CURVATURE = 0.25  # The tail of a t prior curves the wrong way.
_DRAWS = 256


class Grouping(NamedTuple):
    """A categorical context, as the pilot's rows have it."""

    at: int  # its index among the regressors
    size: int  # how many labels it has
    labels: NDArray  # [rows]
    current: int  # the label that forecasts are for
    similarity: NDArray | None  # [labels, labels] from its descriptors
    scale_sd: float  # of the prior on the log of a label's scale
    noise_sd: float  # and on the log of its noise variance


@dataclass(frozen=True, eq=False)
class Tasks:
    """How the labels of one context are related."""

    at: int
    current: int  # the label that forecasts are for
    loadings: NDArray  # [labels] the likeliest ones, or [samples, labels] after `sampled`
    scales: NDArray
    noises: NDArray  # [labels] variances
    level: float  # the variance of a label's own level
    described: float  # the share of a label's own part that its descriptors account for
    similarity: NDArray | None
    log_occam: float = 0.0  # what the evidence must pay for these numbers' having been fitted to it
    draws: NDArray | None = None  # [2, draws, labels] of the loadings and the scales
    # Standardised draws `[draws, values]` of the parameters, by their prior's field in `NetworkPriors`.
    normals: Mapping[str, NDArray] | None = None

    def closeness(self, first: NDArray, second: NDArray) -> NDArray:
        """Return the correlation of two labels' own parts. The two arrays of labels broadcast."""
        same = 1.0 * (first == second)
        if self.similarity is None:
            return same
        return same + self.described * (self.similarity[first, second] - same)

    def covariance(self, first: NDArray, second: NDArray) -> NDArray:
        """Return the factor on the kernel between two labels. With samples, the labels have three axes."""
        shared, own = self.scales * self.loadings, self.scales * np.sqrt(1 - self.loadings**2)
        each = np.arange(len(shared))[:, None, None] if shared.ndim == 2 else ...
        apart = own[each, first] * own[each, second] * self.closeness(first, second)
        return shared[each, first] * shared[each, second] + apart

    @property
    def correlations(self) -> NDArray:
        """The draws `[draws, labels]` of each label's correlation with the current one."""
        loadings, current = np.asarray(self.draws)[0], [self.current]
        rests = np.sqrt(1 - loadings**2)
        closeness = self.closeness(np.array(current), np.arange(loadings.shape[1]))
        return loadings * loadings[:, current] + rests * rests[:, current] * closeness

    def sampled(self, samples: int, generator: np.random.Generator) -> "Tasks":
        """Give each sample a draw. They are spread evenly over the current label's scale."""
        draws = np.asarray(self.draws)
        ranked = draws[1, :, self.current].argsort()
        loadings, scales = draws[:, generator.permutation(evenly(ranked, samples))]
        return replace(self, loadings=loadings, scales=scales)

    def take(self, samples: slice | NDArray) -> "Tasks":
        return replace(self, loadings=self.loadings[samples], scales=self.scales[samples])

    def levels(self, first: NDArray, second: NDArray) -> NDArray:
        """Return the covariance of two labels' levels."""
        return self.level * self.closeness(first, second)


class _Context(NamedTuple):
    """A context and its parameters: the `_COMMON` ones, then some labels' loading, scale and noise."""

    grouping: Grouping
    fitted: NDArray  # those labels
    places: slice  # of its parameters among all of them
    unit: float  # the usual scale

    def tasks(self, parameters: NDArray, priors: NetworkPriors) -> Tasks:
        common, own = parameters[self.places][: len(_COMMON)], np.zeros((3, self.grouping.size))
        own[:, self.fitted] = parameters[self.places][len(_COMMON) :].reshape(3, -1)
        angles = priors.loading[0] + priors.loading[1] * common[_LOADING] + priors.loading_spread * own[0]
        scales = self.unit * np.exp(self.grouping.scale_sd * own[1])
        return Tasks(
            self.grouping.at,
            self.grouping.current,
            np.tanh(angles),
            scales,
            scales**2 * np.exp(self.grouping.noise_sd * own[2]),
            float(np.exp(priors.task_log_level[0] + priors.task_log_level[1] * common[_LEVEL])),
            float(expit(priors.described_log_odds[0] + priors.described_log_odds[1] * common[_DESCRIBED])),
            self.grouping.similarity,
        )

    def gradient(
        self, tasks: Tasks, slopes: tuple[NDArray, NDArray, NDArray], priors: NetworkPriors
    ) -> NDArray:
        """Chain the loss's `slopes` for each pair of rows: by `covariance`, by `levels` and by log noise."""
        (by_factor, by_level, by_noise), labels, size = slopes, self.grouping.labels, self.grouping.size
        first, second = labels[:, None], labels
        loadings, scales, closeness = (
            tasks.loadings[labels],
            tasks.scales[labels],
            tasks.closeness(first, second),
        )
        rests = np.sqrt(1 - loadings**2)
        shared = 2 * scales * (by_factor @ (scales * loadings))
        own = 2 * scales * ((by_factor * closeness) @ (scales * rests))
        by_angle = rests * (rests * shared - loadings * own)
        by_scale = loadings * shared + rests * own + 2 * by_noise
        described = 0.0
        if tasks.similarity is not None:
            by_closeness = by_factor * np.outer(scales * rests, scales * rests) + tasks.level * by_level
            described = np.vdot(by_closeness, closeness - (first == second)) * (1 - tasks.described)
        common = (
            priors.loading[1] * by_angle.sum(),
            priors.task_log_level[1] * tasks.level * np.vdot(by_level, closeness),
            priors.described_log_odds[1] * described,
        )
        each = (
            priors.loading_spread * by_angle,
            self.grouping.scale_sd * by_scale,
            self.grouping.noise_sd * by_noise,
        )
        return np.concatenate([common, *(np.bincount(labels, part, size)[self.fitted] for part in each)])


@dataclass(frozen=True, eq=False)
class Objective:
    """The negative log posterior of the pilot's noise and joint variances, and the contexts' parameters."""

    pilot: Pilot
    contexts: Sequence[_Context]
    gaussian: NDArray  # marks the parameters whose prior is normal
    priors: NetworkPriors

    def penalties(self, parameters: NDArray) -> NDArray:
        squares = parameters**2
        return np.where(self.gaussian, squares, (_FREEDOM + 1) * np.log1p(squares / _FREEDOM)) / 2

    def __call__(self, parameters: NDArray) -> tuple[float, NDArray]:
        """Return the loss and its gradient."""
        pilot, priors, rows = self.pilot, self.priors, len(self.pilot.response)
        spreads = np.array([priors.noise_log_odds[1], priors.joint_log_odds[1]])
        noise_factor, joint_factor = np.exp(spreads * parameters[:2])
        tasks = [context.tasks(parameters, priors) for context in self.contexts]
        labels = [context.grouping.labels for context in self.contexts]
        factors = [one.covariance(own[:, None], own) for one, own in zip(tasks, labels, strict=True)]
        noise = (
            pilot.noise
            * noise_factor
            * np.prod([t.noises[own] for t, own in zip(tasks, labels, strict=True)], 0)
        )
        effects, factor = pilot.additive + joint_factor * pilot.joint, np.prod(factors, 0)
        covariance = effects * factor + priors.level_variance
        covariance += sum(one.levels(own[:, None], own) for one, own in zip(tasks, labels, strict=True))
        covariance.flat[:: rows + 1] += noise + 1e-7 * covariance.diagonal()

        root = inverse_root(covariance)
        weights = root.T @ (root @ pilot.response)
        misfit, freedom = priors.scale_freedom + weights @ pilot.response, priors.scale_freedom + rows
        loss = freedom / 2 * np.log(misfit) - np.log(root.diagonal()).sum()
        slopes = (root.T @ root - np.outer(weights, freedom / misfit * weights)) / 2
        by_noise = slopes.diagonal() * noise
        gradient = [spreads * (by_noise.sum(), joint_factor * np.vdot(slopes, pilot.joint * factor))]
        for at, context in enumerate(self.contexts):
            others = np.prod([*factors[:at], *factors[at + 1 :]], 0)
            gradient.append(
                context.gradient(tasks[at], (slopes * effects * others, slopes, by_noise), priors)
            )
        pull = parameters * np.where(self.gaussian, 1, (_FREEDOM + 1) / (_FREEDOM + parameters**2))
        return loss + self.penalties(parameters).sum(), np.concatenate(gradient) + pull


def objective_of(pilot: Pilot, groupings: Sequence[Grouping], priors: NetworkPriors) -> Objective:
    """Lay out the parameters: the current label and the commonest ones get their own."""
    contexts, gaussian = [], [True, True]
    unit = _spread_within(pilot.response, groupings) ** (1 / len(groupings))
    for grouping in groupings:
        counts = np.bincount(grouping.labels, minlength=grouping.size) * 1.0
        counts[grouping.current] = np.inf
        fitted = np.argsort(-counts, kind="stable")[: min(_MOST_FITTED, np.count_nonzero(counts))]
        start = len(gaussian)
        # A scale gets light tails, or a few equal results would shrink it to nothing.
        gaussian += [False, True, True, *np.repeat([False, True, False], len(fitted))]
        contexts.append(_Context(grouping, fitted, slice(start, len(gaussian)), unit))
    return Objective(pilot, contexts, np.array(gaussian), priors)


def within_groups(values: NDArray, labels: Sequence[NDArray]) -> tuple[NDArray, NDArray]:
    """Group the rows by their `labels`, and return each one's group and its value less the group's mean."""
    groups = np.unique(labels, axis=1, return_inverse=True)[1].ravel()
    return groups, values - (np.bincount(groups, values) / np.bincount(groups))[groups]


def _spread_within(response: NDArray, groupings: Sequence[Grouping]) -> float:
    """Return the standard deviation of the response apart from the levels, shrunk towards 1 while unsure."""
    groups, rest = within_groups(response, [grouping.labels for grouping in groupings])
    freedom = len(groups) - len(np.unique(groups))
    return float(max(rest @ rest / max(freedom, 1), 1e-6) ** (freedom / (freedom + 3) / 2))


def fit_tasks(
    pilots: Sequence[Pilot], log_weights: NDArray, groupings: Sequence[Grouping], priors: NetworkPriors
) -> tuple[Tasks, ...]:
    """Find the likeliest relations among the labels of each context.

    There is a pilot for each warp of the response, with its log prior and Jacobian. The likeliest is used.
    """
    from scipy.optimize import minimize  # Here, so that a problem without a context does not wait for it.

    objectives = [objective_of(pilot, groupings, priors) for pilot in pilots]
    size = len(objectives[0].gaussian)
    bounds = [(-reach, reach) for reach in np.where(objectives[0].gaussian, _REACH / 2, _REACH)]
    # A warp can pass for a difference of scale, so the one that starts best must also beat the identity.
    promising = int(np.argmax(log_weights - [each(np.zeros(size))[0] for each in objectives]))
    fits = {
        at: minimize(objectives[at], np.zeros(size), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-4)
        for at in {0, promising}
    }
    warp = max(fits, key=lambda at: log_weights[at] - fits[at].fun)
    objective, best = objectives[warp], fits[warp].x
    slope = objective(best)[1]
    hessian = np.array([objective(best + step)[1] - slope for step in _STEP * np.eye(size)]) / _STEP
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    curvatures = np.maximum(curvatures, _LEAST_CURVATURE)
    hessian = axes * curvatures @ axes.T
    shocks = np.random.default_rng(0).standard_normal((_DRAWS // 2, size)) / np.sqrt(curvatures) @ axes.T
    draws = best + np.vstack([shocks, -shocks])
    at_rest = np.where(objective.gaussian, 1, (_FREEDOM + 1) / _FREEDOM)  # the prior's own curvature

    found = []
    for context in objective.contexts:
        tasks = context.tasks(best, priors)
        # The noises hold whether or not the context is a parent, so they are not charged for.
        own = np.arange(size)[context.places][: -len(context.fitted)]
        volume = np.linalg.slogdet(hessian[np.ix_(own, own)])[1] - np.log(at_rest[own]).sum()
        found.append(
            replace(
                tasks,
                log_occam=float(-objective.penalties(best)[own].sum() - max(volume, 0) / 2),
                normals=_by_prior(draws[:, context.places] * np.sqrt(at_rest[context.places])),
                draws=_label_draws(context, tasks, draws - best, priors),
            )
        )
    return tuple(found)


def _by_prior(draws: NDArray) -> dict[str, NDArray]:
    """Pick from a context's parameters those whose priors are fitted, by their fields in `NetworkPriors`."""
    _, scales, _ = np.split(draws[:, len(_COMMON) :], 3, 1)
    return {"loading": draws[:, [_LOADING]], "task_log_level": draws[:, [_LEVEL]], "task_scale_sd": scales}


def _label_draws(context: _Context, tasks: Tasks, deviations: NDArray, priors: NetworkPriors) -> NDArray:
    """Return `[2, draws, labels]`: the loadings and the scales, moved by the parameters' `deviations`."""
    grouping, (common, each) = context.grouping, np.split(deviations[:, context.places], [len(_COMMON)], 1)
    own = np.zeros((len(each), 3, grouping.size))
    own[..., context.fitted] = each.reshape(len(each), 3, -1)
    turns = priors.loading[1] * common[:, [_LOADING]] + priors.loading_spread * own[:, 0]
    # A factor on all the rows' scales would only change the signal's share, which the chains sample.
    stretches = own[:, 1] - own[:, 1, grouping.labels].sum(1, keepdims=True) / max(len(grouping.labels), 1)
    return np.array(
        [np.tanh(np.arctanh(tasks.loadings) + turns), tasks.scales * np.exp(grouping.scale_sd * stretches)]
    )
