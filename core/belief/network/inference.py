"""The posterior over the network of a designed campaign: which columns are causes, and their mechanisms.

Each measured column either comes before the target, and may then be its parent, or may be its child. With Z
the marginal likelihood of a column's own mechanism, making it a parent of the target therefore costs the
factor

    Z(the target may not be its parent) / Z(it may),

which keeps the target's effects from passing for its causes. So the columns are learned first, in both ways.
That is enough to choose an experiment, but it ignores how the columns depend on one another. Where the answer
is reported to the user, `_weigh_precedence` goes on to compare whole networks.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from core.arrays import softmax, subsample
from core.belief.data import Data
from core.belief.network.gaps import gappy_causes, on_complete_rows
from core.belief.network.hyperparameters import GIVEN, MEASURED, TIME
from core.belief.network.learner import (
    Child,
    FittedChild,
    Learner,
    find_outliers,
    missed_parents,
    uneven_noise,
)
from core.belief.network.likelihood import Censoring
from core.belief.network.membership import Variables
from core.belief.network.sampler import Budget, Trace, pooled
from core.belief.network.warps import identity_warp, warps_of
from core.belief.surrogate import Inputs
from core.priors import NetworkPriors

_SURE_PARENT = 0.95  # Below this probability in the chains, a long log's other rows are asked too.
_PROJECTION_CELLS = 4_000_000  # the most that the samples' projections should hold together
_EXACT_ROWS = 2000  # the most that are conditioned on exactly, in a network with no intermediates
_CHEAP_ROWS = 40  # Up to here a step's time is overhead, so more chains cost little.
_USED = 0.1  # a column that is less likely than this to be a parent can be ruled out at no cost
_CLEAR, _HOPELESS = 2.5, -4.5  # tempered log odds at which a rival network is adopted, and dropped
_RELATIVE_ERROR = 1 / 40  # by which a rough model misjudges a log Bayes factor, as a share of its size
_AMPLE_ROWS = 100  # With this many complete rows, imputed ones add more bias than they remove variance.
_CLEAR_COST = 7.0  # nats, beyond which the target clearly helps to predict a column
_SUSPECT_COST = 1.5  # nats, beyond which a column is tried after the target
_REQUIRED_COST = 1e6  # that of a column which is known to be an effect of the target
_NEGLIGIBLE = 0.02  # a column with gaps that is less likely to be a parent is dropped
_FEWEST_CENSORED = 3  # It takes this many rows at a bound, and as many inside, to model censoring.
_COLUMN_ROWS = 20_000  # The target's mechanism uses every row, and the others at most this many.


class Network(NamedTuple):
    """The fitted mechanisms, and the posterior over the graph."""

    mechanisms: dict[int, FittedChild]  # by regressor, parents first; only those that an output depends on
    edges: NDArray  # [cause, effect] probabilities, between regressors
    outliers: tuple[int, ...]  # rows in which the target was discounted
    samples: int  # how many posterior samples forecasts use
    reversible: tuple[int, ...]  # the data's columns that fit both as the target's cause and as its effect
    drift_overruled: bool  # whether a drift fitted the target too, but added nothing to the knobs


class _Directions(NamedTuple):
    """What the columns' own mechanisms say of whether each comes before the target or after it."""

    target: Child  # with the log odds of its possible parents lowered accordingly
    networks: tuple[NDArray, NDArray]  # the `rivals` and `weights` of `_Precedence`
    traces: dict[int, Trace]  # of each column, assuming that it precedes the target
    costs: NDArray  # [regressors] the log cost of assuming that
    effects: NDArray  # [regressors] the probability of being a child of the target


class _Precedence(NamedTuple):
    """The posterior over which measured columns come after the target."""

    rivals: NDArray  # [networks, regressors] the columns that come after the target in each plausible network
    weights: NDArray  # [networks] their probabilities
    log_odds: NDArray  # [regressors] the penalty as the target's parent, for columns that are in no rival
    effects: NDArray  # [regressors] the probability of being a child of the target
    traces: dict[int, Trace]  # of the columns that may precede the target


def infer(inputs: Inputs, variables: Variables, generator: np.random.Generator) -> Network:
    """Learn the measured columns and their directions, then the target, then the mechanisms that it needs."""
    *measured, target = variables.warps
    budget = _budget(inputs, variables, of_target=False)
    rows, (gappy, _) = variables.learner.rows, gappy_causes(inputs, variables)
    if gappy:
        variables = on_complete_rows(inputs.data, variables, gappy, budget, generator)
    learner, columns = variables.learner, variables.columns
    children = {at: learner.uncensored(_child(inputs, variables, at), budget, generator) for at in measured}
    directions = _directions(inputs, variables, children, budget, generator)

    child = directions.target
    if gappy and learner.explore([child], budget, generator)[0].inclusion[gappy].max() < _NEGLIGIBLE:
        # No column with gaps is a parent, so the target's chains can have all the rows back.
        child = child._replace(allowed=child.allowed & ~np.isin(np.arange(len(columns)), gappy))
        variables = variables._replace(learner=replace(learner, rows=rows))
    elif (complete := child.used & inputs.data.measured[:, columns[gappy]].all(1)).sum() >= _AMPLE_ROWS:
        child = child._replace(used=complete)
    samples, exact_rows = _sample_budget(inputs, child, bool(measured))
    child, learned, trace, outliers = _learn_target(
        inputs, variables, child, directions.networks, samples, exact_rows, generator
    )

    traces = directions.traces | {target: trace}
    mechanisms, wanted = {target: learned}, learned.parents.any(0) | np.isin(columns, inputs.outputs)
    for at in reversed(measured):
        if wanted[at]:
            mechanisms[at] = learner.learn(_thinned(children[at]), traces[at], samples, exact_rows, generator)
            wanted |= mechanisms[at].parents.any(0)
    inclusion = {at: each.inclusion for at, each in traces.items()}
    if _is_careful(inputs):
        inclusion[target] = _shown_causes(inputs, variables, child, traces, mechanisms)
    edges = _edges(inputs, variables, inclusion, directions.effects)
    reversible = _reversible(inputs, columns, directions)
    mechanisms = dict(sorted(mechanisms.items()))
    return Network(mechanisms, edges, outliers, samples, reversible, trace.drift_overruled)


def _child(inputs: Inputs, variables: Variables, at: int) -> Child:
    """Describe the mechanism of regressor `at`, whose possible parents are the regressors before it."""
    data, priors = inputs.data, inputs.data.priors.network
    columns, classes = variables.columns, variables.learner.classes
    column, is_target, is_time = columns[at], at == len(columns) - 1, classes == TIME
    used, earlier = data.measured[:, column] & ~data.was_set[:, column], np.arange(len(columns)) < at
    binary = data.supports[column].kind == "binary" and is_target
    drift = priors.drift_probability if inputs.problem.order is None else priors.ordered_drift_probability
    child = Child(
        z=variables.learner.blurred(data.z[:, column], used),
        used=used,
        warps=[variables.warps[at]],
        allowed=earlier & (inputs.knowledge.allowed[columns, column] | is_time),
        required=earlier & inputs.knowledge.required[columns, column] & ~is_time,
        log_odds=logit(drift) * is_time,
        no_measured_parent=priors.target_without_intermediates
        if is_target
        else priors.column_without_intermediates,
        limits=(-np.inf, np.inf) if data.supports[column].kind == "positive" else data.limits(column),
        binary=binary,
        count_step=(data.supports[column].kind == "count") / data.scale[column],
        censoring=None if binary else _censoring(data, column, used),
        errors=data.errors[:, column] if data.errors[used, column].any() else None,
    )
    return _with_warps(child, variables.learner) if is_target else variables.learner.with_tasks(child)


def _with_warps(target: Child, learner: Learner) -> Child:
    """Give the target its candidate warps, and then its tasks.

    Stated errors already say how its noise varies, so they need no warp. A count keeps its root.
    """
    if not target.count_step:
        z = target.z[target.used]
        warps = warps_of(z, learner.priors) if target.errors is None else [identity_warp(z)]
        target = target._replace(warps=warps)
    return learner.with_tasks(target)


def _censoring(data: Data, column: int, used: NDArray) -> Censoring | None:
    """Find the values that are beyond detection, and those at a stated bound if enough rows rest on one."""
    z, (low, high) = data.z[:, column], data.limits(column)
    at_bound = used * (1 * (np.abs(z - high) < 1e-9) - (np.abs(z - low) < 1e-9))
    inside = used & (at_bound == 0) & (z > low) & (z < high)
    stops = data.supports[column].kind == "bounded" and (used == inside | (at_bound != 0)).all()
    stops = stops and min(np.count_nonzero(at_bound), inside.sum()) >= _FEWEST_CENSORED
    sides = np.where(data.sides[:, column], data.sides[:, column], stops * at_bound) * used
    return Censoring(sides, z) if sides.any() and (used & (sides == 0)).any() else None


def _thinned(child: Child) -> Child:
    """Limit the child to a subsample of its rows."""
    kept = subsample(np.flatnonzero(child.used), _COLUMN_ROWS)
    return child._replace(used=np.isin(np.arange(len(child.used)), kept))


def _directions(
    inputs: Inputs,
    variables: Variables,
    children: dict[int, Child],
    budget: Budget,
    generator: np.random.Generator,
) -> _Directions:
    """Learn each column both before and after the target, and for a careful belief compare whole networks."""
    learner, columns, target = variables.learner, variables.columns, len(variables.columns) - 1
    traces, costs = _explore_columns(inputs, variables, children, budget, generator)
    child, effects = _child(inputs, variables, target), -np.expm1(-costs)
    child = child._replace(log_odds=child.log_odds - costs)
    suspects = [at for at in children if _SUSPECT_COST < costs[at] < _REQUIRED_COST]
    if not (suspects and _is_careful(inputs)):
        return _Directions(child, (np.zeros((1, len(columns)), bool), np.ones(1)), traces, costs, effects)

    log_odds = child.log_odds + costs * np.isin(np.arange(len(costs)), suspects)
    alike = children | {target: child._replace(warps=[variables.warps[target]], log_odds=log_odds)}
    explore = partial(learner.explore, budget=_budget(inputs, variables, of_target=True), generator=generator)
    allowed = inputs.knowledge.allowed[np.ix_(columns, columns)] & (columns >= 0)[:, None]
    found = _weigh_precedence(alike, suspects, allowed, inputs.data.priors.network, explore)
    child, effects[suspects] = child._replace(log_odds=log_odds + found.log_odds), found.effects[suspects]
    return _Directions(child, (found.rivals, found.weights), traces | found.traces, costs, effects)


def _explore_columns(
    inputs: Inputs,
    variables: Variables,
    children: dict[int, Child],
    budget: Budget,
    generator: np.random.Generator,
) -> tuple[dict[int, Trace], NDArray]:
    """Return each column's trace if it precedes the target, and the log cost `[regressors]` of that."""
    columns, costs = variables.columns, np.zeros(len(variables.columns))
    if not children:
        return {}, costs
    is_target = np.arange(len(columns)) == len(columns) - 1
    later = {
        at: child._replace(
            allowed=child.allowed | is_target,
            required=child.required | is_target,
        )
        for at, child in children.items()
        if inputs.knowledge.allowed[columns[-1], columns[at]]
        and not inputs.knowledge.required[columns[at], columns[-1]]
    }
    found = variables.learner.explore([*children.values(), *later.values()], budget, generator)
    traces = dict(zip(children, found, strict=False))
    for at, trace in zip(later, found[len(children) :], strict=True):
        costs[at] = np.logaddexp(0, trace.evidence - traces[at].evidence)
        if costs[at] > _CLEAR_COST:
            costs[at] += _copy_log_odds(trace, variables.learner.priors)
        if inputs.knowledge.required[columns[-1], columns[at]]:
            costs[at] = _REQUIRED_COST
    return traces, costs


def _copy_log_odds(after_target: Trace, priors: NetworkPriors) -> float:
    """Return the prior log odds that a column is an effect, if the target alone accounts for it, and else 0.

    Such a column is a second reading of the target, and the two fit almost equally well in either order.
    """
    return -logit(priors.copy_as_cause) * (after_target.inclusion[:-1] < 0.5).all()


def _weigh_precedence(
    children: Mapping[int, Child],
    suspects: Sequence[int],
    allowed: NDArray,
    priors: NetworkPriors,
    explore: Callable[[list[Child]], list[Trace]],
) -> _Precedence:
    """Judge which of the `suspects` come after the target, by the evidence for whole networks.

    The rival to "every column may precede the target" is "column c comes last": c may then depend on the
    target and on every other column, and nothing depends on c. A rival that clearly wins is adopted, and the
    others are compared again without that column. Those that stay close are averaged over.

    A direction shows only in the shapes of the mechanisms and of the noise, which the model has roughly, so
    the log Bayes factors are tempered. `children` are keyed by regressor, with the target last, and `allowed`
    is `[cause, effect]` among the regressors.
    """
    *_, target = children
    marks, effects = np.eye(target + 1, dtype=bool), np.zeros(target + 1)
    after = np.zeros(target + 1, bool)
    while True:
        live = {at: _without(child, after) for at, child in children.items() if not after[at]}
        tried = [at for at in suspects if at in live]
        last = [
            live[at]._replace(
                allowed=live[at].allowed | allowed[:, at] & ~after,
                required=live[at].required | marks[target],
                no_measured_parent=children[target].no_measured_parent,
            )
            for at in tried
        ]
        found = explore([*live.values(), *last])
        traces = dict(zip(live, found, strict=False))
        gains = np.array(
            [
                trace.evidence - traces[at].evidence
                for at, trace in zip(tried, found[len(live) :], strict=True)
            ]
        )
        temperatures = priors.direction_temperature + _RELATIVE_ERROR * np.abs(gains)
        users = [
            (place, user)
            for place, at in enumerate(tried)
            for user in live
            if traces[user].inclusion[at] > _USED
        ]
        deprived = (
            explore([_without(live[user], marks[tried[place]]) for place, user in users]) if users else []
        )
        for (place, user), trace in zip(users, deprived, strict=True):
            gains[place] += trace.evidence - traces[user].evidence
        copies = [_copy_log_odds(trace, priors) for trace in found[len(live) :]]
        gains = gains / temperatures + priors.effect_log_odds + copies
        effects[tried] = expit(gains)
        if not tried or gains.max() < _CLEAR:
            break
        after[tried[gains.argmax()]] = True
    close = [place for place, user in users if user == target and gains[place] > _HOPELESS]
    rivals = np.array([after, *(after | marks[tried[place]] for place in close)])
    log_odds = np.zeros(target + 1)
    log_odds[tried] = -np.logaddexp(0, gains) * ~rivals[:, tried].any(0)
    del traces[target]
    return _Precedence(rivals, softmax(np.array([0, *gains[close]])), log_odds, effects, traces)


def _without(child: Child, banned: NDArray) -> Child:
    """Remove the `banned` regressors from the child's possible parents, unless they are required."""
    return child._replace(allowed=child.allowed & (~banned | child.required))


def _learn_target(
    inputs: Inputs,
    variables: Variables,
    child: Child,
    networks: tuple[NDArray, NDArray],
    samples: int,
    exact_rows: int,
    generator: np.random.Generator,
) -> tuple[Child, FittedChild, Trace, tuple[int, ...]]:
    """Learn the target's mechanism, and again if its residuals show outliers, missed parents or uneven noise.

    `networks` are the `rivals` and `weights` of `_Precedence`. The results are the child as it was last
    fitted, that fit, its trace and the rows of the outliers.
    """
    data, learner, target = inputs.data, variables.learner, inputs.outputs[0]
    priors, gross_outliers = (
        data.priors.network,
        [row for row, column in data.gross_outliers if column == target],
    )
    budget = _budget(inputs, variables, of_target=True)
    imputed = [child.z]
    if child.censoring:
        # One imputation would pass for measurements, so the posterior is pooled over several.
        imputed = [learner.uncensored(child, budget, generator).z for _ in range(max(budget.doublings, 1))]
        child = _with_warps(child._replace(z=imputed[0]), learner)
        budget = budget._replace(doublings=min(budget.doublings, 1))

    def fit(child: Child) -> tuple[Trace, FittedChild]:
        rivals = [_without(child._replace(z=z), banned) for banned in networks[0] for z in imputed]
        weights = networks[1].repeat(len(imputed)) / len(imputed)
        trace = pooled(learner.explore(rivals, budget, generator), weights)
        return trace, learner.learn(child, trace, samples, exact_rows, generator)

    outliers: list[int] = []
    (trace, learned), discrete = fit(child), data.supports[target].discrete
    for _ in range(2):
        rows = np.flatnonzero(child.used)
        found, missed = rows[:0], np.zeros(len(child.allowed), bool)
        if len(rows) <= exact_rows and not discrete:
            plain = np.ones(len(rows), bool) if child.censoring is None else child.censoring.sides[rows] == 0
            gross = np.isin(rows, gross_outliers)
            found = rows[find_outliers(learned, gross, plain, _better_side(inputs), priors)]
        if len(rows) > priors.chain_rows:
            # A parent in doubt is tested on a fit without it, or it would have nothing left to explain.
            bare, doubtful = learned, (learner.classes == GIVEN) & (trace.inclusion < _SURE_PARENT)
            if learned.parents[:, doubtful].any():
                states = trace.states._replace(parents=trace.states.parents & ~doubtful)
                bare = learner.learn(child, trace._replace(states=states), 1, exact_rows, generator)
            missed = missed_parents(learner, child, bare)
        if not (len(found) or missed.any()):
            break
        outliers += found.tolist()
        used = child.used & ~np.isin(np.arange(len(child.used)), found)
        child = _with_warps(child._replace(used=used, required=child.required | missed), learner)
        trace, learned = fit(child)

    # A fit with even noise blurs the residuals of the quiet rows, so a trend is estimated a second time.
    knobs = np.flatnonzero(np.isin(variables.columns, inputs.knobs.columns[~inputs.knobs.labelled])).tolist()
    for _ in range(0 if discrete or child.censoring or child.errors is not None else 2):
        if not (trend := uneven_noise(learner, child, learned, knobs, child.used.sum() <= exact_rows)):
            break
        trace, learned = fit(child := child._replace(noise_trend=trend))
    return child, learned, trace, tuple(sorted(outliers))


def _better_side(inputs: Inputs) -> float:
    """Return 1 if a result above the log's mean is an improvement, and otherwise -1."""
    problem, mean = inputs.problem, inputs.data.centre[inputs.outputs[0]]
    return problem.sign if problem.value is None else 1.0 if problem.value > mean else -1.0


def _shown_causes(
    inputs: Inputs,
    variables: Variables,
    child: Child,
    traces: dict[int, Trace],
    mechanisms: dict[int, FittedChild],
) -> NDArray:
    """Return each regressor's probability of being a direct cause of the target, and not just a predictor.

    A side product is a function of the knobs, so it can help to forecast the target without causing it.
    Parents that are fewer than the given variables behind them show a bottleneck, and count as causes. In any
    other set, a measured column counts as far as its noise reaches the target. The rest of its probability
    goes to the given variables behind it.
    """
    learner, target = variables.learner, len(variables.columns) - 1
    trace, is_given = traces[target], learner.classes == GIVEN
    behind = np.diag(1.0 * is_given)  # [regressor, given regressor] the probability of being an ancestor
    for at in sorted(traces.keys() - {target}):
        behind[at] = 1 - (1 - traces[at].inclusion[:, None] * behind).prod(0)
    parents = trace.states.parents
    sources = (1 - (1 - parents[..., None] * behind[:, is_given]).prod(1)).sum(1)
    no_bottleneck = parents[:, learner.classes != TIME].sum(1) >= sources.round()

    doubts = np.zeros(parents.shape)
    for at in mechanisms.keys() - {target}:
        doubted = parents[:, at] & no_bottleneck
        if doubted.any() and not (child.required[at] or inputs.data.was_set[:, variables.columns[at]].any()):
            evidence = learner.noise_passed_on(child, trace, at, mechanisms[at].node)
            doubts[doubted, at] = expit(-evidence - logit(learner.priors.predictor_as_cause))
    inherited = (1 - (1 - doubts[..., None] * behind).prod(1)) * child.allowed
    return np.maximum(parents - doubts, inherited).mean(0)


def _edges(inputs: Inputs, variables: Variables, inclusion: dict[int, NDArray], effects: NDArray) -> NDArray:
    """Return the edge probabilities `[cause, effect]`, from each mechanism's probabilities of its parents."""
    columns, target = variables.columns, len(variables.columns) - 1
    edges = np.zeros((len(columns), len(columns)))
    for at, chances in inclusion.items():
        edges[:, at] = chances
    edges[target] = np.minimum(1 - edges[:, target], effects)
    # The order of two measured columns was a guess, so some of their edge's probability goes the other way.
    between = (variables.learner.classes == MEASURED) & (np.arange(len(columns)) < target)
    cells = np.ix_(columns, columns)
    reversible = (
        between[:, None] & between & inputs.knowledge.allowed[cells].T & ~inputs.knowledge.required[cells]
    )
    turned = (
        edges * reversible * expit((variables.explained - variables.explained[:, None]) / 4).clip(0.15, 0.5)
    )
    return edges - turned + turned.T


def _reversible(inputs: Inputs, columns: NDArray, directions: _Directions) -> tuple[int, ...]:
    """Return the columns that are closely tied to the target, in a direction that stays uncertain."""
    allowed, required = inputs.knowledge.allowed, inputs.knowledge.required
    open_to_both = allowed[columns, columns[-1]] & ~required[columns[-1], columns]
    found = columns[
        open_to_both & (directions.costs > _CLEAR_COST) & (np.abs(directions.effects - 0.5) < 0.48)
    ]
    return tuple(found[~inputs.data.was_set[:, found].any(0)].tolist())


def _is_careful(inputs: Inputs) -> bool:
    """Say whether the belief is for a reported answer, and not merely for choosing an experiment."""
    return inputs.detail.particles > 4


def _budget(inputs: Inputs, variables: Variables, *, of_target: bool) -> Budget:
    """Return the sampler's budget, which grows with the regressors and shrinks as rows make steps dearer."""
    priors, dearness = inputs.data.priors.network, max(len(variables.learner.rows) / _CHEAP_ROWS, 1)
    steps = priors.steps + priors.steps_per_regressor * len(variables.columns)
    if _is_careful(inputs):
        doublings = max(priors.doublings - round(np.log2(dearness)), 1)
        chains = priors.chains * (1 if not of_target else 3 if dearness <= 2 else 2)
        return Budget(chains, round(steps * np.clip(3 / dearness, 0.75, 1.5)), doublings)
    chains = priors.chains // 2 if not of_target else priors.chains * (2 if dearness == 1 else 1)
    return Budget(chains, round(steps * max(1 / dearness, 0.4)))


def _sample_budget(inputs: Inputs, child: Child, has_measured: bool) -> tuple[int, int]:
    """Return how many posterior samples to keep, and up to how many rows they are conditioned exactly."""
    anchors, rows = inputs.data.priors.network.anchors, int(child.used.sum())
    exact_rows = anchors if has_measured else _EXACT_ROWS
    samples, cells = inputs.detail.graphs, (rows if rows <= exact_rows else anchors) ** 2
    while samples > (16 if has_measured else 2) and samples * cells > _PROJECTION_CELLS:
        samples //= 2
    return samples, exact_rows
