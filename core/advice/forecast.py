"""Forecasts for given settings, as options in the user's units."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PVector, pmap, pvector

from core.acquisition.measured import measured_rows
from core.acquisition.objective import standardised_goals
from core.arrays import normal_quantiles
from core.belief.posterior import Belief
from core.belief.support import Support, confine
from core.campaign.advice import Estimate, Option
from core.errors import InputError, RunError
from core.problem import Problem, Setting

_NOISE_QUANTILES = normal_quantiles(32)  # stand in for draws of standard normal noise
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
    if not len(measured_rows(belief)):
        return pvector(_unknown(problem, setting) for setting in settings)
    goal = standardised_goals(belief)[0]
    points = belief.space.encoding.points(settings)
    forecasts, variances = known or (surrogate.draws(points), surrogate.run_variance(points))
    centre, scale, support = data.centre[target], data.scale[target], data.supports[target]
    noise, success = scale * np.sqrt(variances), belief.success(points)
    baseline = confine(surrogate.baseline, *data.limits(target))
    draws = [_confined(forecasts[k], *data.limits(column)) for k, column in enumerate(belief.outputs)]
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
    user's units.
    """
    mean = means.mean(-1)
    if support.kind == "binary":
        return np.array([mean > 0.95, mean >= 0.05], float)
    ordered, sd = np.sort(means), np.asarray(sd)[..., None]
    low, high = _fifth_percentile(ordered, sd), -_fifth_percentile(-ordered[..., ::-1], sd)
    if support.kind == "count":
        low, high = np.round([low, high])
    else:  # Where the draws are skewed, a little noise can pull an end inwards.
        least, most = np.quantile(means, [0.05, 0.95], axis=-1, method="weibull")
        low, high = np.min([low, least, mean], 0), np.max([high, most, mean], 0)
    return np.clip([low, high], support.low, support.high)


def _fifth_percentile(means: NDArray, sd: NDArray) -> NDArray:
    """Return the 5% quantile of the sums of each of the ascending `means` with each quantile of the noise.

    The sum of the i-th mean and the j-th quantile ranks i j or higher, so most need not be formed.
    """
    draws, noises = means.shape[-1], len(_NOISE_QUANTILES)
    place, share = divmod(0.05 * (draws * noises - 1), 1)
    i, j = np.nonzero(np.outer(np.arange(1, draws + 1), np.arange(1, noises + 1)) <= place + 2)
    sums = np.sort(means.take(i, -1) + sd * _NOISE_QUANTILES[j])
    return (1 - share) * sums[..., int(place)] + share * sums[..., int(place) + 1]


def _confined(draws: NDArray, low: float, high: float) -> NDArray:
    """Apply `confine` to each setting's draws, in `[settings, draws]`, if any of them passes a bound."""
    draws = draws.copy()
    for at in np.flatnonzero(((draws < low) | (draws > high)).any(1)):
        draws[at] = confine(draws[at], low, high)
    return draws


def _estimates(draws: NDArray, centre: float, scale: float, support: Support) -> list[Estimate]:
    """Summarise standardised `[settings, draws]` as means and 90% intervals in the user's units."""
    means, (lows, highs) = draws.mean(1), np.quantile(draws, [0.05, 0.95], axis=1, method="weibull")
    numbers = centre + scale * np.column_stack([means, np.minimum(lows, means), np.maximum(highs, means)])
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
