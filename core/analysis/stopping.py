"""Whether to stop: when the remaining gain is probably within the tolerance, and the log can show that.

The remaining gain is the posterior of the simple regret: in each draw, how far the best allowed setting beats
the recommended one.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.measured import measured_rows, past_points, row_points
from core.acquisition.objective import merits_of, non_dominated
from core.acquisition.optimize import only_failed, search
from core.acquisition.utility import limits_of, measured_range, utility_of
from core.advice.forecast import INTERVAL_END
from core.advice.reasons import joined
from core.analysis.effects import backgrounds
from core.analysis.records import Outlook
from core.belief.posterior import Belief
from core.campaign.advice import Estimate, Option
from core.errors import InputError
from core.space.encoding import distinct, keys
from core.space.sampling import random_points

_RIVALS = 256  # settings that the recommendation is compared with
_RANDOM = 256  # random settings from which the search for them also starts
_DRAWS = 512  # of the remaining gain

_ALLOWED_POINTS = 256  # from which the allowed range of each knob is estimated


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise InputError(f"The tolerance (--tolerance) must be a finite gain above 0, not {tolerance}.")


def default_tolerance(belief: Belief) -> float:
    """Return the noise, clipped to be neither a large nor a vanishing share of the target's spread."""
    priors, scale = belief.data.priors.explanation, belief.data.scale[belief.outputs[0]]
    return float(np.clip(belief.noise, *(scale * np.array(priors.tolerance_bounds))))


def outlook_of(belief: Belief, best: Option, gains: NDArray, tolerance: float | None) -> Outlook:
    """Advise whether to stop, given draws of the remaining gain.

    The gain's interval is one-sided and starts at 0, since `best` may well be the optimum.
    """
    mean, high = float(gains.mean()), float(np.quantile(gains, 0.9))
    limit = default_tolerance(belief) if tolerance is None else tolerance
    chance, settled = float((gains <= limit).mean()), _within(belief, gains, limit)
    obstacle = next(_obstacles(belief, best), None)
    if settled and obstacle is None:
        obstacle = _unconfirmed(belief, gains, limit)
    odds = "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{math.floor(100 * chance)}%"
    reason = (
        f"Further experiments could bring about {_amount(mean)} more, and the chance that they would bring "
        f"at most {_amount(limit)} is {odds}."
    )
    if belief.history.failed:
        reason += " That gain includes failing less often: a failure counts as worse than any result so far."
    if obstacle is not None:
        reason = f"It is too early to tell: {obstacle}."
    remaining = Estimate(mean, (0.0, max(high, mean)))
    return Outlook(best, remaining, chance, limit, belief.noise, settled and obstacle is None, reason)


def _within(belief: Belief, gains: NDArray, limit: float) -> bool:
    """Say whether the gain is within `limit`, both probably and on average."""
    needed = belief.data.priors.explanation.stop_probability
    return bool((gains <= limit).mean() >= needed and gains.mean() <= limit)


def _unconfirmed(belief: Belief, gains: NDArray, tolerance: float) -> str | None:
    """Say why a posterior that puts the gain within the tolerance may owe that to its prior, if it may.

    The prior takes the size of every effect from the spread of the results. So runs that all lie on a plateau
    rule out any gain that is large beside that spread, and only a gain that is small beside it is evidence.
    Nor can the experiments rule out a gain that they could not measure. With n of them split between two
    settings, the difference has a standard error of 2 noise / sqrt(n). Observations do not count, since a
    hidden cause could bias any number of them alike.
    """
    data, name = belief.data, belief.problem.target
    experiments = int(data.was_set[measured_rows(belief)][:, belief.knobs.columns].any(1).sum())
    if not experiments:
        return "no experiment has varied a knob, and observation alone cannot rule out a hidden cause"
    limit = min(tolerance, data.priors.explanation.tolerance_bounds[1] * data.scale[belief.outputs[0]])
    if (resolution := INTERVAL_END * 2 * belief.noise / math.sqrt(experiments)) > limit:
        return (
            f"{experiments} experiment{'s' * (experiments != 1)} cannot tell a gain below "
            f"{_amount(resolution)} from the noise, and a stop must rule out one of {_amount(limit)}"
        )
    if not _within(belief, gains, limit):
        return (
            f"the gain may exceed {_amount(limit)}, which is much beside the spread of {name} so far, so the "
            "runs may have missed a better region"
        )
    return None


def _amount(gain: float) -> str:
    return f"{gain:.0f}" if 999.5 <= gain < 1e15 else f"{gain:.3g}"


def gains_left(belief: Belief, adopted: Sequence[Option], seed: int) -> NDArray:
    """Draw the remaining gain over the `adopted` options: the recommendation, or the Pareto front."""
    points = belief.space.encoding.points([option.setting for option in adopted])
    return remaining_gains(belief, points, np.random.default_rng([seed % 2**64, 6]))


def remaining_gains(belief: Belief, adopted: NDArray, generator: np.random.Generator) -> NDArray:
    """Draw the remaining gain, in the target's units.

    `adopted` is the recommended point, or the Pareto front.
    """
    points = _rivals_of(belief, adopted, generator)
    # A Gaussian process gives fresh joint draws at each call, and the causal model always the same ones.
    repeats = max(_DRAWS // len(belief.surrogate.baseline), 1) if belief.problem.designed else 1
    draws = np.concatenate([belief.surrogate.draws(points, generator) for _ in range(repeats)], 2)
    draws[0] += lack_of_fit(belief, points, draws.shape[2], generator)
    merits, limits, success = merits_of(belief, draws), limits_of(belief), belief.success(points)
    known = np.arange(len(adopted))
    if len(merits) > 1:  # The listed options are only a sample of the front that is already expected.
        kept = np.flatnonzero(limits.margins(draws).kept & (success >= success[known].min()))
        known = np.union1d(known, kept[non_dominated(merits[:, kept].mean(2).T)])
    allowed = np.asarray((limits.excess(draws) <= 0).all(0))
    # A rival counts in a share of the draws: its chance of success, relative to that of the adopted points.
    safe = success[:, None] >= success[known].min() * generator.random(draws.shape[2])
    gains = excess_over(merits, known, allowed & safe)
    if belief.history.failed:  # A rival may also gain by failing less often.
        failure = measured_range(belief)[0][:, None, None] - belief.data.priors.decision.failure_penalty
        merits -= (1 - success)[:, None] * np.maximum(merits - failure, 0)
        gains = np.maximum(gains, excess_over(merits, known, allowed))
    return belief.data.scale[belief.outputs[0]] * gains


def _rivals_of(belief: Belief, adopted: NDArray, generator: np.random.Generator) -> NDArray:
    """Return the `adopted` points, followed by the allowed settings that are likeliest to beat them."""
    space, priors, utility = belief.space, belief.data.priors, utility_of(belief, belief.space)
    starts = np.vstack([adopted, past_points(belief, 16), random_points(space, _RANDOM, generator)])
    coefficients = np.array(priors.decision.ucb_coefficients)
    found = search(
        space,
        utility,
        belief.relevance,
        starts,
        priors.decision.ucb_coefficients,
        belief.surrogate.effort,
        generator,
    )
    found = found.part(~only_failed(belief, found.points))
    # A setting that may break a limit is a rival too, since further runs could show that it does not.
    relaxed = found._replace(slack=found.slack + (1 + coefficients.max()) * found.slack_sd)
    ranks = np.vstack([each.score(coefficients[:, None]) for each in (found, relaxed)])
    ranks = np.argsort(-ranks, 1).argsort(1).min(0)
    # The top points cluster about the search's peaks, so most rivals are drawn from further down.
    places = np.where(ranks < _RIVALS // 8, -1.0, np.sqrt(ranks) * generator.random(len(ranks)))
    order = np.argsort(places if space.listed is None else ranks)[:_RIVALS]
    rivals, taken = distinct(found.points[order]), set(keys(adopted))
    return np.vstack([adopted, rivals[np.array([key not in taken for key in keys(rivals)], bool)]])


def excess_over(merits: NDArray, known: NDArray, allowed: NDArray) -> NDArray:
    """Return, by draw, what the `known` points must gain in each objective to match all `allowed` ones.

    That is the additive epsilon indicator, and with one objective the simple regret. `merits` is
    `[objectives, points, draws]`, and `allowed` is `[points, draws]`.
    """
    ahead = np.full(allowed.shape, np.inf)
    for point in known.tolist():
        ahead = np.minimum(ahead, (merits - merits[:, point, None]).max(0))
    return np.where(allowed, ahead, 0).max(0, initial=0)


def lack_of_fit(belief: Belief, points: NDArray, draws: int, generator: np.random.Generator) -> NDArray:
    """Draw each untried setting's own departure from the model's standardised target, `[points, draws]`.

    Among discrete settings, what passes for noise may be a real effect of each setting. A smooth model cannot
    tell the two apart, and would stop while an untried setting is better by that effect. Its standard
    deviation is a uniform share of the noise that is left after the pure error of the replicates. It is 0 for
    a setting that has been run.
    """
    space, data, target, rows = belief.space, belief.data, belief.outputs[0], measured_rows(belief)
    if space.optional.any() or (space.fine & ~space.tabled).any() or data.supports[target].discrete:
        return np.zeros((len(points), draws))
    run = keys(row_points(belief, rows))
    places = {key: at for at, key in enumerate(dict.fromkeys(run))}
    groups, results = np.array([places[key] for key in run]), data.z[rows, target]
    scatter = results - (np.bincount(groups, results) / np.bincount(groups))[groups]
    freedom = len(rows) - len(places)
    pure_error = scatter @ scatter / generator.chisquare(freedom, draws) if freedom else 0.0
    sd = generator.random(draws) * np.sqrt(np.maximum(belief.surrogate.noise**2 - pure_error, 0))
    untried = np.array([key not in places for key in keys(points)])
    return untried[:, None] * sd * generator.standard_normal((len(points), draws))


def _obstacles(belief: Belief, best: Option) -> Iterator[str]:
    """Yield the reasons why this log cannot show that the campaign is over, whatever the posterior says."""
    problem, data, rows = belief.problem, belief.data, measured_rows(belief)
    priors, least = data.priors.explanation, rows_needed(belief)
    if len(rows) < least:
        yield _too_few(problem.target, len(rows), least)
    if data.constant(belief.outputs[0]):
        yield f"{problem.target} has never changed, so try settings unlike those so far"
    for name, column in zip(problem.outputs[1:], belief.outputs[1:], strict=True):
        if (count := len(data.usable(column))) < priors.fewest_rows:
            yield _too_few(name, count, priors.fewest_rows)
    for limit in problem.limits:
        if not limit.low <= best.outcomes[limit.name].mean <= limit.high:
            yield f"no setting is yet expected to keep {limit.name} within its limit"
    if unvaried := [belief.names[at] for at in _never_varied(belief)]:
        yield f"no measured row has varied {', '.join(unvaried)}"
    yield from (gap.reason for gap in gaps(belief))
    yield from _new_contexts(belief)


def _new_contexts(belief: Belief) -> Iterator[str]:
    """Yield the labels of the current context that have been run too little to show where their best is.

    A designed campaign needs enough settings there to give each knob a slope, unless the context is idle.
    """
    rows, needed = measured_rows(belief), len(belief.knobs.columns) + 1
    doubt = 1 - belief.data.priors.explanation.stop_probability
    for name, label in sorted(belief.context.items()):
        if not isinstance(label, str):
            continue
        column = belief.names.index(name)
        own = rows[belief.history.values[rows, column] == belief.history.encode(name, label)]
        count = len(distinct(row_points(belief, own))) if len(own) else 0
        if not count:
            yield f"no measured row has {name} = {label}"
        elif belief.problem.designed and count < needed and belief.surrogate.ancestors[column] > doubt:
            yield f"{name} = {label} was run at {count} setting{'s' * (count != 1)}, and it takes {needed}"


def rows_needed(belief: Belief) -> int:
    """Return the number of measured rows that it takes to rule out a gain or an effect."""
    priors = belief.data.priors.explanation
    return max(priors.fewest_rows, priors.rows_per_knob * len(belief.knobs.columns))


def _too_few(name: str, count: int, least: int) -> str:
    return f"{name} was measured in {count} row{'s' * (count != 1)}, and it takes {least}"


def _never_varied(belief: Belief) -> list[int]:
    """Return the columns of the knobs that can vary, but have at most one value in the measured rows."""
    data, rows = belief.data, measured_rows(belief)
    return [
        column
        for column, axis in zip(belief.knobs.columns.tolist(), belief.space.axes, strict=True)
        if axis.low < axis.high and len(np.unique(data.z[rows[data.measured[rows, column]], column])) < 2
    ]


class Gap(NamedTuple):
    """A knob that has been tried too little, and the words that say so."""

    knob: str
    reason: str


def gaps(belief: Belief) -> Iterator[Gap]:
    """Yield the knobs that have been tried over too little of their range or labels.

    A failed run counts as a try. A model that finds a knob idle where it was tried takes it to be idle
    everywhere, which the rows cannot show.
    """
    space, priors = belief.space, belief.data.priors.explanation
    seen = np.vstack([measured_points(belief), space.encoding.points(list(belief.history.failed))])
    shares, allowed = covered_shares(belief, seen), _allowed(belief)
    for at, knob in enumerate(space.knobs):
        tried = np.unique(seen[~np.isnan(seen[:, at]), at])
        if shares[at] < priors.least_covered:
            yield Gap(
                knob.name,
                f"the rows span only {shares[at]:.0%} of the range of {knob.name}, so try it further out or "
                "narrow that range",
            )
        elif not space.ordered[at] and len(tried) < priors.fewest_labels:
            untried = np.setdiff1d(allowed[~np.isnan(allowed[:, at]), at], tried)
            labels = [belief.history.levels[knob.name][round(x)] for x in space.encoding.numbers(untried, at)]
            if labels:
                yield Gap(knob.name, f"no run has tried {knob.name} = {joined(labels)}")


def covered_shares(belief: Belief, seen: NDArray) -> NDArray:
    """Return the share of each knob's allowed range that the `seen` points span. It is 1 for labels."""
    allowed = _allowed(belief)
    low, high = np.fmin.reduce(allowed), np.fmax.reduce(allowed)
    spanned = np.minimum(np.fmax.reduce(seen), high) - np.maximum(np.fmin.reduce(seen), low)
    ranged = belief.space.ordered & (high > low)
    return np.divide(np.nan_to_num(spanned).clip(0), high - low, out=np.ones(len(low)), where=ranged)


def measured_points(belief: Belief) -> NDArray:
    """Return the values that the knobs had in the measured rows, whether they were set or not."""
    return row_points(belief, measured_rows(belief), as_set=False)


def _allowed(belief: Belief) -> NDArray:
    """Return a fixed sample of settings that spans what the problem allows."""
    return backgrounds(belief.space, _ALLOWED_POINTS, np.random.default_rng(0))
