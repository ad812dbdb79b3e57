"""Whether to stop: when the remaining gain is probably within the tolerance, and the log can show that."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.advice import Estimate, Option
from core.campaign.past import measured_rows
from core.errors import InputError
from core.explanation.coverage import gaps
from core.explanation.records import Outlook


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise InputError(f"The tolerance (--tolerance) must be a finite gain above 0, not {tolerance}.")


def run_noise(belief: Belief) -> float:
    """The standard deviation of one run, in the target's units."""
    return float(belief.surrogate.noise * belief.data.scale[belief.outputs[0]])


def default_tolerance(belief: Belief) -> float:
    """The noise, but neither a large share of the target's spread nor a vanishing one."""
    priors, scale = belief.data.priors.explanation, belief.data.scale[belief.outputs[0]]
    return float(np.clip(run_noise(belief), *(scale * np.array(priors.tolerance_bounds))))


def outlook_of(belief: Belief, best: Option, gains: NDArray, tolerance: float | None) -> Outlook:
    """From draws of the remaining gain. Its interval starts at 0, since `best` may well be the optimum."""
    mean, high = float(gains.mean()), float(np.quantile(gains, 0.9))
    limit = default_tolerance(belief) if tolerance is None else tolerance
    chance, needed = float((gains <= limit).mean()), belief.data.priors.explanation.stop_probability
    obstacle = next(obstacles(belief, best), None)
    stop = obstacle is None and chance >= needed and mean <= limit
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
    return Outlook(best, remaining, chance, limit, run_noise(belief), stop, reason)


def _amount(gain: float) -> str:
    return f"{gain:.0f}" if 999.5 <= gain < 1e15 else f"{gain:.3g}"


def obstacles(belief: Belief, best: Option) -> Iterator[str]:
    """Why this log cannot show that a campaign is over, whatever the posterior says."""
    problem, data, rows = belief.problem, belief.data, measured_rows(belief)
    priors, columns = data.priors.explanation, belief.knobs.columns
    least = rows_needed(belief)
    if len(rows) < least:
        yield _too_few(problem.target, len(rows), least)
    if data.constant(belief.outputs[0]):
        yield f"{problem.target} has never changed, so try settings unlike those so far"
    # A peak that few runs have touched, or a curve that they cannot follow, looks like pure noise.
    # Observations are no help, since they stay among the values that the knobs take by themselves.
    experiments = data.was_set[rows][:, columns].any(1).sum()
    if belief.surrogate.noise > priors.blind_noise and 0 < experiments < priors.blind_factor * least:
        yield (
            f"the model explains little of the spread of {problem.target}, and it takes "
            f"{priors.blind_factor * least} experiments to put the rest down to noise"
        )
    for name, column in zip(problem.outputs[1:], belief.outputs[1:], strict=True):
        if (count := len(data.usable(column))) < priors.fewest_rows:
            yield _too_few(name, count, priors.fewest_rows)
    for limit in problem.limits:
        if not limit.low <= best.outcomes[limit.name].mean <= limit.high:
            yield f"no setting is yet expected to keep {limit.name} within its limit"
    if unvaried := [belief.names[at] for at in never_varied(belief)]:
        yield f"no measured row has varied {', '.join(unvaried)}"
    yield from (gap.reason for gap in gaps(belief))
    for name, label in sorted(belief.context.items()):
        seen = belief.history.values[rows, belief.names.index(name)]
        if isinstance(label, str) and belief.history.encode(name, label) not in seen:
            yield f"no measured row has {name} = {label}"
    tried = data.was_set[rows].any(0)
    if not tried[columns].any():
        yield "no experiment has set a knob, and observation alone cannot rule out a hidden cause"
    if untried := [name for name in sorted(best.setting) if not tried[belief.names.index(name)]]:
        yield f"no experiment has set {', '.join(untried)}, so confirm the best setting first"
    needed = min(priors.experiments_per_knob * len(columns), priors.enough_experiments)
    if not problem.designed and experiments < needed:
        yield f"it takes {needed} experiments to check the observations, and the log has {experiments}"


def rows_needed(belief: Belief) -> int:
    """Before anything may be ruled out."""
    priors = belief.data.priors.explanation
    return max(priors.fewest_rows, priors.rows_per_knob * len(belief.knobs.columns))


def _too_few(name: str, count: int, least: int) -> str:
    return f"{name} was measured in {count} row{'s' * (count != 1)}, and it takes {least}"


def never_varied(belief: Belief) -> list[int]:
    """The columns of knobs that have a choice of values, but one at most in the measured rows."""
    data, rows = belief.data, measured_rows(belief)
    return [
        column
        for column, axis in zip(belief.knobs.columns.tolist(), belief.space.axes, strict=True)
        if axis.low < axis.high and len(np.unique(data.z[rows[data.measured[rows, column]], column])) < 2
    ]
