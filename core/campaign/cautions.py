"""What a person should know before trusting an answer."""

from collections.abc import Iterator

import numpy as np

from core.belief.posterior import Belief
from core.campaign.advice import Option

_FEW_ROWS = 10


def outside_the_data(belief: Belief, option: Option, subject: str) -> Iterator[str]:
    history = belief.history
    for name, value in sorted(option.setting.items()):
        column = history.values[belief.data.measured[:, belief.outputs[0]], history.names.index(name)]
        seen, number = column[~np.isnan(column)], history.encode(name, value)
        if not len(seen):
            continue
        if isinstance(value, str):
            if number not in seen:
                yield f"{subject} lies outside the data: no measured row has {name} = {value}."
        elif not seen.min() <= number <= seen.max():
            yield (
                f"{subject} lies outside the data: {name} = {value:g}, but the measured rows run from "
                f"{seen.min():g} to {seen.max():g}. Its prediction is an extrapolation."
            )


def too_few_rows(belief: Belief) -> Iterator[str]:
    rows = len(belief.data.usable(belief.outputs[0]))
    if rows < max(_FEW_ROWS, 2 * len(belief.knobs.knobs) + 2):
        yield (
            f"The data are too few to tell much: {belief.problem.target} was measured in {rows} "
            f"row{'s' * (rows != 1)}. Expect the answer to change as you add more."
        )


def wild_values(belief: Belief) -> Iterator[str]:
    for row, column in belief.data.wild:
        yield (
            f"{belief.names[column]} = {belief.history.values[row, column]:g} lies far beyond all its other "
            "values, so it counts only as slightly beyond them. Correct or blank it if it is a slip."
        )


def unproven(belief: Belief, option: Option) -> Iterator[str]:
    """Cautions about a recommendation."""
    problem, data = belief.problem, belief.data
    tried = data.was_set[data.usable(belief.outputs[0])].any(0)
    if untried := [name for name in sorted(option.setting) if not tried[belief.names.index(name)]]:
        yield (
            f"Observation alone supports the effect of {', '.join(untried)} on {problem.target}: no "
            f"experiment has set {'it' if len(untried) == 1 else 'them'}, so a hidden cause could explain it."
        )
    if option.setting and option.gain.interval[0] <= 0:
        yield "The data are too few to tell whether the best setting gains anything: its interval includes 0."
    for limit in problem.limits:
        outcome = option.outcomes[limit.name]
        if not limit.low <= outcome.mean <= limit.high:
            yield (
                f"No setting is expected to keep {limit.name} within its limit; "
                f"the best one comes closest, at {outcome.mean:.4g}."
            )
        elif outcome.interval[0] < limit.low or outcome.interval[1] > limit.high:
            yield f"The best setting should keep {limit.name} within its limit, but may not; confirm it."
