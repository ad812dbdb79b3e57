"""The light model, which training uses in place of the users' model: small, in float32, and of fixed shapes.

It shares its regressions and its posterior over graphs with `core.belief.posterior`, but keeps to a few
terms, because training needs a thousand decisions for every one of a real campaign.

An additive model takes a product of two parents for noise, and so misses both. Each parent set of the target
is therefore a mixture of the additive model and models with one product.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from core.arrays import IMPOSSIBLE, log_sum_exp, subset_bits
from core.belief.graph import graphs, regression
from core.belief.graph.candidates import screen

CHANCE = 0.25  # that a family of two or more parents has a product

TERMS = 3
CANDIDATES = 5
EXACT_UP_TO = 7
GRAPHS = 8
_SWEEPS = 3
_PATH_LENGTH = 3
_MISFIT = 0.08
# Accelerators multiply matrices with 10-bit mantissas by default, which would ruin a Gram matrix.
_PRECISE = jax.lax.Precision.HIGHEST


class Products(NamedTuple):
    """Further columns for the target's regression. The first is all zeros, and stands for no product."""

    pairs: Array  # [products, variables] marks the two factors
    overlaps: Array  # [features, products] with the regression's features and response
    pivots: Array  # [products] the sum of squares, plus the prior's 1


def _squashed(z: Array) -> Array:
    return 2 * z / jnp.sqrt(4 + z * z)


def product_columns(z: Array, pairs: Array) -> Array:
    """`[rows, products]` for standardised rows `z`."""
    first, second = pairs.argmax(1), pairs.shape[1] - 1 - pairs[:, ::-1].argmax(1)
    return _squashed(z[:, first]) * _squashed(z[:, second]) * pairs.any(1)


def among(candidates: Array, z: Array, design: Array) -> Products:
    """The product of each pair of `candidates`. `design` holds the regression's columns for the rows `z`."""
    marks = candidates[:, None] == jnp.arange(z.shape[1])
    first, second = np.triu_indices(len(candidates), 1)
    pairs = jnp.pad(marks[first] | marks[second], ((1, 0), (0, 0)))
    values = product_columns(z, pairs)
    overlaps = jnp.matmul(design.T, values, precision=jax.lax.Precision.HIGHEST)
    return Products(pairs, overlaps, 1 + (values**2).sum(0))


def eliminated(gram: Array, products: Products) -> Array:
    """`[features, features, products]`: what is left of `gram` once each product has been regressed out."""
    return gram[..., None] - products.overlaps[:, None] * products.overlaps / products.pivots


def log_prior(count: int) -> Array:
    """`[2**count, products]`: each product's chance in each family of `count` candidates."""
    members = subset_bits(count)
    held = np.logical_and(*(members[:, side] for side in np.triu_indices(count, 1)))
    pairs = held.sum(1, keepdims=True)
    additive = np.where(pairs > 0, np.log(1 - CHANCE), 0)
    return jnp.asarray(np.hstack([additive, np.where(held, np.log(CHANCE / pairs.clip(1)), IMPOSSIBLE)]))


def hidden_pair(z: Array, present: Array, target: Array) -> Array:
    """`[variables]`: the two whose product the target clearly follows, if any. Neither need act alone."""
    size, filled = len(present), z.any(1, keepdims=True)
    factors = _squashed(z)
    centred = (factors - factors.sum(0) / jnp.maximum(filled.sum(), 1)) * filled
    weighted = centred * centred[:, target, None]
    strength = (weighted.T @ centred) ** 2 / (weighted.T**2 @ centred**2 + 1e-9)
    others = present & (jnp.arange(size) != target)
    strength = jnp.triu(strength * (others & others[:, None]), 1)
    found = (strength == strength.max()) & (strength > 2 + 2 * jnp.log(present.sum()))
    return found.any(0) | found.any(1)


class Evidence(NamedTuple):
    """Sufficient statistics of the rows so far, on the scale of the first observations."""

    centre: Array  # [variables]
    scale: Array  # [variables]
    resting: Array  # [variables, TERMS] mean observational features; checkpoints store it under this name
    grams: Array  # [variables, features, features], each without the rows that set that variable
    rows: Array  # [variables]
    z: Array  # [rows, variables] the standardised rows, latest first and then zeros


class Posterior(NamedTuple):
    candidates: Array  # [variables, k]
    edges: Array  # [cause, effect]
    target_families: Array  # [2**k]
    ancestors: Array  # [variables] probability of being an ancestor of the target
    weights: Array  # [samples, effect, TERMS * cause] mechanisms drawn from the posterior
    misfit: Array  # [2, samples, variables] standard normal errors of the model, in level and in slope
    noise: Array  # the target's residual standard deviation
    products: Products | None = None  # none, and the target's likeliest
    product_shares: Array | None = None  # [2**k] the chance of the latter in each of its families


def standardise(evidence: Evidence, rows: Array) -> Array:
    """Standardise rows and clip them, so that one outlier cannot swamp float32 sums of squares."""
    return jnp.clip((rows - evidence.centre) / evidence.scale, -12, 12)


def _terms(z: Array) -> Array:
    return jnp.stack(regression.terms(z, TERMS), -1)


def _features(z: Array) -> Array:
    curves = _terms(z).reshape(*z.shape[:-1], -1)
    return jnp.concatenate([jnp.full((*z.shape[:-1], 1), regression.INTERCEPT), curves], -1)


def observe(rows: Array, counted: Array, present: Array, room: int) -> Evidence:
    """Start from observations `[rows, variables]`. Uncounted rows and absent variables may hold anything.

    The rows are kept, with `room` for that many more, so that products of causes can be scored.
    """
    size, count = rows.shape[1], counted.sum()
    real = counted[:, None] & present
    centre = jnp.where(real, rows, 0).sum(0) / count
    gaps = jnp.where(real, rows - centre, 0)
    spread = jnp.sqrt((gaps**2).sum(0) / count)
    scale = jnp.where(spread > 1e-6 * jnp.abs(centre), spread, 1)
    features = _features(gaps / scale) * counted[:, None]
    gram = jnp.matmul(features.T, features, precision=_PRECISE)
    observational = (features.sum(0)[1:] / count).reshape(size, TERMS)
    grams, z = jnp.tile(gram, (size, 1, 1)), jnp.pad(gaps / scale, ((0, room), (0, 0)))
    return Evidence(centre, scale, observational, grams, jnp.full(size, 1.0 * count), z)


def add_row(evidence: Evidence, row: Array, was_set: Array, present: Array) -> Evidence:
    """A set variable says nothing of its own causes, so its regressions leave the row out."""
    z = jnp.where(present, standardise(evidence, row), 0)
    features, kept = _features(z), jnp.vstack([z, evidence.z[:-1]])
    grams = evidence.grams + jnp.where(was_set[:, None, None], 0, features[:, None] * features)
    return evidence._replace(grams=grams, rows=evidence.rows + ~was_set, z=kept)


def usual_values(evidence: Evidence, target: Array) -> Array:
    """`[variables]`: the mean standardised value that each has been set to; 0 if it never was."""
    sums = evidence.grams[:, 0, 1::TERMS] / regression.INTERCEPT
    times = evidence.rows[target] - evidence.rows
    return jnp.where(times > 0, (sums[target] - jnp.diagonal(sums)) / jnp.maximum(times, 1), 0)


def _columns(candidates: Array, child: Array) -> Array:
    """Where the intercept, the candidates' features and the response lie in a Gram matrix."""
    blocks = (1 + candidates[:, None] * TERMS + jnp.arange(TERMS)).ravel()
    return jnp.concatenate([jnp.zeros(1, int), blocks, 1 + child[None] * TERMS])


def _design(z: Array, candidates: Array, child: Array) -> Array:
    """`[features, rows]`: those columns of the rows `z`."""
    curves = jnp.stack(regression.terms(z.T[candidates], TERMS), 1).reshape(-1, len(z))
    return jnp.concatenate([jnp.full((1, len(z)), regression.INTERCEPT), curves, z.T[child, None]])


def _candidates(evidence: Evidence, present: Array, target: Array) -> Array:
    size = len(present)
    if size <= CANDIDATES + 1:
        return jnp.asarray([[other for other in range(size) if other != child] for child in range(size)])
    bonus = jnp.broadcast_to(jnp.where(present, 0, IMPOSSIBLE), (size, size))
    with jax.default_matmul_precision("highest"):
        pair = hidden_pair(evidence.z, present, target)
        bonus -= IMPOSSIBLE * (pair & (jnp.arange(size) == target)[:, None])
        return screen(evidence.grams, jnp.arange(size), bonus, TERMS, CANDIDATES)


def _score(
    evidence: Evidence, tables: Array, candidates: Array, target: Array
) -> tuple[Array, Array, Products | None, Array | None]:
    """Log evidence and misfit `[2**k, variables]`, and the target's forms with their log evidence."""
    size, parents = len(candidates), subset_bits(candidates.shape[1]).sum(1)
    if candidates.shape[1] < 2:
        fits = regression.fit_subsets(tables, TERMS)
        scores = regression.log_evidence(fits.log_det, fits.misfit, evidence.rows, parents)
        return scores, fits.misfit, None, None
    own = candidates[target]
    products = among(own, evidence.z, _design(evidence.z, own, target).T)
    fits = regression.fit_subsets(
        jnp.concatenate([tables, eliminated(tables[..., target], products)], -1), TERMS
    )
    rows = jnp.concatenate([evidence.rows, jnp.full(len(products.pivots), evidence.rows[target])])
    scores = regression.log_evidence(fits.log_det, fits.misfit, rows, parents)
    forms = scores[:, size:] - jnp.log(products.pivots) / 2 + log_prior(len(own))
    mixed = jnp.where(jnp.arange(size) == target, log_sum_exp(forms, 1)[:, None], scores[:, :size])
    return mixed, fits.misfit[:, :size], products, forms


def _likeliest(products: Products, forms: Array, families: Array) -> tuple[Products, Array]:
    """No product and the likeliest one, and the latter's chance in each family."""
    shares = jax.nn.softmax(forms, 1)
    kept = jnp.stack([0, 1 + (families @ shares)[1:].argmax()])
    pairs, overlaps, pivots = products
    return Products(pairs[kept], overlaps[:, kept], pivots[kept]), shares[:, kept[1]]


def infer(key: Array, evidence: Evidence, present: Array, target: Array) -> Posterior:
    size = len(present)
    candidates = _candidates(evidence, present, target)
    columns = jax.vmap(_columns)(candidates, jnp.arange(size))
    tables = jax.vmap(lambda gram, at: gram[at][:, at], out_axes=-1)(evidence.grams, columns)
    members = subset_bits(candidates.shape[1])
    scores, misfit, products, forms = _score(evidence, tables, candidates, target)
    scores = scores.T + regression.log_family_prior(present.sum(), members.sum(1))
    absent = ~(present[candidates] & present[:, None])
    families = graphs.tabulate(candidates, jnp.where((absent[:, None] & members).any(-1), IMPOSSIBLE, scores))

    order_key, weight_key = jax.random.split(key)
    uniforms = jax.random.uniform(order_key, (2 + _SWEEPS, GRAPHS, size))
    if size <= EXACT_UP_TO:
        orders = graphs.exact_orders(families, uniforms[0])
    else:
        ranks = (uniforms[0][:, None] < uniforms[0][..., None]).sum(-1)
        orders = graphs.sampled_orders(families, ranks, uniforms[2:].swapaxes(1, 2), jnp.asarray(4.0))
    codes = graphs.draw_families(families.scores, orders.drawn, uniforms[1])
    drawn = jnp.asarray(members)[codes]
    freedom = regression.degrees(evidence.rows, drawn.sum(-1))
    noise = jnp.sqrt((1 + misfit[codes, jnp.arange(size)]) / (freedom - 2))
    shocks = jax.random.normal(weight_key, (len(tables) + 1, GRAPHS, size))
    weights = _draw_weights(tables, drawn, shocks[:-2] * noise)
    placed = 1.0 * (candidates[..., None] == jnp.arange(size))
    own = graphs.family_probabilities(families, orders, target)
    return Posterior(
        candidates,
        graphs.edge_probabilities(families, orders),
        own,
        graphs.ancestors(graphs.adjacency(candidates, codes), jnp.arange(size) == target).mean(0),
        jnp.einsum("ktwe,ekc->wetc", weights, placed).reshape(2 * GRAPHS, size, -1),
        jnp.concatenate([shocks[-2:], -shocks[-2:]], 1),
        noise[:, target].mean(),
        *(() if products is None or forms is None else _likeliest(products, forms, own)),
    )


def _draw_weights(tables: Array, members: Array, shocks: Array) -> Array:
    """Antithetic draws `[k, TERMS, 2 * graphs, variables]` of the weights of each graph's families.

    Gauss-Jordan elimination solves for the mean, and for a second column into which the shocks are fed.
    With the batch last, this runs several times faster than LAPACK calls on matrices so small.
    """
    count, size, slots = members.shape
    always = jnp.ones((1, count * size))
    used = jnp.concatenate([always, jnp.repeat(members.reshape(-1, slots).T, TERMS, 0)])
    table = jnp.tile(tables[:-1], count) * used[:, None] * jnp.concatenate([used, always])
    table = jnp.pad(table, ((0, 0), (0, 1), (0, 0))) + jnp.eye(len(used), len(used) + 2)[..., None]
    shocks = shocks.reshape(used.shape) * used

    def sweep(at: Array, table: Array) -> Array:
        pivot = table[at, at]
        last = jnp.arange(table.shape[1])[:, None] == table.shape[1] - 1
        row = jnp.where(last, shocks[at] * jnp.sqrt(pivot), table[at]) / pivot
        # The shock belongs to the back-substitution alone, so later rows must not inherit it.
        rows = jnp.arange(len(used))[:, None, None]
        return jnp.where(rows == at, row, table - jnp.where(last & (rows > at), 0, table[:, at, None] * row))

    solved = jax.lax.fori_loop(0, len(used), sweep, table)[1:]
    mean, shock = solved[:, -2], solved[:, -1]
    return jnp.concatenate([mean + shock, mean - shock], -1).reshape(slots, TERMS, 2 * count, size)


def effects(evidence: Evidence, posterior: Posterior, sets: Array, z: Array, target: Array) -> Array:
    """`[candidates, samples]`: how far each intervention moves the standardised target in each sample.

    Shifts of the mean travel along paths of up to three edges; a two-point rule stands for the noise.
    """

    def stacked(z: Array) -> Array:
        return jnp.concatenate(regression.terms(z, TERMS), -2)

    def smoothed(shift: Array) -> Array:
        return (stacked(shift - 0.8) + stacked(shift + 0.8)) / 2

    held = jnp.tile(sets.T, (TERMS, 1))
    forced = jnp.where(held, stacked(z.T) - evidence.resting.T.reshape(-1, 1), 0)
    shift = posterior.weights @ forced
    for _ in range(_PATH_LENGTH - 1):
        shift = posterior.weights @ jnp.where(
            held, forced, smoothed(shift) - smoothed(jnp.zeros((len(z.T), 1)))
        )
    # What the model may have missed about setting a variable, which fades as that variable is tried.
    misfit_sd = _MISFIT * sets / jnp.sqrt(1 + evidence.rows.max() - evidence.rows)
    return (
        shift[:, target].T
        + misfit_sd @ posterior.misfit[0].T
        + (misfit_sd * jnp.where(sets, z, 0)) @ posterior.misfit[1].T
    )


def parents_after(evidence: Evidence, posterior: Posterior, target: Array, rows: Array) -> Array:
    """`[rows, variables]`: the target's parent probabilities if that row alone were added.

    Only the target's own likelihood is updated, which is what an experiment mostly changes. Of its
    products only the likeliest is tried.
    """
    candidates, members = posterior.candidates[target], subset_bits(posterior.candidates.shape[1])
    columns, z = _columns(candidates, target), standardise(evidence, rows)
    gram, unseen = evidence.grams[target][columns][:, columns], _design(z, candidates, target)

    def predictive(gram: Array, unseen: Array, leverage: Array | float) -> Array:
        fits = regression.fit_subsets(gram[..., None], TERMS, unseen)
        fits = fits._replace(leverage=fits.leverage + leverage)
        return regression.log_predictive(fits, evidence.rows[target, None], members.sum(1))[:, 0]

    products, shares = posterior.products, posterior.product_shares
    if products is None or shares is None:
        likelihood = predictive(gram, unseen, 0.0)
    else:
        values = product_columns(z, products.pairs).T
        loadings = values / products.pivots[:, None]
        left = unseen - products.overlaps.T[..., None] * loadings[:, None]
        each = jax.vmap(predictive, (2, 0, 0))(eliminated(gram, products), left, values * loadings)
        likelihood = jnp.logaddexp(*(each + jnp.log(jnp.stack([1 - shares, shares]) + 1e-30)[..., None]))
    scores = jnp.log(posterior.target_families + 1e-30)[:, None] + likelihood
    families = jnp.exp(scores - scores.max(0))
    holds = (members[..., None] & (candidates[:, None] == jnp.arange(z.shape[1]))).sum(1, dtype=float)
    return (holds.T @ families / families.sum(0)).T
