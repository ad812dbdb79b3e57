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
    for setting in settings:
        if unknown := sorted(set(setting) - set(problem.knob_names)):
            raise InputError(f"{unknown[0]!r} is not a knob; the knobs are {', '.join(problem.knob_names)}.")
        if unset := sorted(set(problem.always_set) - set(setting)):
            raise InputError(f"A designed experiment sets every knob, but {unset[0]!r} has no value.")
    if not len(measured_rows(belief)):
        return pvector(_unknown(problem, setting) for setting in settings)
    goal = standardised_goals(belief)[0]
    options, points = [], belief.space.encoding.points(settings)
    forecasts, variances = known or (surrogate.draws(points), surrogate.run_variance(points))
    centre, scale, support = data.centre[target], data.scale[target], data.supports[target]
    noise, success = scale * np.sqrt(variances), belief.success(points)
    baseline = confine(surrogate.baseline, *data.limits(target))
    blanks = {data.names[column]: _BLANK for column in belief.outputs if belief.unmeasured(column)}
    for at, setting in enumerate(settings):
        draws = [confine(forecasts[k, at], *data.limits(column)) for k, column in enumerate(belief.outputs)]
        estimates = {
            data.names[column]: _estimate(row, data.centre[column], data.scale[column], data.supports[column])
            for row, column in zip(draws, belief.outputs, strict=True)
        } | blanks
        change = goal.merit(draws[0]) - goal.merit(baseline) if setting else np.zeros(1)
        option = Option(
            setting=pmap(setting),
            target=estimates[problem.target],
            gain=_estimate(change, 0, scale, Support()),
            outcomes=pmap({name: estimates[name] for name in _reported(problem)}),
            cost=problem.cost(setting),
            reason="",
            single_run=single_run_interval(centre + scale * draws[0], noise[at], support),
            success=float(success[at]),
        )
        options.append(option)
    return pvector(options)


def single_run_interval(means: NDArray, sd: float, support: Support) -> tuple[float, float]:
    """Return the 90% predictive interval for one measurement.

    `means` are draws of its expected value, and `sd` is the noise about that. All are in the user's units.
    """
    if support.kind == "binary":
        return float(means.mean() > 0.95), float(means.mean() >= 0.05)
    low, high = np.quantile(means[:, None] + sd * _NOISE_QUANTILES, [0.05, 0.95])
    if support.kind == "count":
        low, high = np.round([low, high])
    else:  # Where the draws are skewed, a little noise can pull an end inwards.
        least, most = np.quantile(means, [0.05, 0.95], method="weibull")
        low, high = min(low, least, means.mean()), max(high, most, means.mean())
    low, high = np.clip([low, high], support.low, support.high).tolist()
    return low, high


def _estimate(draws: NDArray, centre: float, scale: float, support: Support) -> Estimate:
    """Summarise standardised draws as a mean and a 90% interval in the user's units, within the support."""
    mean, (low, high) = draws.mean(), np.quantile(draws, [0.05, 0.95], method="weibull")
    numbers = centre + scale * np.array([mean, min(low, mean), max(high, mean)])
    if not np.isfinite(numbers).all():
        raise RunError("The belief gave a prediction that is not finite. Check the log for outliers.")
    mean, low, high = numbers.clip(support.low, support.high).tolist()
    return Estimate(mean, (low, high))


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
