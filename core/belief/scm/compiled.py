"""The causal model in fixed shapes and float32, so that JAX can run it for thousands of simulated campaigns.

It calls the functions that `model` does for the evidence of regressors, the sum over orders, the kinds of
link and the weights. It differs in size, with fewer candidates, features, forms and graphs, and in what it
leaves off: link functions, outliers, gaps, stated errors, censoring, serial noise, changes of course beyond
the data, and the tuning of prior variances. Products, and the kinds of link that experiments have shown, are
kept for the target alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from core.arrays import IMPOSSIBLE, log_sum_exp, pick, subset_bits
from core.belief import curves
from core.belief.graph import graphs, regression
from core.belief.graph.candidates import screen
from core.belief.graph.regression import CURVE, INTERCEPT, LINE, PRODUCT, SHIFT, Blocks, Column, Evidence
from core.belief.linalg import gaussian_posterior
from core.belief.mechanism import confounding
from core.belief.mechanism.confounding import OBSERVED, SPURIOUS, Experiments, Links
from core.priors import FAINT, INTERACTING, PRIORS, STRAIGHT

TERMS = 3
CANDIDATES = 5
EXACT_UP_TO = 7
GRAPHS = 8
FORMS = (FAINT, STRAIGHT, INTERACTING._replace(probability=1 - FAINT.probability - STRAIGHT.probability))
_NOISE_GUESSES = (0.9, 0.4, 0.4)  # For each form, the variance of the noise before a fit corrects it.
_INTERACTING = 3  # candidates
_JUDGING_ROWS = 16  # the latest experiments, on which the kinds of link are drawn
_SWEEPS = 3  # of the sampler of orders
_UPSTREAM_STEPS = 2  # the longest path along which an experiment moves a parent of the target
_NOISE_POINT = 0.8  # A variable that an experiment moves is averaged over its mean plus and minus this.


class Statistics(NamedTuple):
    """The rows so far, standardised by the observations."""

    centre: Array  # [variables]
    scale: Array  # [variables]
    means: Array  # [variables, TERMS] of the features in the observations
    gram: Array  # of the observations' intercept and centred features
    observed: Array  # [rows, variables] the observations, and then zeros
    observations: Array  # how many there are
    z: Array  # [room, variables] the experiments, latest first, and then zeros
    was_set: Array  # [room, variables]


class Posterior(NamedTuple):
    """Summaries of the graph, and two samples of the mechanisms for each drawn one."""

    edges: Array  # [cause, effect]
    confounded: Array  # [variables, variables]
    ancestors: Array  # [variables] probability of being an ancestor of the target
    noise: Array  # the standard deviation of the target in an experiment
    upstream: Array  # [samples, effect, TERMS * cause] the weights of every variable's curves
    candidates: Array  # [k] the target's
    weights: Array  # [samples, columns] the target's, in the layout of `_layout`
    real: Array  # [samples, k] false where the link to the target is spurious
    pair_means: Array  # [pairs] of the target's products in the observations
    table: Array  # [columns + 1, columns + 1] the target's Gram matrix
    families: Array  # [subsets] the posterior over its regressors
    form: Array  # the index of its likeliest form
    edges_given: Array  # [2, variables] the probability of being its parent, as no regressor and as one


class _Layout(NamedTuple):
    """The columns of one child's regression: the intercept, and then a block for each candidate."""

    blocks: Blocks
    kinds: np.ndarray  # [columns] -1 for the intercept
    members: np.ndarray  # [k, columns] marks the candidates that a column needs
    pairs: np.ndarray  # [2, pairs] the candidates in each product

    def of_kind(self, *kinds: int) -> np.ndarray:
        return np.flatnonzero(np.isin(self.kinds, kinds))


def _layout(count: int) -> _Layout:
    curve = (Column(LINE), *[Column(CURVE)] * (TERMS - 1), Column(SHIFT))
    blocks = tuple(
        (*curve, *(Column(PRODUCT, other) for other in range(at * (at < _INTERACTING))))
        for at in range(count)
    )
    columns = [(-1, Column(-1)), *((at, column) for at, block in enumerate(blocks) for column in block)]
    members = np.array([[at in (owner, column.partner) for owner, column in columns] for at in range(count)])
    pairs = [(column.partner, owner) for owner, column in columns if column.kind == PRODUCT]
    kinds = np.array([column.kind for _, column in columns])
    return _Layout(blocks, kinds, members, np.array(pairs, int).reshape(-1, 2).T)


def standardise(statistics: Statistics, rows: Array) -> Array:
    """Standardise rows, and clip them so that one outlier cannot swamp float32 sums of squares."""
    return jnp.clip((rows - statistics.centre) / statistics.scale, -12, 12)


def _features(z: Array, means: Array) -> Array:
    """Return the intercept and the centred terms of `z` `[variables, rows]`, as `[features, rows]`."""
    centred = jnp.stack(curves.terms(z, TERMS), 1) - means[..., None]
    return jnp.concatenate([jnp.full((1, z.shape[1]), INTERCEPT), centred.reshape(-1, z.shape[1])])


# Accelerators otherwise use 10-bit mantissas, which ruin a Gram matrix.
@jax.default_matmul_precision("highest")
def observe(rows: Array, counted: Array, present: Array, room: int) -> Statistics:
    """Start from observations `[rows, variables]`, with `room` for experiments.

    The `counted` rows come first. Other rows, and absent variables, may hold anything.
    """
    count, real = counted.sum(dtype=float), counted[:, None] & present
    centre = jnp.where(real, rows, 0).sum(0) / count
    gaps = jnp.where(real, rows - centre, 0)
    spread = jnp.sqrt((gaps**2).sum(0) / count)
    scale = jnp.where(spread > 1e-6 * jnp.abs(centre), spread, 1)
    z, blank = gaps / scale, jnp.zeros((room, len(present)))
    means = jnp.stack(curves.terms(z.T, TERMS), 1) @ (counted / count)
    features = _features(z.T, means) * counted
    return Statistics(centre, scale, means, features @ features.T, z, count, blank, blank > 0)


def add_row(statistics: Statistics, row: Array, was_set: Array, present: Array) -> Statistics:
    """Add an experiment, which sets at least one variable."""
    z = jnp.where(present, standardise(statistics, row), 0)
    return statistics._replace(
        z=jnp.vstack([z, statistics.z[:-1]]), was_set=jnp.vstack([was_set, statistics.was_set[:-1]])
    )


def usual_values(statistics: Statistics) -> Array:
    """Return the mean standardised value that each variable has been set to, or 0 if it never was."""
    return (statistics.z * statistics.was_set).sum(0) / jnp.maximum(statistics.was_set.sum(0), 1)


def _design(
    layout: _Layout, z: Array, was_set: Array | bool, means: Array, pair_means: Array, response: Array
) -> Array:
    """Return a child's columns and response `[columns + 1, rows]`, given its candidates' `z` `[k, rows]`."""
    features, factors = _features(z, means), curves.bounded(z)
    products = factors[layout.pairs[0]] * factors[layout.pairs[1]]
    products -= pair_means[:, None]
    places = np.r_[0, layout.of_kind(LINE, CURVE), layout.of_kind(SHIFT), layout.of_kind(PRODUCT), 10**6]
    return jnp.concatenate([features, z * was_set, products, response[None]])[places.argsort()]


def _tables(statistics: Statistics, layout: _Layout, candidates: Array, target: Array) -> tuple[Array, ...]:
    """Return each child's observed Gram matrix and its experiments' design, and the target's `pair_means`."""
    size, z, was_set = len(candidates), statistics.z.T, statistics.was_set.T
    usable, own = was_set.any(0) & ~was_set, candidates[target]
    observed, counted = statistics.observed.T, jnp.arange(len(statistics.observed)) < statistics.observations
    factors = curves.bounded(observed[own[:_INTERACTING]])
    pair_means = (factors[layout.pairs[0]] * factors[layout.pairs[1]]).sum(1) / statistics.observations

    # The observations' Gram matrices are parts of one that is stored, but for the target's products.
    curved = np.r_[0, layout.of_kind(LINE, CURVE), len(layout.kinds)]
    sources = (1 + candidates[..., None] * TERMS + np.arange(TERMS)).reshape(size, -1)
    sources = jnp.column_stack([np.zeros(size, int), sources, 1 + TERMS * np.arange(size)])
    is_curved = np.isin(np.arange(len(layout.kinds) + 1), curved)
    sources = sources[:, is_curved.cumsum() - 1]
    grams = statistics.gram[sources[..., None], sources[:, None]] * np.outer(is_curved, is_curved)
    rows = (
        _design(layout, observed[own], False, statistics.means[own], pair_means, observed[target]) * counted
    )
    is_target = (np.arange(size) == target)[:, None, None]
    is_product = np.append(layout.kinds == PRODUCT, False)
    overlaps = np.eye(len(rows))[:, is_product] @ (rows[is_product] @ rows.T)
    grams += is_target * jnp.where(is_product[:, None], overlaps, overlaps.T)

    def experiments(own: Array, response: Array) -> Array:
        return _design(layout, z[own], was_set[own], statistics.means[own], pair_means, response)

    designs = jax.vmap(experiments)(candidates, z) * usable[:, None] * (is_target | ~is_product[:, None])
    return grams, designs, pair_means


def _interacting_pair(statistics: Statistics, target: Array) -> Array:
    """Mark the two variables whose product clearly predicts the target, if any do. Neither need act alone."""
    seen, each = (
        jnp.arange(len(statistics.observed)) < statistics.observations,
        jnp.arange(len(statistics.scale)),
    )
    counted = jnp.concatenate([seen, statistics.was_set.any(1)])
    factors = curves.bounded(jnp.vstack([statistics.observed, statistics.z]).T)
    centred = (factors - factors.sum(1, keepdims=True) / counted.sum()) * counted
    weighted = centred * centred[target]
    # A robust squared t statistic.
    strength = (weighted @ centred.T) ** 2 / (weighted**2 @ centred.T**2 + 1e-9)
    strength *= (each[:, None] < each) & (each[:, None] != target) & (each != target)
    best = (strength == strength.max()) & (strength > 3 + 3 * jnp.log(centred.any(1).sum()))
    return best.any(0) | best.any(1)


def _candidates(statistics: Statistics, present: Array, target: Array) -> Array:
    """Rank each variable's candidate regressors `[variables, k]`."""
    size, done = len(present), statistics.was_set.any(1)
    features = _features(statistics.z.T, statistics.means)
    grams = statistics.gram + (features * (done & ~statistics.was_set.T)[:, None]) @ features.T
    paired = (jnp.arange(size) == target)[:, None] & _interacting_pair(statistics, target)
    bonus = jnp.where(present, -IMPOSSIBLE * paired, IMPOSSIBLE)
    return screen(grams, jnp.arange(size), bonus, TERMS, min(CANDIDATES, size - 1))


@jax.default_matmul_precision("highest")
def infer(
    key: Array,
    statistics: Statistics,
    present: Array,
    knobs: Array,
    target: Array,
    shard: Callable[[Array], Array] = lambda tables: tables,
) -> Posterior:
    """Fit the posterior. `shard` may spread an array, whose first axis is the variables, over devices."""
    size, priors, each = len(present), PRIORS.graph, jnp.arange(len(present))
    candidates = _candidates(statistics, present, target)
    layout, members = _layout(candidates.shape[1]), subset_bits(candidates.shape[1])
    grams, designs, pair_means = _tables(statistics, layout, candidates, target)
    added, done = designs @ designs.mT, (statistics.was_set.any(1)[:, None] & ~statistics.was_set).sum(0)

    power = regression.observation_weight(statistics.observations, priors)
    tables = shard(jnp.stack([power * grams, power * grams + added], 1))
    counts = power * statistics.observations + jnp.stack([0 * done, done])
    evidence = regression.family_evidence(tables.transpose(2, 3, 1, 0), counts, layout.blocks, FORMS, priors)
    evidence = Evidence(
        *(part + np.log([form.probability for form in FORMS])[:, None, None] for part in evidence)
    )
    prior = regression.log_family_prior(present.sum(), each, candidates, target, priors)
    absent = ~(present[candidates] & present[:, None])
    prior = jnp.where((absent[:, None] & members).any(-1), IMPOSSIBLE, prior)
    families = graphs.tabulate(candidates, log_sum_exp(evidence.all_rows, 0) + prior)
    for_order = graphs.tabulate(
        candidates, regression.order_scores(evidence, counts[0], FORMS, priors) + prior
    )

    order_key, kind_key, weight_key = jax.random.split(key, 3)
    uniforms = _stratified(order_key, (3 + _SWEEPS, size))
    if size <= EXACT_UP_TO:
        orders = graphs.exact_orders(for_order, uniforms[0])
    else:
        ranks = (uniforms[0][:, None] < uniforms[0][..., None]).sum(-1)
        orders = graphs.sampled_orders(for_order, ranks, uniforms[3:].swapaxes(1, 2), jnp.asarray(4.0))
    codes = graphs.draw_families(families.scores, orders.drawn, uniforms[1])
    forms = pick(evidence.all_rows.transpose(1, 2, 0)[each, codes], uniforms[2])
    drawn, chosen = graphs.adjacency(candidates, codes), jnp.asarray(members)[codes]

    is_target, own = each == target, candidates[target]
    screened = (own[:, None] == each).any(0)
    maskable = (knobs & screened & ~graphs.ancestors(drawn.mT, is_target))[..., None] & is_target & ~drawn
    kinds = confounding.kind_priors(Links(drawn, np.False_, maskable, 0.0), PRIORS.confounding)
    sds = _prior_sds(layout)[forms] * (~chosen @ layout.members == 0)
    shocks = jax.random.normal(weight_key, sds.shape)
    guesses, unit = jnp.asarray(_NOISE_GUESSES)[forms], np.r_[1 / INTERCEPT, np.ones(len(layout.kinds))]
    grams, designs, added = (
        grams * np.outer(unit, unit),
        designs * unit[:, None],
        added * np.outer(unit, unit),
    )
    upstream = _draw_upstream(layout, grams + added, statistics.observations + done, guesses, sds, shocks)

    related = (drawn | drawn.mT)[:, own[:, None], own] & chosen[:, target, None] & chosen[:, target, :, None]
    experiments = _experiments(layout, designs[target], statistics.was_set, own)
    weights, drawn_kinds, chances, noise = _draw_target(
        kind_key,
        grams[target],
        statistics.observations,
        experiments,
        guesses[:, target],
        sds[:, target],
        shocks[:, target],
        kinds[:, own, target],
        related,
    )
    placed = 1.0 * (own[:, None] == each)
    kinds = jnp.where((screened[:, None] & is_target)[..., None], (placed.T @ chances)[:, :, None], kinds)

    def links(regressors: Array) -> tuple[Array, Array]:
        return confounding.link_probabilities(regressors, drawn, kinds, PRIORS.confounding)

    acts = jnp.where(chosen[:, target], drawn_kinds != SPURIOUS, drawn_kinds != OBSERVED)
    own_families = graphs.family_probabilities(families, orders, target)
    return Posterior(
        *links(graphs.edge_probabilities(families, orders)),
        ancestors=graphs.ancestors(
            jnp.where(is_target, (acts @ placed)[..., None] > 0, drawn), is_target
        ).mean(0),
        noise=noise,
        upstream=jnp.einsum("sekt,ekc->sect", upstream, 1.0 * (candidates[..., None] == each)).reshape(
            2 * GRAPHS, size, -1
        ),
        candidates=own,
        weights=weights,
        real=jnp.tile(drawn_kinds != SPURIOUS, (2, 1)),
        pair_means=pair_means,
        table=tables[target, 1],
        families=own_families,
        form=jnp.argmax(jax.nn.softmax(evidence.all_rows[:, target], 0) @ own_families),
        edges_given=jnp.stack([links(jnp.full((size, size), case))[0][:, target] for case in (0.0, 1.0)]),
    )


def _stratified(key: Array, shape: tuple[int, int]) -> Array:
    """Return uniforms `[shape[0], GRAPHS, shape[1]]`, which form a Latin hypercube across the graphs."""
    lots, offsets = jax.random.uniform(key, (2, shape[0], GRAPHS, shape[1]))
    return ((lots[:, None] < lots[:, :, None]).sum(2) + offsets) / GRAPHS


def _prior_sds(layout: _Layout) -> Array:
    """Return the weights' prior standard deviations `[forms, columns]`, which are 0 for the shifts."""
    priors, variances = PRIORS.mechanism, np.zeros((len(FORMS), len(layout.kinds)))
    terms = curves.term_variances(TERMS, np.array([form.curve_variances for form in FORMS]), priors)
    variances[:, 0] = priors.intercept_variance
    variances[:, layout.of_kind(LINE, CURVE)] = np.tile(terms, len(layout.blocks))
    variances[:, layout.of_kind(PRODUCT)] = [form.pair_variances[:1] for form in FORMS]
    return jnp.sqrt(variances)


def _draw_upstream(
    layout: _Layout, grams: Array, rows: Array, guesses: Array, sds: Array, shocks: Array
) -> Array:
    """Draw an antithetic pair of every child's curves in each graph, as `[samples, child, k, TERMS]`."""
    used = np.r_[0, layout.of_kind(LINE, CURVE)]
    grams = grams[:, np.append(used, -1)][..., np.append(used, -1)]

    def draw(gram: Array, rows: Array, guess: Array, sds: Array, shocks: Array) -> Array:
        mean, deviations, misfit = gaussian_posterior(gram / guess, sds[used], shocks[used, None])
        return mean[1:] + np.array([[1], [-1]]) * deviations[1:, 0] * jnp.sqrt((misfit + 3) / (rows + 3))

    pairs = jax.vmap(jax.vmap(draw), (None, None, 0, 0, 0))(grams, rows, guesses, sds, shocks)
    return jnp.moveaxis(pairs, 2, 0).reshape(2 * GRAPHS, len(grams), -1, TERMS)


def _experiments(layout: _Layout, table: Array, was_set: Array, candidates: Array) -> Experiments:
    """Describe the target's experiments. Their noise has variance 1, and 0 in the rows still to come."""
    is_shift = layout.kinds == SHIFT
    variances = confounding.shift_variances(
        curves.CONFOUNDED_SHARES[:1], curves.BEYOND_SHARES[:1], PRIORS.confounding
    )
    shift_sds = (layout.members & is_shift)[:, None] * np.sqrt(variances)
    done = 1.0 * was_set.any(1)
    return Experiments(
        table[:-1], table[-1], done, was_set.T[candidates], layout.members & ~is_shift, shift_sds
    )


def _draw_target(
    key: Array,
    gram: Array,
    observations: Array,
    experiments: Experiments,
    guesses: Array,
    sds: Array,
    shocks: Array,
    prior: Array,
    related: Array,
) -> tuple[Array, Array, Array, Array]:
    """Draw the kinds of the target's links, and then its weights `[samples, columns]`.

    The other results are the kinds `[graphs, k]`, their probabilities, and the experiments' typical noise.
    """
    priors, done = PRIORS.confounding, experiments.variance
    latest = Experiments._make([*(part[..., :_JUDGING_ROWS] for part in experiments[:4]), *experiments[4:]])

    def forecast(guess: Array, sds: Array) -> confounding.Forecast:
        own = latest._replace(variance=guess * latest.variance)
        found = confounding.forecast_experiments(gram / guess, observations, sds, own)
        return found._replace(covariance=found.covariance + jnp.diag(1 - latest.variance))

    forecasts = jax.vmap(forecast)(guesses, sds)
    is_shift = experiments.shift_sds.any((0, 1))
    shifts = latest._replace(design=latest.design[is_shift], shift_sds=latest.shift_sds[..., is_shift])
    uniforms = _stratified(key, (1, prior.shape[1] + 1))
    kinds, chances, factors = confounding.draw_kinds(forecasts, shifts, prior, related, uniforms, priors)
    chosen = 1.0 * (kinds[..., None] == np.array(confounding.KINDS))
    added = (confounding.added_noise(forecasts.sizes, priors) * chosen).sum(-1) @ experiments.was_set
    noises = guesses * forecasts.scale
    variances = (noises * factors)[:, None] + added
    shift_sds = jnp.einsum("gkt,ktc->gc", chosen, experiments.shift_sds)

    def draw(kinds: Array, noise: Array, variance: Array, sds: Array, shocks: Array) -> Array:
        table = confounding.experiment_table(experiments, kinds, variance)
        mean, deviations, _ = gaussian_posterior(gram / noise + table @ table.T, sds, shocks[:, None])
        return mean + np.array([[1], [-1]]) * deviations[:, 0]

    pairs = jax.vmap(draw)(kinds, noises, variances, sds + shift_sds, shocks)
    typical = (noises.mean() + variances.mean(0) @ done) / (1 + done.sum())
    return pairs.swapaxes(0, 1).reshape(2 * GRAPHS, -1), kinds, chances, jnp.sqrt(typical)


def effects(statistics: Statistics, posterior: Posterior, sets: Array, z: Array) -> Array:
    """Return `[interventions, samples]`: how far each intervention moves the standardised target.

    Shifts of the mean travel along the graph, and a two-point rule stands for the noise about them.
    """
    own, size, sets, z = posterior.candidates, z.shape[1], sets.T, z.T
    layout = _layout(len(own))

    def terms(values: Array) -> Array:
        return jnp.stack(curves.terms(values, TERMS), -2)

    def moved(shift: Array) -> Array:
        above, below, rest = (
            terms(shift + _NOISE_POINT),
            terms(shift - _NOISE_POINT),
            terms(jnp.array([-_NOISE_POINT, _NOISE_POINT])),
        )
        return (above + below) / 2 - rest.mean(-1, keepdims=True)

    forced = jnp.where(sets[:, None], terms(z) - statistics.means[..., None], 0)
    shift = posterior.upstream @ forced.reshape(size * TERMS, -1)
    for _ in range(_UPSTREAM_STEPS - 1):
        features = jnp.where(sets[:, None], forced, moved(shift))
        shift = posterior.upstream @ features.reshape(len(shift), size * TERMS, -1)

    shift, is_set, real = shift[:, own], sets[own], posterior.real[..., None]
    features = jnp.where(is_set[:, None], forced[own] * real[..., None], moved(shift))
    factors = curves.bounded(jnp.where(is_set, z[own] * real, shift))
    first, second = layout.pairs
    # Setting a factor also ends the correlation that gave their product its mean in the observations.
    products = (
        factors[:, first] * factors[:, second]
        - (is_set[first] | is_set[second]) * posterior.pair_means[:, None]
    )
    slopes = jnp.broadcast_to(jnp.where(is_set, z[own], 0), shift.shape)
    design = jnp.concatenate([features.reshape(len(shift), -1, z.shape[1]), slopes, products], 1)
    weights = posterior.weights[
        :, np.r_[layout.of_kind(LINE, CURVE), layout.of_kind(SHIFT), layout.of_kind(PRODUCT)]
    ]
    return (weights[..., None] * design).sum(1).T


def parents_after(
    statistics: Statistics, posterior: Posterior, target: Array, rows: Array, sets: Array
) -> Array:
    """Return `[rows, variables]`: the target's parent probabilities if that row alone were added.

    `sets` marks what each row set. Only the posterior over the target's regressors is updated, which is what
    an experiment mostly changes.
    """
    own, z, priors = posterior.candidates, standardise(statistics, rows).T, PRIORS.graph
    layout, members = _layout(len(own)), subset_bits(len(own))
    unseen = _design(layout, z[own], sets.T[own], statistics.means[own], posterior.pair_means, z[target])
    scales = jnp.asarray(regression.form_scales(layout.blocks, FORMS, priors.shift_scale))[:, posterior.form]
    table = (posterior.table * jnp.outer(scales, scales))[..., None]
    fits = regression.fit_subsets(table, layout.blocks, unseen * scales[:, None])
    likelihood = regression.log_predictive(fits, posterior.table[0, 0] / INTERCEPT**2, members.sum(1))
    families = jax.nn.softmax(jnp.log(posterior.families + 1e-30) + likelihood[:, 0].T)
    regressors = families @ (members @ (1.0 * (own[:, None] == jnp.arange(len(z)))))
    return (1 - regressors) * posterior.edges_given[0] + regressors * posterior.edges_given[1]
