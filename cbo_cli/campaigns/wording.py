"""Goals, settings and estimates as text, with as many digits as they need."""

import math

from cbo_cli.terminal.output import interval, number
from core.campaign.advice import Estimate
from core.problem import Knob, Problem, Setting, Value

NO_FORECAST = "-"
_MOST_DIGITS = 17
_MANY_ZEROS = 6


def in_knob_order(problem: Problem, setting: Setting) -> dict[str, Value]:
    """Order `setting` as the user listed the knobs, followed by any other variable that was set."""
    rest = dict(setting.items())
    knobs = {knob.name: rest.pop(knob.name) for knob in problem.knobs if knob.name in rest}
    return knobs | dict(sorted(rest.items()))


def goals_text(problem: Problem) -> str:
    return ", ".join(
        f"{each.goal} {each.name}" + ("" if each.value is None else f" = {each.value:.12g}")
        for each in problem.goals
    )


def baseline_text(problem: Problem) -> str:
    """Word what a gain is measured from."""
    return "the average row" if problem.designed else "doing nothing"


def zeros_of(problem: Problem, setting: Setting) -> list[str]:
    """Name the knobs at 0 in a setting of all the knobs, if they are so many as to bury the others."""
    zeros = [name for name in problem.knob_names if setting.get(name) == 0]
    whole = setting.keys() == set(problem.knob_names)
    return zeros if whole and _MANY_ZEROS <= len(zeros) < len(setting) else []


def setting_text(problem: Problem, setting: Setting, separator: str = "\n") -> str:
    """Word a setting as `NAME = VALUE` for each knob, or as "nothing"."""
    zeros = zeros_of(problem, setting)
    parts = [
        f"{name} = {value_text(problem, name, value)}"
        for name, value in in_knob_order(problem, setting).items()
        if name not in zeros
    ]
    return separator.join(parts + [f"the other {len(zeros)} knobs = 0"] * bool(zeros)) or "nothing"


def estimate_text(estimate: Estimate) -> str:
    """Format the mean and, on a second line, its interval, with enough digits to tell the ends apart."""
    if math.isnan(estimate.mean):
        return NO_FORECAST
    return f"{number(estimate.mean, _digits(*estimate.interval))}\n{interval_text(estimate.interval)}"


def inline_estimate(estimate: Estimate) -> str:
    return estimate_text(estimate).replace("\n", " ")


def interval_text(ends: tuple[float, float]) -> str:
    return NO_FORECAST if math.isnan(ends[0]) else interval(ends, _digits(*ends))


def correlation_cells(estimate: Estimate) -> list[str]:
    """Format a correlation and its interval, for two columns of a table."""
    mean, low, high = (f"{value:z.2f}" for value in (estimate.mean, *estimate.interval))
    return [mean, f"[{low}, {high}]"]


def _digits(low: float, high: float) -> int:
    """Return the significant digits, at least 3, that it takes to resolve the width of an interval."""
    digits = 3
    while digits < _MOST_DIGITS and max(abs(low), abs(high)) > (high - low) * 10 ** (digits - 1) > 0:
        digits += 1
    return digits


def _tolerance(problem: Problem, knob: Knob) -> float:
    """Return how far the knob's value may be rounded for display without breaking a rule."""
    ruled = problem.constraints or problem.exclude or problem.limits or problem.candidates is not None
    if ruled or knob.choices or knob.grid:
        return 0
    mixed = any(knob.name in mixture.knobs for mixture in problem.mixtures)
    return (1e-12 if mixed else 1e-4) * (knob.high - knob.low)


def value_text(problem: Problem, name: str, value: Value) -> str:
    """Format a knob's value as briefly as the rules and the range allow, so that it can be typed back in."""
    if isinstance(value, str) or name not in problem.knob_names:
        return str(value)
    knob = problem.knob(name)
    tolerance = _tolerance(problem, knob)
    for digits in range(4, _MOST_DIGITS):
        text = number(value, digits)
        stays_inside = knob.low <= float(text) <= knob.high or not knob.low <= value <= knob.high
        if abs(float(text) - value) <= tolerance and stays_inside:
            return text
    return repr(value)
