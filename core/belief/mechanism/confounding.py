"""Hidden causes: which of a child's regressors act on it when they are set, and which only predict it.

Observations give each regressor x a curve h(x), but cannot say how much of it a hidden cause of both x and
the child has made. Setting x cuts it off from that cause, so the curve of the experiments may be another.
Each link from a variable to the child is of one of five kinds:

    kind       the curve when x is set                hidden cause   further noise when x is set
    OBSERVED   h(x)                                   no             none
    SPURIOUS   0                                      yes            the variance of h(x)
    BIASED     h(x) + a small shift d(x)              yes            the variance of d(x)
    REVERSED   h(x) + a large shift                   yes            the same
    BEYOND     h(x), but another where no row lies    no             none

A knob that is no regressor has h = 0, so a shift is then an effect that a hidden cause masks. The kinds all
give observations the same likelihood. Only experiments move them from their prior, however long the log is.

Everything here runs on NumPy and on JAX.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import IMPOSSIBLE, Array, namespace, pick, repeat, softmax
from core.belief.linalg import gaussian_posterior, log_density
from core.priors import ConfoundingPriors

OBSERVED, SPURIOUS, BIASED, REVERSED, BEYOND = KINDS = range(5)
_KEEPS_CURVE = np.array(KINDS) != SPURIOUS
_HIDDEN = np.isin(KINDS, (SPURIOUS, BIASED, REVERSED))


class Links(NamedTuple):
    """What is known of each link before any experiment. Masks broadcast to `[graphs, variable, child]`."""

    regressors: Array  # the drawn graphs
    exogenous: Array  # the variable has no causes, so it shares none
    maskable: Array  # the variable is a knob that could act on the child without being its regressor
    uncovered: Array  # from 0 to 1: how far the variable's range reaches beyond the observations
    required: Array = np.False_  # the variable is known to be a direct cause
    forbidden: Array = np.False_  # it is known not to be
    confounded: Array = np.False_  # the two are known to share a hidden cause


class Experiments(NamedTuple):
    """The rows in which some of a child's possible causes, the `tested` ones, were set."""

    design: Array  # [columns, rows] in which a shift is 0 unless its variable was set
    response: Array  # [rows]
    variance: Array  # [rows] of the noise, where no hidden cause adds to it
    was_set: Array  # [tested, rows]
    curves: Array  # [tested, columns] marks the columns of each one's curve h, products included
    shift_sds: Array  # [tested, kinds, columns] the prior standard deviations of its shift d

    def in_rows(self, rows: NDArray | slice) -> "Experiments":
        """Keep only some of the rows."""
        names = ("design", "response", "variance", "was_set")
        return self._replace(**{name: getattr(self, name)[..., rows] for name in names})


class Forecast(NamedTuple):
    """What the other rows say of the experiments, under one set of regressors."""

    residuals: Array  # [rows] if every link is OBSERVED
    covariance: Array  # [rows, rows] of those, but for the curves of the variables that were set
    scale: Array  # the factor on the noise that these regressors call for
    noise: Array  # [rows] the part of its diagonal that is noise
    means: Array  # [tested, rows] of each curve, in the rows that set its variable
    covariances: Array  # [tested, rows, rows] likewise
    sizes: Array  # [tested] the variance of each curve over the other rows


def kind_priors(links: Links, priors: ConfoundingPriors) -> Array:
    """Return the prior probabilities `[graphs, variable, child, kinds]`.

    A link x -> y is visible if x has a regressor, of settled direction, that is not adjacent to y (Zhang
    2008). That regressor is an instrument: if x and y shared a hidden cause, it would have to be among y's
    regressors too, unless effects happen to cancel. So a visible link is seldom confounded. Conversely, one
    hidden cause of several variables looks like a triangle of links, so a link in a triangle is confounded
    more often.
    """
    xp, member = namespace(links.regressors), links.regressors
    apart = ~(member | member.mT | np.eye(member.shape[-1], dtype=bool))
    # Only a regressor whose own direction is settled can vouch: by knowledge, or as an arm of a collider.
    settled = links.exogenous | links.required | (apart.astype(np.float32) @ member.astype(np.float32) > 0)
    visible = (member & settled).mT.astype(np.float32) @ apart.astype(np.float32) > 0
    triangles = (member | member.mT).astype(np.float32) @ member.astype(np.float32)
    odds = xp.where(visible, priors.visible_share, 1.0) * (1 + priors.triangle_factor * triangles)
    suspicion = odds / (1 + (odds - 1) * (priors.spurious + priors.biased)) * ~links.exogenous
    # Among many knobs, each one is less likely to hide an effect.
    few = xp.minimum(priors.masking_knobs / xp.maximum(links.maskable.sum(-2, keepdims=True), 1), 1)
    idle = links.maskable * few
    spurious = member * xp.where(links.forbidden, 1, suspicion * priors.spurious) * ~links.required
    # A knob is not cleared by being adjusted for a neighbour that may itself be no cause.
    masked = priors.masked + xp.minimum((1.0 * ~apart) @ spurious, priors.spurious)
    shifted = xp.where(member, suspicion * priors.biased, idle * ~links.exogenous * masked) / 2
    beyond = links.uncovered * xp.where(member, priors.beyond, idle * priors.dormant)
    causes, plain = ~(member & links.forbidden), ~(member & links.confounded)
    shifted = xp.where(plain, shifted, suspicion * priors.biased / 2 + 1e-6) * causes
    observed = xp.maximum(1 - spurious - 2 * shifted - beyond, 0.01) * plain * causes
    weights = xp.stack([observed, spurious, shifted, shifted, beyond * plain * causes], -1)
    return weights / weights.sum(-1, keepdims=True)


def link_probabilities(
    regressor_chances: Array, regressors: Array, kinds: Array, priors: ConfoundingPriors
) -> tuple[Array, Array]:
    """Return the probabilities of a direct cause `[cause, effect]`, and of a shared hidden cause.

    `regressor_chances` is the exact probability of each link's being a regressor. The drawn graphs
    `regressors` and their `kinds` `[graphs, variable, child, kinds]` give the rest, for either case. A link
    that no graph drew has the usual prior.
    """
    xp, hidden = namespace(kinds), kinds @ (1.0 * _HIDDEN)

    def mean(values: Array, among: Array, usual: float) -> Array:
        count = among.sum(0)
        return xp.where(count > 0, (values * among).sum(0) / xp.maximum(count, 1), usual)

    acts = mean(1 - kinds[..., SPURIOUS], regressors, 1 - priors.spurious)
    acts_unseen = mean(1 - kinds[..., OBSERVED], ~regressors, 0.0)
    shares = mean(hidden, regressors, priors.spurious + priors.biased)
    shares_unseen = mean(hidden, ~regressors, 0.0)
    edges = regressor_chances * acts + (1 - regressor_chances) * acts_unseen
    confounded = regressor_chances * shares + (1 - regressor_chances) * shares_unseen
    return edges, xp.minimum(confounded + confounded.T, 1)


def shift_variances(confounded: NDArray, beyond: NDArray, priors: ConfoundingPriors) -> NDArray:
    """Return the prior variances `[kinds, features]` of a shift, from its features' shares for either use."""
    sizes = np.array([0, 0, *priors.shift_sds, 0]) ** 2
    return np.outer(sizes, confounded) + np.outer(np.array(KINDS) == BEYOND, priors.beyond_sd**2 * beyond)


def forecast_experiments(gram: Array, count: Array, sds: Array, experiments: Experiments) -> Forecast:
    """Forecast the experiments from the `count` other rows, under the prior standard deviations `sds`.

    `gram` is that of the other rows' columns and response, in units of the noise. The curves' errors are
    taken to be independent: they are small inside the data, and outside they come from independent priors.
    """
    xp, (design, response, variance, was_set, curves, _) = namespace(gram), experiments
    mean, root, misfit = gaussian_posterior(gram, sds, xp.eye(len(sds), dtype=gram.dtype))
    own = curves[:, :, None] & was_set[:, None]
    parts = design * xp.concatenate([own, ~own.any(0)[None]])
    scale = (misfit + 3) / (count + 3)  # Fewer regressors leave more noise.
    loadings = root.T @ parts
    covariances, weights = loadings.mT @ loadings * scale, curves * mean
    return Forecast(
        residuals=response - mean @ design,
        covariance=covariances[-1] + xp.diag(scale * variance),
        scale=scale,
        noise=scale * variance,
        means=mean @ parts[:-1],
        covariances=covariances[:-1],
        sizes=(weights @ gram[:-1, :-1] * weights).sum(1) / xp.maximum(gram[0, 0], 1e-9),
    )


def added_noise(sizes: Array, priors: ConfoundingPriors) -> Array:
    """Return `[..., kinds]`: the variance that setting a variable adds, given that of its curve."""
    return (np.array([0, 0, *priors.shift_sds, 0]) ** 2) + sizes[..., None] * ~_KEEPS_CURVE


def draw_kinds(
    forecasts: Forecast,
    experiments: Experiments,
    prior: Array,
    related: Array,
    uniforms: Array,
    priors: ConfoundingPriors,
) -> tuple[Array, Array, Array]:
    """Draw the kinds of the tested links by Gibbs sampling, with the curves and the shifts integrated out.

    `forecasts` has a leading axis of graphs, each of which runs one chain. `prior` is `[graphs, tested,
    kinds]` and `uniforms` `[sweeps, graphs, tested + 1]`. Experiments may also be noisier for reasons that no
    link explains, which is sampled like one more link. `related` `[graphs, tested, tested]` marks the
    regressors that are adjacent: a hidden cause of one is likely to reach the other, so their kinds tend to
    agree.

    The results are the kinds `[graphs, tested]`, their conditional probabilities in the last sweep, and the
    factor `[graphs]` on the experiments' noise.
    """
    xp, (graphs, tested, rows) = namespace(prior), forecasts.means.shape
    factors, chances = np.array(priors.noise_factors), np.array(priors.noise_probabilities)

    def and_noise(links: Array, noise: Array = 0.0) -> Array:
        return xp.concatenate([links, xp.zeros_like(links[:, :1]) + noise], 1)

    shifts = experiments.shift_sds[..., None] * experiments.design
    kernels = and_noise((shifts.mT @ shifts)[None])[0]  # [links, kinds, rows, rows]
    noises = and_noise(
        added_noise(forecasts.sizes, priors)[..., None] * experiments.was_set[:, None],
        (factors - 1)[:, None] * forecasts.noise[:, None, None],
    )
    means, covariances = and_noise(forecasts.means), and_noise(forecasts.covariances)
    log_prior = and_noise(xp.where(prior > 0, xp.log(xp.maximum(prior, 1e-30)), IMPOSSIBLE), np.log(chances))
    coupling = and_noise(and_noise(priors.agreement * related).mT)
    each, slots, eye = xp.arange(graphs), xp.arange(tested + 1), np.eye(rows, dtype=np.float32)

    def update(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        kinds, probabilities = state
        slot = (step + each) % (tested + 1)  # Chains start at different links, so that none is blamed first.
        others = slots != slot[:, None]
        chosen = 1.0 * (others[..., None] & (kinds[..., None] == np.array(KINDS)))
        residuals = forecasts.residuals + (chosen[:, None, :, SPURIOUS] @ means)[:, 0]
        kept = (chosen @ (1.0 * _KEEPS_CURVE))[:, None] @ covariances.reshape(graphs, tested + 1, -1)
        flat = chosen.reshape(graphs, 1, -1)
        shared = (kept + flat @ kernels.reshape(-1, rows * rows)).reshape(graphs, 1, rows, rows)
        noise = flat @ noises.reshape(graphs, -1, rows) + noises[each, slot]
        covariance = forecasts.covariance[:, None] + shared + kernels[slot] + noise[..., None] * eye
        covariance += _KEEPS_CURVE[:, None, None] * covariances[each, slot][:, None]
        residuals = residuals[:, None] + ~_KEEPS_CURVE[:, None] * means[each, slot][:, None]
        agreement = (coupling[each, slot][:, None] @ chosen)[:, 0] @ (1.0 * (_HIDDEN[:, None] == _HIDDEN))
        scores = log_prior[each, slot] + agreement + log_density(covariance, residuals)
        drawn = pick(scores, xp.asarray(uniforms)[step // (tested + 1), each, slot])
        return (
            xp.where(others, kinds, drawn[:, None]),
            xp.where(others[..., None], probabilities, softmax(scores)[:, None]),
        )

    # Starting from shifts everywhere, a link keeps its own only if the others cannot explain the surprise.
    start = xp.where((log_prior[..., BIASED] > IMPOSSIBLE) & (slots < tested), BIASED, log_prior.argmax(-1))
    kinds, probabilities = repeat(xp, len(uniforms) * (tested + 1), update, (start, xp.zeros_like(log_prior)))
    return kinds[:, :-1], probabilities[:, :-1], xp.asarray(factors)[kinds[:, -1]]


def experiment_table(experiments: Experiments, kinds: Array, variance: Array) -> Array:
    """Return the experiments' columns and response `[columns + 1, rows]`, in units of their noise.

    `kinds` is `[tested]`, and `variance` `[rows]` includes what the hidden causes add.
    """
    xp, lost = namespace(experiments.design), 1.0 * (experiments.was_set & (kinds == SPURIOUS)[:, None])
    design = experiments.design * (experiments.curves.T @ lost == 0)
    return xp.concatenate([design, experiments.response[None]]) / xp.sqrt(variance)
