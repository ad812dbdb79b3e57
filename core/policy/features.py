"""The policy's input: features of the posterior and of a pool of candidate interventions.

No feature depends on the variables' units, names or order, and any number of variables fits. Simulated and
real campaigns both build it with `state_of`. A gain is the improvement in the target over doing nothing, in
standard deviations of the target.
"""

import math
from typing import NamedTuple, Protocol

from core.arrays import IMPOSSIBLE, Array, namespace

VARIABLE_FEATURES = 9
CANDIDATE_FEATURES = 30
CONTEXT_FEATURES = 20
_LOGISTIC = 3**0.5 / math.pi  # the scale of a logistic distribution of variance 1


class Outlook(NamedTuple):
    """All that the features are computed from: the posterior, the candidates and the campaign's progress."""

    gains: Array  # [candidates, samples] posterior draws of the gain over doing nothing
    noise: Array  # the standard deviation of one measurement
    sets: Array  # [candidates, variables] true where a candidate sets a variable
    values: Array  # [candidates, variables] standardised
    fresh: Array  # [candidates] true for those drawn at random, without regard to the posterior
    edges: Array  # [cause, effect] probabilities
    ancestors: Array  # [variables] probability of being an ancestor of the target
    present: Array  # [variables] false for padding
    knobs: Array  # [variables]
    target: Array  # [variables] true for the target
    tried: Array  # [variables] how often each has been set
    rows: Array  # measurements so far
    trials_done: Array
    trials_left: Array  # counting the one being chosen
    aim: Array  # see `core.policy.aims`
    costs: Array = None  # [candidates] in any unit; by default, how many knobs each sets
    best_measured: Array = 0.0  # the highest gain that an experiment has measured, noise included
    usual_values: Array = 0.0  # [variables] the mean standardised value that each has been set to
    always_set: Array = 0.0  # the share of the knobs that every experiment sets
    no_repeats: Array = False  # whether the settings are finite, so that a measured one is not run again
    budgeted: Array = False  # whether costs count against a budget
    planned: Array = 0  # experiments chosen but not yet measured
    still_to_plan: Array = 0  # those of this batch that come after the one being chosen


class State(NamedTuple):
    """The features that a policy scores. A run's states files store them under these names."""

    variables: Array  # [variables, VARIABLE_FEATURES]
    edges: Array  # [cause, effect]
    present: Array  # [variables]
    candidates: Array  # [candidates, CANDIDATE_FEATURES]
    sets: Array  # [candidates, variables] as 0 and 1
    values: Array  # [candidates, variables] 0 where not set
    context: Array  # [CONTEXT_FEATURES]
    mean: Array  # [candidates] expected gain
    spread: Array  # [candidates] its standard deviation
    fresh: Array  # [candidates]

    def shortfall(self, ucb_coefficient: Array) -> Array:
        """Return each candidate's upper confidence bound minus the highest one.

        The bound is mean + `ucb_coefficient` * sd. A candidate whose features are all 0 is padding, and gets
        0.
        """
        scores, real = self.mean + ucb_coefficient * self.spread, self.candidates.any(1)
        xp = namespace(scores)
        return xp.where(real, scores - xp.where(real, scores, IMPOSSIBLE).max(), 0)


def covariance(gains: Array) -> Array:
    """Return the covariance between candidates, from posterior draws `[candidates, samples]`."""
    centred = gains - gains.mean(1, keepdims=True)
    return centred @ centred.T / gains.shape[1]


def _knowledge_gradient(outlook: Outlook, mean: Array, spread: Array) -> Array:
    """Approximate the rise in the best expected gain from measuring each candidate (Frazier 2008).

    The expectation is taken over two outcomes, 1.5 standard deviations to either side of the forecast.
    """
    xp = namespace(mean)
    response = covariance(outlook.gains) / xp.sqrt(spread**2 + outlook.noise**2)[:, None]
    best = [(mean + surprise * response).max(1) for surprise in (-1.5, 1.5)]
    return xp.maximum((best[0] + best[1]) / 2 - mean.max(), 0)


def _gap_to_best(score: Array, unit: float) -> Array:
    """Return each score's gap to the highest, on a scale that is linear up to `unit` and then logarithmic."""
    return namespace(score).arcsinh((score - score.max()) / unit)


def _relative(score: Array) -> Array:
    return 2 * score / (score.max() + 1e-3)


def _log_improvement(lead: Array, spread: Array) -> Array:
    """Return the log expected improvement, log E[max(X, 0)], for a logistic X of mean `lead`.

    Unlike an average over a few posterior draws, it still ranks candidates that are unlikely to improve.
    """
    xp = namespace(lead)
    scale = _LOGISTIC * spread + 1e-3
    ratio = xp.maximum(lead / scale, -50)
    return xp.log(scale * (xp.maximum(ratio, 0) + xp.log1p(xp.exp(-xp.abs(ratio)))))


def _improvement_features(outlook: Outlook, mean: Array, spread: Array) -> list[Array]:
    """Compare each candidate with the best result measured so far, and with the best expected one."""
    xp, leader = namespace(mean), mean.argmax()
    lead, measured = mean - outlook.best_measured, xp.sqrt(spread**2 + outlook.noise**2)
    contest = (outlook.gains - outlook.gains[leader]).std(1)
    costs = (outlook.sets & outlook.present).sum(1) if outlook.costs is None else outlook.costs
    return [
        xp.arcsinh(10 * xp.maximum(outlook.gains - outlook.best_measured, 0).mean(1)),
        _gap_to_best(_log_improvement(lead, spread), 0.5),
        _gap_to_best(_log_improvement(lead, measured), 0.25),
        1 + xp.tanh(lead / (2 * _LOGISTIC * measured + 1e-3)),  # Twice the chance of a new best.
        xp.arcsinh((mean - mean[leader]) / (contest + 1e-3)),
        xp.log1p(spread**2 / (outlook.noise**2 + 1e-4)),
        2 * (costs - costs[leader]) / (costs + costs[leader] + 1e-30),
    ]


def _structure_features(outlook: Outlook, edges: Array, sets: Array, values: Array) -> list[Array]:
    """Describe what each candidate could reveal about the target's parents.

    An experiment is informative if it moves a variable of uncertain status far from its usual values.
    """
    xp, target = namespace(sets), 1.0 * (outlook.target & outlook.present)
    parent, child = edges @ target, target @ edges
    uncertainty = 4 * parent * (1 - parent)
    reach = xp.log1p(values**2)
    departure = xp.log1p(xp.where(sets > 0, values - outlook.usual_values, 0) ** 2)
    return [
        xp.log1p(departure @ uncertainty),
        xp.log1p(departure @ xp.sqrt(xp.abs(uncertainty))),
        xp.log1p((sets + reach) @ (4 * parent * child)),  # It may be a parent or a child.
        xp.log1p(departure @ (edges @ uncertainty)),  # It is a cause of a possible parent.
        xp.log1p(departure @ (uncertainty @ edges)),  # It is an effect of a possible parent.
        departure.sum(1) / xp.maximum(sets.sum(1), 1),
    ]


def _setting_features(outlook: Outlook, mean: Array, spread: Array) -> list[Array]:
    """Describe the kind of campaign. A feature that is always 0 in simulation trains no weight."""
    xp = namespace(mean)
    features = [
        outlook.always_set,
        xp.maximum(outlook.aim - 1, 0),
        outlook.no_repeats,
        outlook.budgeted,
        xp.tanh(outlook.planned / 4),
        xp.tanh(outlook.still_to_plan / 4),
        xp.tanh(xp.log(outlook.trials_left / 8) / 2),
        xp.tanh(xp.log((1 + outlook.trials_done) / 8) / 2),
        xp.tanh(xp.log((1 + (outlook.knobs & outlook.present).sum()) / 6)),
        xp.tanh(mean.max() - outlook.best_measured),
        xp.tanh(xp.log((spread[mean.argmax()] + 1e-3) / (outlook.noise + 1e-3)) / 2 + 0.5),
    ]
    return [xp.asarray(feature, mean.dtype) for feature in features]


def with_aim(state: State, aim: Array) -> State:
    """Return the state that `describe` would have given under another aim."""
    xp, places = namespace(state.context), namespace(state.context).arange(CONTEXT_FEATURES)
    context = xp.where(places == 2, xp.minimum(aim, 1) * 2 - 1, state.context)
    return state._replace(context=xp.where(places == 10, xp.maximum(aim - 1, 0), context))


def describe(outlook: Outlook) -> State:
    """Compute the features. `legacy_inputs` picks some by their position, so add new ones at the end."""
    xp = namespace(outlook.gains)
    present = outlook.present
    edges = xp.where(present & present[:, None], outlook.edges, 0)
    sets = 1.0 * (outlook.sets & present)
    values = xp.where(sets > 0, outlook.values, 0)
    tried = xp.where(present, outlook.tried, 0)
    ancestors = xp.where(present, outlook.ancestors, 0)
    target, knobs = 1.0 * (outlook.target & present), 1.0 * (outlook.knobs & present)
    parent, child = edges @ target, target @ edges
    uncertainty, novelty = 4 * parent * (1 - parent), 1 / (1 + tried)
    share = tried / xp.maximum(outlook.trials_done, 1)
    variables = [target, knobs, parent, uncertainty, child, ancestors, novelty, share, edges @ uncertainty]

    mean, spread = outlook.gains.mean(1), outlook.gains.std(1)
    incumbent = outlook.gains[mean.argmax()]
    improvement = xp.maximum(outlook.gains - mean.max(), 0).mean(1)
    upside = xp.maximum(outlook.gains - incumbent, 0).mean(1)
    knowledge = _knowledge_gradient(outlook, mean, spread)
    size = xp.maximum(sets.sum(1), 1)
    reach = xp.log1p(values**2)
    candidates = [
        _gap_to_best(mean, 0.03) / 2,
        _gap_to_best(mean, 0.5),
        _gap_to_best(mean + spread, 0.2),
        _gap_to_best(mean + 2 * spread, 0.2),
        xp.arcsinh(3 * spread),
        _relative(spread),
        _relative(improvement),
        _relative(upside),
        xp.arcsinh(10 * upside),
        _relative(knowledge),
        xp.arcsinh(20 * knowledge),
        xp.log(size),
        2 * (sets @ parent) / size,
        4 * (sets @ novelty) / size,
        _relative(sets @ novelty / size),
        xp.log1p(reach @ uncertainty),
        _relative(reach @ uncertainty + sets @ uncertainty),
        *_improvement_features(outlook, mean, spread),
        *_structure_features(outlook, edges, sets, values),
    ]
    context = [
        outlook.trials_left / (outlook.trials_left + outlook.trials_done) * 2 - 1,
        2 / outlook.trials_left,
        xp.minimum(outlook.aim, 1) * 2 - 1,
        xp.tanh(xp.log((1 + outlook.rows) / 50) / 2),
        xp.tanh(outlook.noise),
        xp.tanh(mean.max() / 2),
        xp.tanh(3 * incumbent.std()),
        xp.tanh(10 * knowledge.max()),
        xp.tanh(uncertainty.sum() / 2),
        *_setting_features(outlook, mean, spread),
    ]
    return State(
        xp.stack(variables, -1) * present[:, None],
        edges,
        present,
        xp.stack(candidates, -1),
        sets,
        xp.tanh(values / 3),
        xp.stack(context),
        mean,
        spread,
        outlook.fresh,
    )


class Posterior(Protocol):
    """What the features need of a posterior. `Surrogate` and `compiled.Posterior` both provide it."""

    @property
    def edges(self) -> Array: ...

    @property
    def ancestors(self) -> Array: ...

    @property
    def noise(self) -> Array: ...


class Variables(NamedTuple):
    present: Array  # [variables] false for padding
    knobs: Array  # [variables]
    target: Array  # its index


class Pool(NamedTuple):
    """The candidates. See `Outlook` for the fields."""

    gains: Array
    sets: Array
    values: Array
    fresh: Array
    costs: Array = None


class Progress(NamedTuple):
    """How far the campaign has come. See `Outlook` for the fields."""

    tried: Array
    rows: Array
    trials_done: Array
    trials_left: Array
    aim: Array
    best_measured: Array = 0.0
    usual_values: Array = 0.0
    always_set: Array = 0.0
    no_repeats: Array = False
    budgeted: Array = False
    planned: Array = 0
    still_to_plan: Array = 0


def state_of(posterior: Posterior, variables: Variables, pool: Pool, progress: Progress) -> State:
    """Assemble the policy's input from a posterior, a pool of candidates and the campaign's progress."""
    xp = namespace(pool.gains)
    outlook = Outlook(
        noise=xp.asarray(posterior.noise),
        edges=posterior.edges,
        ancestors=posterior.ancestors,
        present=variables.present,
        knobs=variables.knobs,
        target=xp.arange(len(variables.knobs)) == variables.target,
        **pool._asdict(),
        **progress._replace(trials_left=xp.maximum(progress.trials_left, 1))._asdict(),
    )
    return describe(outlook)
