"""Learning Gaussian-process mechanisms: sample their hyperparameters, condition on the rows, check the fit.

The checks look for outliers, and in a long log for parents that the chains missed on their subsample.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri, ndtri_exp

from core.arrays import chunks, evenly, pick, subsample
from core.belief.network.hyperparameters import (
    DESCRIBED,
    GIVEN,
    LABELS,
    NUMBERS,
    TASKS,
    TIME,
    Pilot,
    pilot_of,
    scales_of,
    shares_of,
)
from core.belief.network.kernel import Design, Kernel, Regressor, design_of, kernel_of, label_indices
from core.belief.network.likelihood import Censoring, NoiseTrend, Sites, noise_trend, one_sided_sites
from core.belief.network.model import Node, condition, condition_sparsely
from core.belief.network.sampler import Budget, ChainProblem, Trace, log_densities, sample
from core.belief.network.tasks import Grouping, Tasks, fit_tasks, within_groups
from core.belief.network.warps import ResponseTable, Warp, gaussian_link, identity_warp, probit_link
from core.priors import NetworkPriors

_IMPUTATIONS = 3  # rounds of stochastic EM for censored values
_MOST_LEVERAGE = 0.9  # of a row on its own fit, which inducing points can overstate
_ROW_FITS = 40_000  # the most samples times rows; a long log gets fewer samples
_FEWEST_ROWS, _SAMPLES, _CHECKED_ROWS = 12, 8, 5000  # for the checks of a fit
_MOST_OUTLIERS = 6
_DECISIVE = 2 * np.log(100)  # the difference of two squared residuals that gives odds of 100
_MISSED_ODDS = 20  # the Bayes factor that adds a parent, for each one that is tested
_RATIO_STATES = 48  # over which a likelihood ratio is averaged
_MAD = 1.4826  # A Gaussian's standard deviation, in median absolute deviations.


class Child(NamedTuple):
    """A variable whose mechanism is to be learned."""

    z: NDArray  # [rows] its standardised values
    used: NDArray  # [rows] true where it was measured and not set
    warps: list[Warp]  # the transformations to average over
    allowed: NDArray  # [regressors] its possible parents
    required: NDArray  # [regressors] its known parents
    log_odds: NDArray  # [regressors] added to the log prior for each parent
    no_measured_parent: float  # the prior probability that no measured column is a parent
    limits: tuple[float, float] = (-np.inf, np.inf)  # the standardised ends of its support
    binary: bool = False
    count_step: float = 0.0  # between two values of `z` if it is a count, and otherwise 0
    censoring: Censoring | None = None
    errors: NDArray | None = None  # [rows] the stated standard errors of `z`
    noise_trend: NoiseTrend | None = None
    tasks: tuple[Tasks, ...] = ()  # for each of the learner's contexts; see `Learner.with_tasks`


class FittedChild(NamedTuple):
    """Posterior samples of one variable's mechanism."""

    node: Node
    link: Callable[[], ResponseTable]  # built on demand, since only an output needs it
    parents: NDArray  # [samples, regressors]
    sites: Sites  # the used rows as the node was conditioned on them, warped
    noise_trend: NoiseTrend | None = None


@dataclass(frozen=True, eq=False)
class Learner:
    """The regressors that the mechanisms of one log share, and the two steps that fit a mechanism to them."""

    regressors: Sequence[Regressor]
    classes: NDArray  # [regressors]
    values: Sequence[NDArray]  # for each regressor, [rows]
    rows: NDArray  # the subsample on which the hyperparameters are sampled
    priors: NetworkPriors
    swept: bool = False  # whether the runs sweep through a knob, whose effect could then pass for a drift
    contexts: Mapping[int, int] = field(default_factory=dict)  # the current label of each categorical context
    campaigns: int | None = None  # the context that tells related campaigns apart, if there are some

    @cached_property
    def grams(self) -> NDArray:
        pairs = zip(self.regressors, self.values, strict=True)
        return np.stack([regressor.grams(values[self.rows]) for regressor, values in pairs], 1)

    @cached_property
    def kinds(self) -> NDArray:
        """What each regressor holds; see `hyperparameters`."""
        kinds = [
            NUMBERS if regressor.kind != "label" else LABELS if regressor.similarity is None else DESCRIBED
            for regressor in self.regressors
        ]
        return np.where(np.isin(np.arange(len(kinds)), list(self.contexts)), TASKS, kinds)

    def labels(self, at: int, rows: NDArray) -> NDArray:
        return label_indices(self.values[at][rows])

    def _apart(self, rows: NDArray) -> NDArray:
        """Mark the rows of other contexts than the current one."""
        others = [self.labels(at, rows) != label for at, label in self.contexts.items()]
        return np.any([np.zeros(len(rows), bool), *others], 0)

    def pilot(self, child: Child) -> Pilot:
        """Build the child's pilot on its rows among `rows`, under its first warp."""
        places = np.flatnonzero(child.used[self.rows])
        response, parents = (
            child.warps[0](child.z[self.rows[places]]),
            child.allowed & (self.classes == GIVEN),
        )
        return pilot_of(response, self.grams[..., places[:, None], places], parents, self.kinds, self.priors)

    def with_tasks(self, child: Child) -> Child:
        """Fit how the labels of each context are related."""
        if not self.contexts:
            return child
        rows, pilot, priors = self.rows[child.used[self.rows]], self.pilot(child), self.priors
        groupings = []
        for at, current in self.contexts.items():
            regressor, labels = self.regressors[at], self.labels(at, rows)
            sds = (
                priors.campaign_sds if at == self.campaigns else (priors.task_scale_sd, priors.task_noise_sd)
            )
            groupings.append(Grouping(at, regressor.size, labels, current, regressor.similarity, *sds))
        pilots = [pilot._replace(response=warp(child.z[rows])) for warp in child.warps]
        weights = np.array([warp.log_prior + warp.log_jacobian(child.z[rows]) for warp in child.warps])
        return child._replace(tasks=fit_tasks(pilots, weights, groupings, priors))

    def blurred(self, z: NDArray, used: NDArray) -> NDArray:
        """Add a little noise to the values of other contexts, except to those that recur, as at a bound.

        Exact values, such as a simulator's, would otherwise bear on the hyperparameters without limit, and
        outvote the few runs of the current context.
        """
        if not self.contexts:
            return z
        rows, z = np.flatnonzero(used & self._apart(np.arange(len(z)))), z.copy()
        groups, rest = within_groups(z[rows], [self.labels(at, rows) for at in self.contexts])
        sds = self.priors.blur * np.sqrt(np.bincount(groups, rest**2) / np.bincount(groups))[groups]
        _, value, repeats = np.unique(z[rows], return_inverse=True, return_counts=True)
        z[rows] += (repeats[value] == 1) * sds * np.random.default_rng(0).standard_normal(len(rows))
        return z

    def explore(
        self, children: Sequence[Child], budget: Budget, generator: np.random.Generator
    ) -> list[Trace]:
        """Sample each child's parents and hyperparameters. The children must have equally many warps.

        If a knob is `swept`, time stays a parent only if it is a probable one even beside the given parents
        that the child would have without it. So a drift needs evidence that no knob accounts for.
        """

        def run(some: Sequence[Child]) -> list[Trace]:
            regressions = [self._regression(child) for child in some]
            return sample(regressions, self.grams, self.classes, budget, self.priors, generator)

        traces, is_time, is_given = run(children), self.classes == TIME, self.classes == GIVEN
        if not self.swept:
            return traces
        drifting = [at for at, trace in enumerate(traces) if trace.inclusion @ is_time > 0.5]
        for at, trace in enumerate(traces):
            if at not in drifting:
                steady_states = np.flatnonzero(~(trace.states.parents @ is_time))
                traces[at] = trace.take(np.resize(steady_states, len(trace.warps)))
        if not drifting:
            return traces
        suspects = [children[at] for at in drifting]
        steady = run([child._replace(allowed=child.allowed & ~is_time) for child in suspects])
        firsts = [is_given & (trace.inclusion > 0.5) for trace in steady]
        both = run([c._replace(required=c.required | f) for c, f in zip(suspects, firsts, strict=True)])
        for at, without, first, beside in zip(drifting, steady, firsts, both, strict=True):
            if first.any() and beside.inclusion @ is_time <= 0.5:
                traces[at] = without._replace(drift_overruled=True)
        return traces

    def _regression(self, child: Child) -> ChainProblem:
        z, used = child.z[self.rows], child.used[self.rows]
        log_odds = child.log_odds.copy()
        for one in child.tasks:
            log_odds[one.at] += self.priors.context_log_odds + one.log_occam
        pairs = [(own[:, None], own) for own in (self.labels(one.at, self.rows) for one in child.tasks)]
        return ChainProblem(
            np.array([warp(z) for warp in child.warps]),
            np.array([warp.log_prior + warp.log_jacobian(z[used]) for warp in child.warps]),
            used,
            child.allowed,
            child.required,
            log_odds,
            child.no_measured_parent,
            self._noise_ratios(child, self.rows),
            _error_variances(child, self.rows),
            self.kinds,
            [
                np.array([one.covariance(*pair), one.levels(*pair)])
                for one, pair in zip(child.tasks, pairs, strict=True)
            ],
        )

    def noise_passed_on(self, child: Child, trace: Trace, parent: int, mechanism: Node) -> float:
        """Return the log Bayes factor for the child's following a measured parent, and not just its signal.

        A cause passes its own noise on. A side product does not, and predicts the child as well or better
        once it is replaced by the fit of its `mechanism`. The factor is the reciprocal of the posterior mean
        of that replacement's likelihood ratio.
        """
        states = trace.states.take(subsample(np.flatnonzero(trace.states.parents[:, parent]), _RATIO_STATES))
        signal = mechanism.marginal(design_of(self.regressors, self.values, self.rows))[0].mean(0)
        denoised = self.grams.copy()
        denoised[:, parent] = self.regressors[parent].grams(signal)
        measured, replaced = (
            log_densities(self._regression(child), grams, self.classes, states, self.priors)
            for grams in (self.grams, denoised)
        )
        return float(np.log(len(measured)) - np.logaddexp.reduce(replaced - measured))

    def learn(
        self, child: Child, trace: Trace, samples: int, exact_rows: int, generator: np.random.Generator
    ) -> FittedChild:
        """Condition up to `samples` of the trace's states on all the child's rows."""
        rows, priors = np.flatnonzero(child.used), self.priors
        while samples > 1 and samples * len(rows) > _ROW_FITS:
            samples //= 2
        # Spread over the numbers of parents, so that a few samples still show the chance of none.
        index = generator.permutation(evenly(trace.states.parents.sum(1).argsort(kind="stable"), samples))
        states, chosen = trace.states.take(index), pick(trace.warps[index], generator.random(samples))
        shares = shares_of(states, self.classes, trace.faint, self.kinds, priors)
        responses = np.array([warp(child.z[rows]) for warp in child.warps])[chosen]
        possible = self.regressors[
            : 1 + np.flatnonzero(child.allowed | (self.kinds == TASKS)).max(initial=-1)
        ]
        beyond = priors.beyond_variance * (child.allowed & (self.classes == GIVEN))
        tasks, usual = _from_current(child.tasks)
        tasks = [one.sampled(samples, generator) for one in tasks]
        kernel = kernel_of(shares, possible, np.full(samples, priors.level_variance), beyond, tasks)
        fit = _Conditioner(
            lambda places: design_of(possible, self.values, rows[places]),
            child.z[rows],
            np.flatnonzero(~self._apart(rows)) if tasks else rows[:0],
            exact_rows,
            priors,
        )
        if child.binary:
            ones = child.z[rows] > sum(child.limits) / 2
            node, sites = _probit(fit, kernel, usual * shares.noise, ones)
            return FittedChild(node, partial(probit_link, samples, child.limits), states.parents, sites)

        noise = shares.noises(self._noise_ratios(child, rows))
        scale = scales_of(trace.misfits[index, chosen], int(child.used[self.rows].sum()), priors)
        errors = _error_variances(child, rows)
        if child.censoring is None and child.errors is None:
            node = fit(kernel, Sites(responses, noise))
            if len(rows) <= exact_rows:
                scale = scales_of(np.vecdot(node.projection[:, 0], responses), len(rows), priors)
            node = replace(node, noise=usual * shares.noise).scaled(scale)
            sites = Sites(responses, noise * scale[:, None])
        else:
            kernel, sites = kernel.scaled(scale), Sites(responses, noise * scale[:, None] + errors)
            if child.censoring is not None:
                sides, thresholds = (part[rows] for part in child.censoring)
                ends = np.array([warp(thresholds) for warp in child.warps])[chosen]
                sites = fit.one_sided(
                    kernel, sites._replace(responses=np.where(sides, ends, responses)), sides
                )
            # The next run is taken to be measured as precisely as a typical one.
            node = replace(fit(kernel, sites), noise=usual * shares.noise * scale + np.median(errors))
        link = partial(gaussian_link, child.warps, chosen, node.noise, child.limits, child.count_step)
        return FittedChild(node, link, states.parents, sites, child.noise_trend)

    def _noise_ratios(self, child: Child, rows: NDArray) -> NDArray:
        ratios = self.task_noises(child.tasks, rows)
        return ratios * trend.ratios(self.values[trend.at][rows]) if (trend := child.noise_trend) else ratios

    def task_noises(self, tasks: Sequence[Tasks], rows: NDArray) -> NDArray:
        """Return the factor that its context puts on each row's noise variance."""
        return np.prod([np.ones(len(rows)), *(one.noises[self.labels(one.at, rows)] for one in tasks)], 0)

    def uncensored(self, child: Child, budget: Budget, generator: np.random.Generator) -> Child:
        """Replace the censored values that the chains see by draws of what they would be without the bound.

        This is stochastic EM. The chains can then use a Gaussian likelihood, and do not take the corner that
        the bound makes for a rough mechanism with little noise.
        """
        rows = self.rows[child.used[self.rows]]
        if child.censoring is None or not len(censored := rows[child.censoring.sides[rows] != 0]):
            return child
        sides, thresholds = (part[censored] for part in child.censoring)
        used = np.isin(np.arange(len(child.z)), rows)
        design = design_of(self.regressors, self.values, censored)
        for _ in range(_IMPUTATIONS):
            warp = identity_warp(child.z[rows])
            plain = child._replace(used=used, warps=[warp])
            (trace,) = self.explore([plain], budget._replace(doublings=0), generator)
            node = self.learn(plain, trace, 1, len(rows), generator).node
            (mean,), (variance,) = node.marginal(design)
            latent = mean + np.sqrt(variance) * (
                node.correlation_root(design) @ generator.normal(size=len(mean))
            )
            # The noise is a normal draw, truncated to the far side of the bound.
            sd, bound = np.sqrt(node.noise * self.task_noises(node.kernel.tasks, censored)), warp(thresholds)
            tail = log_ndtr(sides * (latent - bound) / sd) - generator.exponential(size=len(sides))
            z = child.z.copy()
            z[censored] = warp.inverse(latent - sides * sd * ndtri_exp(tail))
            child = child._replace(z=z)
        return child


def _from_current(tasks: Sequence[Tasks]) -> tuple[list[Tasks], float]:
    """Give the tasks' noises as multiples of the current context's, and return that one's factor too."""
    relative = [replace(one, noises=one.noises / one.noises[one.current]) for one in tasks]
    return relative, float(np.prod([one.noises[one.current] for one in tasks]))


def _error_variances(child: Child, rows: NDArray) -> NDArray:
    """Return the variances of the rows' stated errors, on the scale of the child's only warp."""
    if child.errors is None:
        return np.zeros(len(rows))
    return (child.errors[rows] * child.warps[0].slopes(child.z[rows])) ** 2


@dataclass(frozen=True, eq=False)
class _Conditioner:
    """Conditions a kernel on one child's rows: exactly, or through inducing points if they are many."""

    design_at: Callable[[NDArray], Design]  # of the rows at these places
    z: NDArray  # [rows]
    current: NDArray  # the places of the rows in the current context, if there are contexts
    exact_rows: int
    priors: NetworkPriors

    def __call__(self, kernel: Kernel, sites: Sites) -> Node:
        if len(self.z) <= self.exact_rows:
            return condition(kernel, self.design_at(np.arange(len(self.z))), *sites)
        return condition_sparsely(kernel, self.design_at, self._anchors(self.priors.anchors), *sites)

    def _anchors(self, count: int) -> NDArray:
        """Choose inducing points: a sample of the rows, plus the extremes, where the optimum is likeliest."""
        ranked, own = self.z.argsort(), subsample(self.current, count // 2)
        others = subsample(np.arange(len(self.z)), count * 3 // 4 - len(own))
        return np.unique(np.r_[own, others, ranked[: count // 8], ranked[-count // 8 :]])

    def one_sided(self, kernel: Kernel, rows: Sites, sides: NDArray) -> Sites:
        """Return the sites for `rows`. In a long log they are found with a quarter of the inducing points."""
        places = np.arange(len(self.z))

        def exactly(sites: Sites) -> Sites:
            return _held_out(condition(kernel, self.design_at(places), *sites), sites)

        def sparsely(sites: Sites) -> Sites:
            anchors = self._anchors(self.priors.anchors // 4)
            node = condition_sparsely(kernel, self.design_at, anchors, *sites)
            parts = chunks(places, node.projection[:, 0].size)
            mean, variance = np.concatenate([node.marginal(self.design_at(part)) for part in parts], 2)
            leverage = np.minimum(variance / sites.variances, _MOST_LEVERAGE)
            return Sites((mean - leverage * sites.responses) / (1 - leverage), variance / (1 - leverage))

        return one_sided_sites(rows, sides, exactly if len(places) <= self.priors.anchors else sparsely)


def _held_out(node: Node, sites: Sites) -> Sites:
    """Return each row's leave-one-out latent mean and variance, from a node that was conditioned exactly."""
    precision = np.einsum("sar,sar->sr", node.projection[:, 1:], node.projection[:, 1:])
    variance = np.maximum(1 / precision - sites.variances, 1e-9)
    return Sites(sites.responses - node.projection[:, 0] / precision, variance)


def _probit(fit: _Conditioner, kernel: Kernel, noise: NDArray, ones: NDArray) -> tuple[Node, Sites]:
    """Fit a probit model with kernels that were sampled under a Gaussian likelihood.

    The slope of the probit at the observed rate of ones converts their signal-to-noise ratio into a latent
    variance.
    """
    rate = (ones.sum() + 0.5) / (len(ones) + 1)
    mean, shape = float(ndtri(rate)), (len(noise), len(ones))
    kernel = kernel.scaled(
        np.minimum(rate * (1 - rate) * 2 * np.pi * np.exp(mean**2) / noise, fit.priors.most_latent_variance)
    )
    sites = fit.one_sided(kernel, Sites(np.full(shape, -mean), np.ones(shape)), np.where(ones, 1, -1))
    node = replace(fit(kernel, sites), noise=np.ones(len(noise)), mean=mean)
    return node, sites._replace(responses=mean + sites.responses)


def uneven_noise(
    learner: Learner, child: Child, learned: FittedChild, knobs: Sequence[int], exact: bool
) -> NoiseTrend | None:
    """Return the trend of the noise along one of the numeric `knobs`, if the residuals show one.

    `exact` says that the node was conditioned exactly. Otherwise there are too many rows to sway the fit.
    """
    rows = np.flatnonzero(child.used)
    if len(rows) < _FEWEST_ROWS or not knobs:
        return None
    places = subsample(np.arange(len(rows)), learner.priors.anchors)
    noise = learned.node.noise[:, None] * learner.task_noises(learned.node.kernel.tasks, rows[places])
    if exact:
        mean, variance = (part[:, places] for part in _held_out(learned.node, learned.sites))
    else:
        mean, variance = learned.node.marginal(design_of(learner.regressors, learner.values, rows[places]))
    errors = (learned.sites.responses[:, places] - mean) / np.sqrt(noise)
    candidates = {at: (learner.regressors[at], learner.values[at][rows[places]]) for at in knobs}
    return noise_trend(Sites(errors.mean(0), (variance / noise).mean(0)), candidates, learner.priors)


def find_outliers(
    learned: FittedChild, gross: NDArray, plain: NDArray, sign: float, priors: NetworkPriors
) -> list[int]:
    """Return the indices, among the used rows, of those whose leave-one-out residuals are outliers.

    They are removed one at a time, so that an outlier does not incriminate its neighbours. A surprise may be
    a discovery, so a row counts only where the others forecast it precisely, and one that is better than
    expected only if they also explain most of the response. It must also stand apart from the rest, since
    large residuals that are common belong to the process. Rows marked as `gross` outliers need less.
    The usual size of a residual is taken from the `plain` rows, which are not censored.
    """
    responses, noise = (part[:_SAMPLES] for part in learned.sites)
    if (count := int(plain.sum())) < _FEWEST_ROWS:
        return []
    roots = learned.node.projection[:_SAMPLES, 1:]
    precision = roots.swapaxes(1, 2) @ roots
    spread = np.median(np.abs(responses - np.median(responses[:, plain], 1, keepdims=True))[:, plain])
    found: dict[int, float] = {}
    while True:
        diagonal = precision.diagonal(0, 1, 2).clip(1e-12)
        residuals = np.vecdot(precision, responses[:, None]) / diagonal
        scores = (residuals * np.sqrt(diagonal)).mean(0)
        sizes = np.abs(scores - np.median(scores[plain]))
        sizes[list(found)] = 0
        robust = sizes / np.clip(_MAD * np.median(sizes[plain]), 0.3, 1)
        known = (noise * diagonal).mean(0) > 0.4
        explained = np.median(np.abs(residuals[:, plain])) < 0.7 * spread
        suspect = np.where(gross, robust > 3, (robust > priors.outlier_score) & (sizes > 2.5) & known)
        suspect &= (sign * scores < 0) | explained
        # Where two rows contradict just each other, the log must show which of them is wrong.
        worst = int((sizes * suspect).argmax())
        ties = (precision[:, worst] ** 2 / diagonal / diagonal[:, [worst]]).mean(0)
        rivals = (robust[worst] ** 2 - robust**2 < _DECISIVE) & (ties > 1 / 4)
        suspect &= gross | (rivals.sum() < 2) | ~rivals
        if not suspect.any() or len(found) == min(count // 10, _MOST_OUTLIERS + gross.sum()):
            return [
                row for row, size in found.items() if gross[row] or size > priors.outlier_gap * sizes.max()
            ]
        row = int((sizes * suspect).argmax())
        found[row] = sizes[row]
        precision = (
            precision - precision[:, row, :, None] * precision[:, None, row] / diagonal[:, row, None, None]
        )


def _residuals_of(learner: Learner, child: Child, learned: FittedChild) -> tuple[NDArray, NDArray]:
    """Return a sample of indices among the used rows, and their residuals weighted by their precision."""
    used = np.flatnonzero(child.used)
    places, node = subsample(np.arange(len(used)), _CHECKED_ROWS), learned.node
    parts = chunks(used[places], node.projection[:, 0].size)
    means = np.hstack(
        [node.marginal(design_of(learner.regressors, learner.values, part))[0] for part in parts]
    )
    responses, variances = (part[:, places] for part in learned.sites)
    return places, ((responses - means) / variances * np.sqrt(node.noise)[:, None]).mean(0)


def missed_parents(learner: Learner, child: Child, learned: FittedChild) -> NDArray:
    """Mark the given regressors that explain a long log's residuals, allowing for how many are tested."""
    places, residuals = _residuals_of(learner, child, learned)
    rows = np.flatnonzero(child.used)[places]
    residuals = (residuals - residuals.mean()) / (residuals.std() or 1)
    missed = np.zeros(len(learner.classes), bool)
    tested = np.flatnonzero(child.allowed & (learner.classes == GIVEN) & ~learned.parents.all(0)).tolist()
    for at in tested:
        features = 0.1 * learner.regressors[at].expand(learner.values[at][rows])[1].T
        precision, overlap = np.eye(features.shape[1]) + features.T @ features, residuals @ features
        explained, log_det = overlap @ np.linalg.solve(precision, overlap), np.linalg.slogdet(precision)[1]
        missed[at] = explained - log_det > 2 * np.log(_MISSED_ODDS * len(tested))
    return missed
