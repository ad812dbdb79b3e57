"""What a person should know before trusting an answer."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.advice import Option
from core.campaign.doubts import option_doubts
from core.campaign.phrases import joined

_FEW_ROWS = 10
_MOST_NAMED = 5
_NOTABLE_DRIFT = 0.3
_LIKELY = 0.5


def about_options(belief: Belief, options: Sequence[Option], noun: str) -> Iterator[str]:
    """Each kind of doubt about their forecasts once, as in "Suggestions 1 and 3 lie outside the data"."""

    def subject(places: NDArray) -> str:
        if len(places) == len(options) > 2:
            return f"All {len(places)} {noun.lower()}s"
        return f"{noun}{'s' * (len(places) > 1)} {joined(places + 1, 8)}"

    return option_doubts(belief, options, subject)


def outside_the_data(belief: Belief, option: Option, subject: str) -> Iterator[str]:
    """The same for one option, which is called `subject`."""
    return option_doubts(belief, [option], lambda _: subject)


def too_few_rows(belief: Belief) -> Iterator[str]:
    rows = len(belief.data.usable(belief.outputs[0]))
    if rows < max(_FEW_ROWS, 2 * len(belief.knobs.knobs) + 2):
        yield (
            f"The data are too few to tell much: {belief.problem.target} was measured in {rows} "
            f"row{'s' * (rows != 1)}. Expect the answer to change as you add more."
        )


def unseen_context(belief: Belief) -> Iterator[str]:
    """Numbers in the context that lie beyond those of the measured rows."""
    history, rows = belief.history, belief.data.usable(belief.outputs[0])
    for name, value in sorted(belief.context.items()):
        column = history.values[rows, history.names.index(name)]
        seen = column[~np.isnan(column)]
        if not isinstance(value, str) and len(seen) and not seen.min() <= value <= seen.max():
            yield (
                f"The context lies outside the data: {name} = {value:g}, but the measured rows run from "
                f"{seen.min():g} to {seen.max():g}. Every forecast is an extrapolation, and may miss by "
                "more than its interval."
            )


def thin_outputs(belief: Belief) -> Iterator[str]:
    """Limits and objectives that few rows tell of, and a target that has never moved."""
    data, problem, target = belief.data, belief.problem, belief.outputs[0]
    rows, limited = len(data.usable(target)), {limit.name for limit in problem.limits}
    if data.constant(target):
        yield (
            f"{problem.target} is {data.centre[target]:g} in all {rows} rows, so nothing is known to affect "
            "it. Try settings unlike those so far."
        )
    for name, column in zip(problem.outputs[1:], belief.outputs[1:], strict=True):
        count = len(data.usable(column))
        if belief.unmeasured(column):
            if name in limited:
                yield f"No row has a measured {name}, so its limit is not applied. Any setting may break it."
        elif 0 < count < min(_FEW_ROWS, rows):
            yield (
                f"{name} was measured in only {count} row{'s' * (count != 1)}, so its forecasts are rough, "
                "and so is every choice that rests on them."
            )


def wild_values(belief: Belief) -> Iterator[str]:
    """Cells that were left out, or that count only as slightly extreme."""
    data, history, outliers = belief.data, belief.history, belief.surrogate.diagnostics.outliers
    cells = sorted({*data.wild, *outliers})
    for row, column in cells[:_MOST_NAMED]:
        if (row, column) not in data.wild:
            fate = "lies far from what the other rows predict, so it is discounted"
        elif (row, column) in outliers or not data.measured[row, column] or data.was_set[row, column]:
            fate = "lies far beyond all its other values, so it is left out"
        else:
            fate = "lies far beyond all its other values, so it counts only as slightly beyond them"
        yield (
            f"In {history.row_word} {history.row_number(row)}, {belief.names[column]} = "
            f"{history.values[row, column]:g} {fate}. Correct it if it is a slip; if it is real, repeat "
            f"that run."
        )
    if rest := cells[_MOST_NAMED:]:
        places = ", ".join(map(str, sorted({history.row_number(row) for row, _ in rest})[:30]))
        yield f"{len(rest)} more values are discounted as wild, starting with {history.row_word}s {places}."


def about_the_log(belief: Belief) -> Iterator[str]:
    """Everything that holds whichever setting is advised."""
    yield from too_few_rows(belief)
    yield from thin_outputs(belief)
    yield from unseen_context(belief)
    yield from belief.assumptions
    yield from wild_values(belief)
    yield from belief.surrogate.diagnostics.cautions
    yield from _unset_causes(belief)
    if (drift := belief.surrogate.diagnostics.drift) > _NOTABLE_DRIFT:
        order = belief.problem.order or "the order of the rows"
        yield (
            f"{belief.problem.target} {'drifts' if drift > 0.9 else 'may drift'} with time ({order}), "
            f"whatever is "
            f"set: the probability is {drift:.2f}. Forecasts are for the next run."
        )


def _unset_causes(belief: Belief) -> Iterator[str]:
    """A measured column that follows the knobs as the target does predicts it, whether a cause or not."""
    problem, data, target = belief.problem, belief.data, belief.outputs[0]
    settled = {
        *problem.knob_names,
        *problem.context,
        *(a for a, b in problem.required if b == problem.target),
    }
    likely = (belief.edges[:, target] >= _LIKELY) & ~data.was_set.any(0)
    names = [
        name
        for at, name in enumerate(belief.names)
        if likely[at] and name not in settled and at not in belief.surrogate.diagnostics.reversible
        if problem.designed or name in problem.outputs
    ]
    if names:
        yield (
            f"No run has set {joined(names)}, so {'they' if names[1:] else 'it'} may only follow the same "
            f"knobs as {problem.target}, and not cause it. List what is measured with it under `results`, "
            "and what is known beforehand under `context`."
        )


def unproven(belief: Belief, option: Option) -> Iterator[str]:
    """Cautions about a recommendation."""
    problem, data = belief.problem, belief.data
    tried = data.was_set[data.usable(belief.outputs[0])].any(0)
    if untried := [name for name in sorted(option.setting) if not tried[belief.names.index(name)]]:
        yield (
            f"Observation alone supports the effect of {joined(untried)} on {problem.target}: no "
            f"experiment has set {'it' if len(untried) == 1 else 'them'}, so a hidden cause could explain it."
        )
    if option.setting and option.gain.interval[0] <= 0:
        yield "The data are too few to tell whether the best setting gains anything: its interval includes 0."
    elif option.setting and (relevance := belief.relevance.max()) < _LIKELY:
        yield (
            f"The best setting is forecast to gain, yet no knob is found to affect {problem.target}: the "
            f"highest probability is {relevance:.2f}. Both cannot be right, so rely on neither without a run."
        )
    for limit in problem.limits:
        outcome = option.outcomes[limit.name]
        if np.isnan(outcome.mean):
            continue
        if not limit.low <= outcome.mean <= limit.high:
            yield (
                f"No setting is expected to keep {limit.name} within its limit; "
                f"the best one comes closest, at {outcome.mean:.4g}."
            )
        elif outcome.interval[0] < limit.low or outcome.interval[1] > limit.high:
            end = outcome.interval[outcome.interval[1] > limit.high]
            yield (
                f"The best setting should keep {limit.name} within its limit, but may not: its interval "
                f"reaches {end:.4g}. Confirm it."
            )
