"""Forecasts for given settings, as options in the user's units."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PVector, pmap, pvector
from scipy.special import ndtri

from core.acquisition.objective import standardised_goals
from core.belief.posterior import Belief
from core.belief.support import Support, confine
from core.campaign.advice import Estimate, Option
from core.errors import InputError, RunError
from core.problem import Problem, Setting

INTERVAL_END = float(ndtri(0.95))  # of a Gaussian's 90% interval, in standard deviations
_HAIR = 2e-3  # More than a link lets a draw pass a bound, to give the search a slope there.
_ROUNDING = 1e-9
_BLANK = Estimate(np.nan, (np.nan, np.nan))


def assess(
    belief: Belief, settings: Sequence[Setting], known: tuple[NDArray, NDArray] | None = None
) -> PVector[Option]:
    """Forecast each setting, as an option that has no reason yet.

    `known` holds the surrogate's `draws` and `run_variance` at the settings, if the caller already has them.
    """
    problem, data, surrogate, target = belief.problem, belief.data, belief.surrogate, belief.outputs[0]
    knobs, always_set = set(problem.knob_names), set(problem.always_set)
    for setting in settings:
        if unknown := sorted(set(setting) - knobs):
            raise InputError(f"{unknown[0]!r} is not a knob; the knobs are {', '.join(problem.knob_names)}.")
        if unset := sorted(always_set - set(setting)):
            raise InputError(f"A designed experiment sets every knob, but {unset[0]!r} has no value.")
    if not belief.informed:
        return pvector(_unknown(problem, setting) for setting in settings)
    goal = standardised_goals(belief)[0]
    points = belief.space.encoding.points(settings)
    forecasts, variances = known or (surrogate.draws(points), surrogate.run_variance(points))
    centre, scale, support = data.centre[target], data.scale[target], data.supports[target]
    noise, success = scale * np.sqrt(variances), belief.success(points)
    baseline = confine(surrogate.baseline, *data.limits(target))
    draws = [confined(forecasts[k], *data.limits(column)) for k, column in enumerate(belief.outputs)]
    estimates = {
        data.names[column]: [_BLANK] * len(settings)
        if belief.unmeasured(column)
        else _estimates(rows, data.centre[column], data.scale[column], data.supports[column])
        for rows, column in zip(draws, belief.outputs, strict=True)
    }
    changes = goal.merit(draws[0]) - goal.merit(baseline)
    changes[[not setting for setting in settings]] = 0
    gains, reported = _estimates(changes, 0, scale, Support()), _reported(problem)
    lows, highs = single_run_interval(centre + scale * draws[0], noise, support).tolist()
    return pvector(
        Option(
            setting=pmap(setting),
            target=estimates[problem.target][at],
            gain=gains[at],
            outcomes=pmap({name: estimates[name][at] for name in reported}),
            cost=problem.cost(setting),
            reason="",
            single_run=(lows[at], highs[at]),
            success=float(success[at]),
        )
        for at, setting in enumerate(settings)
    )


def single_run_interval(means: NDArray, sd: NDArray | float, support: Support) -> NDArray:
    """Return the ends `[2, ...]` of the 90% predictive interval for one measurement.

    `means` are draws `[..., draws]` of its expected value, and `sd` is the noise about that. All are in the
    user's units. Each end lies as far from the median as that end of the expected value's interval and that
    of the noise, added in quadrature. This is exact for a normal posterior, and keeps a skewed one's skew.
    """
    if support.kind == "binary":
        return np.array([means.mean(-1) > 0.95, means.mean(-1) >= 0.05], float)
    median = np.median(means, axis=-1)
    below, above = np.hypot(_interval(means) - median, INTERVAL_END * np.asarray(sd))
    ends = np.array([median - below, median + above])
    return np.clip(ends.round() if support.kind == "count" else ends, support.low, support.high)


def _mean(draws: NDArray) -> NDArray:
    """Return the mean of the draws, with no rounding error if they are all equal."""
    return draws.mean(-1).clip(draws.min(-1), draws.max(-1))


def _interval(draws: NDArray) -> NDArray:
    """Return the ends `[2, ...]` of the central 90% interval of the draws, stretched to hold their mean."""
    mean, (low, high) = _mean(draws), np.quantile(draws, [0.05, 0.95], axis=-1, method="weibull")
    return np.array([np.minimum(low, mean), np.maximum(high, mean)])


def confined(draws: NDArray, low: float, high: float) -> NDArray:
    """Bring each setting's standardised draws, in `[..., draws]`, within the bounds.

    A model of values that rest on a bound passes it only by a hair, and such a draw stands for the bound
    itself. It is left just outside, so that clipping in the user's units gives exactly the bound. A model
    that knows no bound passes it by more, and `confine` bends those draws inside.
    """
    kept = draws.astype(float).clip(low - _ROUNDING, high + _ROUNDING)
    for at in map(tuple, np.argwhere((np.abs(draws - kept) > _HAIR).any(-1))):
        kept[at] = confine(draws[at], low, high)
    return kept


def _estimates(draws: NDArray, centre: float, scale: float, support: Support) -> list[Estimate]:
    """Summarise standardised `[settings, draws]` as means and 90% intervals in the user's units."""
    numbers = centre + scale * np.column_stack([_mean(draws), *_interval(draws)])
    if not np.isfinite(numbers).all():
        raise RunError("The belief gave a prediction that is not finite. Check the log for outliers.")
    return [
        Estimate(mean, (low, high)) for mean, low, high in numbers.clip(support.low, support.high).tolist()
    ]


def _reported(problem: Problem) -> tuple[str, ...]:
    """Name the variables in an option's `outcomes`.

    The target is one if it has a limit or fellow objectives.
    """
    also = problem.objectives or any(limit.name == problem.target for limit in problem.limits)
    return problem.outputs if also else problem.outputs[1:]


def _unknown(problem: Problem, setting: Setting) -> Option:
    """Return the option for a setting when nothing has been measured, with NaN for every forecast."""
    outcomes = pmap(dict.fromkeys(_reported(problem), _BLANK))
    return Option(pmap(setting), _BLANK, _BLANK, outcomes, problem.cost(setting), "", success=np.nan)
