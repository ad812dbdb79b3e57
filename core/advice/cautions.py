"""Cautions: what a person should know before trusting an answer.

Some concern the log, and hold for any answer. The rest concern particular options, and each kind is said once
for all the options that it applies to. Each caution is in whole sentences.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from core.acquisition.measured import measured_rows
from core.advice.extrapolation import novelty_of
from core.advice.reasons import joined
from core.belief.posterior import Belief
from core.campaign.advice import Option
from core.messages import Message
from core.problem import Limit
from core.space.search_space import breaches

Subject = Callable[[NDArray], str]  # names the options at these indices, as the subject of a sentence

_FEW_ROWS = 10  # Fewer measurements than this say little of a variable.
_RISKY = 0.6  # A lower chance of success gets a caution.
_USUAL_CEILINGS = (1, 100)  # the largest values of a fraction and of a percentage

_MOST_NAMED = 5  # outliers that each get a caution of their own
_NOTABLE_DRIFT = 0.3  # the probability of drift from which it is mentioned
_LIKELY = 0.5  # the probability from which an edge or an effect is taken to exist
_SHOWN = 0.8  # the probability from which experiments count as having shown a hidden cause
_LEAST_VARIED = 0.1  # Values that differ by less than this share of the range do not test a variable.


def tested_variables(belief: Belief) -> set[str]:
    """Name the variables that the experiments which measured the target hold in clearly different states.

    Those are two values well apart, two labels, or set in some experiments and left alone in others. A
    variable that every experiment sets to one value is untested, since nothing tells its effect from that
    of experimenting at all.
    """
    data, rows = belief.data, measured_rows(belief)
    rows = rows[data.was_set[rows].any(1)]
    if not len(rows):
        return set()
    was_set, ranges = data.was_set[rows], np.ptp(data.z, axis=0)
    ranges[belief.knobs.columns] = belief.knobs.span
    apart = np.ptp(data.z[rows], axis=0) > _LEAST_VARIED * ranges * (data.levels == 0)
    return {belief.names[at] for at in np.flatnonzero(was_set.any(0) & (apart | ~was_set.all(0)))}


def observed_only(belief: Belief, knobs: Iterable[str]) -> list[str]:
    """Return those of the `knobs` whose effects rest on observation alone. In a designed log none does."""
    return [] if belief.problem.designed else sorted(set(knobs) - tested_variables(belief))


def untested_effects(belief: Belief, knobs: Iterable[str]) -> Iterator[str]:
    """Warn of the `knobs` whose effects a hidden cause could explain."""
    if names := observed_only(belief, knobs):
        yield (
            f"Observation alone supports the effect of {joined(names)} on {belief.problem.target}: no "
            f"experiment has varied {'them' if names[1:] else 'it'}, so a hidden cause could explain it."
        )


def about_the_log(belief: Belief) -> Iterator[str]:
    """Yield every caution that holds whichever setting is advised."""
    yield from too_few_rows(belief)
    yield from thin_outputs(belief)
    yield from unseen_context(belief)
    yield from belief.assumptions
    yield from about_outliers(belief)
    yield from belief.surrogate.diagnostics.cautions
    yield from _unset_causes(belief)
    if (drift := belief.surrogate.diagnostics.drift) > _NOTABLE_DRIFT:
        order = belief.problem.order or "the order of the rows"
        yield (
            f"{belief.problem.target} {'drifts' if drift > 0.9 else 'may drift'} with time ({order}), "
            f"whatever is set: the probability is {drift:.2f}. Forecasts are for the next run."
        )


def too_few_rows(belief: Belief) -> Iterator[str]:
    """Warn if the target was measured in too few rows for the number of knobs."""
    rows = len(belief.data.usable(belief.outputs[0]))
    if belief.related_rows and not rows:
        yield (
            f"No row of this campaign has a measured {belief.problem.target} yet. The forecasts come from "
            "the related campaigns alone, and assume the same units and a similar level."
        )
    elif rows < max(_FEW_ROWS, 2 * len(belief.knobs.knobs) + 2):
        yield (
            f"The data are too few to tell much: {belief.problem.target} was measured in {rows} "
            f"row{'s' * (rows != 1)}. Expect the answer to change as you add more."
        )


def thin_outputs(belief: Belief) -> Iterator[str]:
    """Warn of objectives that have never changed, and of other outputs that few rows have measured."""
    data, problem, target = belief.data, belief.problem, belief.outputs[0]
    rows, limited = len(data.usable(target)), {limit.name for limit in problem.limits}
    if data.constant(target):
        yield (
            f"{problem.target} is {_only_result(belief, target)} in all {rows} rows, so nothing is known to "
            "affect it. Try settings unlike those so far."
        )
    for name, column in zip(problem.outputs[1:], belief.outputs[1:], strict=True):
        count = len(data.usable(column))
        if belief.unmeasured(column):
            if name in limited:
                yield f"No row has a measured {name}, so its limit is not applied. Any setting may break it."
        elif data.constant(column) and any(goal.name == name for goal in problem.objectives):
            yield (
                f"{name} is {_only_result(belief, column)} in all {count} rows, so nothing is known to "
                "affect it, and no option is listed for its sake."
            )
        elif rows and not count and column in belief.related_columns:
            yield (
                f"No row of this campaign has a measured {name}. Its forecasts come from the related "
                "campaigns alone, and assume the same units and a similar level."
            )
        elif 0 < count < min(_FEW_ROWS, rows):
            yield (
                f"{name} was measured in only {count} row{'s' * (count != 1)}, so its forecasts are rough, "
                "and so is every choice that rests on them."
            )


def _only_result(belief: Belief, column: int) -> str:
    """Word what every measurement of a constant variable gave."""
    data = belief.data
    value = belief.history.values[data.measured[:, column], column][0]
    return "beyond detection" if data.sides[:, column].any() else f"{value:g}"


def unseen_context(belief: Belief) -> Iterator[str]:
    """Warn of numbers in the context that lie outside the range of the measured rows."""
    history, rows = belief.history, belief.data.usable(belief.outputs[0])
    for name, value in sorted(belief.context.items()):
        column = history.values[rows, history.names.index(name)]
        seen = column[~np.isnan(column)]
        if not isinstance(value, str) and len(seen) and not seen.min() <= value <= seen.max():
            yield (
                f"The context lies outside the data: {name} = {value:g}, but the measured rows run from "
                f"{seen.min():g} to {seen.max():g}. Every forecast is an extrapolation."
            )


def about_outliers(belief: Belief) -> Iterator[str]:
    """Name the cells that the model left out, winsorised or discounted as outliers."""
    data, history, outliers = belief.data, belief.history, belief.surrogate.diagnostics.outliers
    cells = sorted({*data.gross_outliers, *outliers})
    for row, column in cells[:_MOST_NAMED]:
        if (row, column) not in data.gross_outliers:
            fate = "lies far from what the other rows predict, so it is discounted"
        elif (row, column) in outliers or not data.measured[row, column] or data.was_set[row, column]:
            fate = "lies far beyond all its other values, so it is left out"
        else:
            fate = "lies far beyond all its other values, so it counts only as slightly beyond them"
        yield (
            f"In {history.row_word} {history.row_number(row)}, {belief.names[column]} = "
            f"{history.values[row, column]:g} {fate}. Correct it if it is a slip; if it is real, repeat "
            "that run."
        )
    if rest := cells[_MOST_NAMED:]:
        places = ", ".join(map(str, sorted({history.row_number(row) for row, _ in rest})[:30]))
        yield f"{len(rest)} more outliers are discounted, starting with {history.row_word}s {places}."


def _unset_causes(belief: Belief) -> Iterator[str]:
    """Warn of likely parents of the target that no experiment has varied.

    A column that responds to the knobs as the target does will predict it, whether or not it is a cause.
    """
    problem, target = belief.problem, belief.outputs[0]
    settled = {
        *problem.knob_names,
        *problem.context,
        *tested_variables(belief),
        *(a for a, b in problem.required if b == problem.target),
    }
    likely = belief.edges[:, target] >= _LIKELY
    names = [
        name
        for at, name in enumerate(belief.names)
        if likely[at] and name not in settled and at not in belief.surrogate.diagnostics.reversible
        if problem.designed or name in problem.outputs
    ]
    if names:
        yield Message(
            f"No run has set {joined(names)} to different values, so {'they' if names[1:] else 'it'} may "
            f"only follow the same knobs as {problem.target}, and not cause it.",
            "List what is measured with it under `results`, and what is known beforehand under `context`.",
        )


def about_options(belief: Belief, options: Sequence[Option], noun: str) -> Iterator[str]:
    """Yield the cautions for numbered options, as in "Suggestions 1 and 3 lie outside the data"."""

    def subject(places: NDArray) -> str:
        if len(places) == len(options) > 2:
            return f"All {len(places)} {noun.lower()}s"
        return f"{noun}{'s' * (len(places) > 1)} {joined(places + 1, 8)}"

    return _about_forecasts(belief, options, subject)


def about_option(belief: Belief, option: Option, subject: str) -> Iterator[str]:
    """Yield the same cautions for a single option, which is called `subject`."""
    return _about_forecasts(belief, [option], lambda _: subject)


def unproven(belief: Belief, option: Option) -> Iterator[str]:
    """Warn where the data do not establish that a recommendation gains, matches or keeps the limits."""
    problem = belief.problem
    yield from _hidden_causes(belief)
    yield from untested_effects(belief, option.setting)
    if option.setting and option.gain.interval[0] <= 0:
        yield "The log does not show that the best setting gains anything: the gain's interval includes 0."
    if problem.value is not None and not option.single_run[0] <= problem.value <= option.single_run[1]:
        yield (
            f"{problem.value:g} may be out of reach: the best setting is expected to give "
            f"{option.target.mean:.6g}, and the interval of one run there does not include it."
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
        elif (chance := _chance_of_keeping(belief, option, limit)) < round(limit.confidence, 2):
            yield (
                f"The best setting should keep {limit.name} within its limit, but may not: the chance is "
                f"{chance:.0%}, and the problem asks for {limit.confidence:.0%}. Confirm it."
            )


def _chance_of_keeping(belief: Belief, option: Option, limit: Limit) -> float:
    """Return the chance, to two places, of keeping the nearer end of a limit.

    It is the normal approximation by which the search applies the limit's `confidence`.
    """
    output, data = belief.problem.outputs.index(limit.name), belief.data
    z = belief.surrogate.draws(belief.space.encoding.points([option.setting]))[output, 0]
    draws = data.centre[belief.outputs[output]] + data.scale[belief.outputs[output]] * z
    room, sd = min(draws.mean() - limit.low, limit.high - draws.mean()), draws.std()
    return round(float(ndtr(room / sd)), 2) if sd else 1.0


def _hidden_causes(belief: Belief) -> Iterator[str]:
    """Name the knobs that experiments have shown to share a hidden cause with the target.

    This is not among `about_the_log`, because the quick fit behind a suggestion might name other knobs.
    """
    target, tested = belief.problem.target, tested_variables(belief)
    stated = {name for pair in belief.problem.confounded if target in pair for name in pair}
    shown = [name for name, chance in belief.confounded().items() if chance >= _SHOWN and name in tested]
    if names := [name for name in shown if name not in stated]:
        yield (
            f"Setting {joined(names)} does not do what the observations suggest, so a hidden cause probably "
            f"moves both {'them' if names[1:] else 'it'} and {target}. The forecasts follow the experiments."
        )


def about_predictions(
    belief: Belief, options: Sequence[Option], numbers: Sequence[int] | None = None
) -> Iterator[str]:
    """Yield the cautions for settings that a person chose, which may also break the problem's rules.

    `numbers` are what the options are called. By default they count from 1, and a lone option has none.
    """
    called = np.arange(1, len(options) + 1) if numbers is None else np.array(numbers)

    def subject(places: NDArray) -> str:
        if numbers is None and len(options) == 1:
            return "The setting"
        return f"Setting{'s' * (len(places) > 1)} {joined(called[places], 8)}"

    for places, rule in breaches(belief.space, [option.setting for option in options]):
        yield f"{subject(places)} break{'s' * (len(places) == 1)} a rule of the problem: {rule}."
    if not belief.informed:
        yield f"No row has a measured {belief.problem.target} yet, so there is no forecast."
        return
    yield from _past_limits(belief, options, subject)
    yield from _about_forecasts(belief, options, subject)
    yield from untested_effects(belief, (name for option in options for name in option.setting))
    yield from _hidden_causes(belief)
    yield from about_the_log(belief)


def _about_forecasts(belief: Belief, options: Sequence[Option], subject: Subject) -> Iterator[str]:
    """Warn of bounds that may be missing, of runs that may well fail, and of extrapolations."""
    if not options or not len(measured_rows(belief)):
        return
    yield from _unstated_bounds(belief, options)
    success = np.array([option.success for option in options])
    if len(risky := np.flatnonzero(success < _RISKY)):
        yield (
            f"{subject(risky)} {'have at most' if len(risky) > 1 else 'has only'} a "
            f"{success[risky].max():.0%} chance of not failing, to judge by the failed runs."
        )
    beyond, combined = novelty_of(belief, belief.space.encoding.points(o.setting for o in options))
    if len(places := np.flatnonzero(beyond.any(1))):
        knobs = (
            _outside(belief, at, [options[place] for place in np.flatnonzero(beyond[:, at]).tolist()])
            for at in np.flatnonzero(beyond.any(0)).tolist()
        )
        known = "this campaign's own data" if belief.related_rows else "the data"
        yield (
            f"{subject(places)} {'lie' if len(places) > 1 else 'lies'} outside {known}, an extrapolation: "
            f"{joined(knobs, 3)}."
        )
    if len(places := np.flatnonzero(combined.any(1))):
        first = {**belief.context, **options[places[0]].setting}
        names = [belief.names[at] for at in np.flatnonzero(combined[places[0]])]
        values = joined(f"{name} = {_text(first[name])}" for name in names)
        claim = (
            "are unprecedented combinations, and so extrapolations: for one,"
            if len(places) > 1
            else "is an unprecedented combination, and so an extrapolation:"
        )
        yield f"{subject(places)} {claim} no measured row is near {values} at once."
    yield from _beyond_results(belief, options, subject, ~(beyond | combined).any(1))


def _results(belief: Belief) -> NDArray:
    """Return the target's values as the model read them."""
    data, target = belief.data, belief.outputs[0]
    return data.centre[target] + data.scale[target] * data.z[data.usable(target), target]


def _beyond_results(
    belief: Belief, options: Sequence[Option], subject: Subject, familiar: NDArray
) -> Iterator[str]:
    """Warn of forecasts far beyond every result, at the `familiar` settings, which have no other caution."""
    if len(results := _results(belief)) < _FEW_ROWS:
        return
    least, most, means = results.min(), results.max(), np.array([option.target.mean for option in options])
    offsets = np.abs(means - (least + most) / 2)
    if most > least and len(far := np.flatnonzero(familiar & (offsets > 0.75 * (most - least)))):
        yield (
            f"{subject(far)} {'are forecast to reach' if len(far) > 1 else 'is forecast to give'} "
            f"{means[far[offsets[far].argmax()]]:.4g}, an extrapolation: the results so far run from "
            f"{least:.4g} to {most:.4g}."
        )


def unstated_ceiling(belief: Belief, value: float) -> int | None:
    """Return the 1 or 100 that `value` passes, if the target looks like a fraction or a percentage.

    It is None if the problem settles the matter, by giving the target bounds, or a goal or limit above that.
    """
    problem = belief.problem
    if belief.data.supports[belief.outputs[0]].kind != "positive":
        return None
    ends = [
        end for limit in problem.limits if limit.name == problem.target for end in (limit.low, limit.high)
    ]
    stated = max(end for end in (problem.value or 0, *ends) if end < np.inf)
    most = round(_results(belief).max(), 9)
    return next((top for top in _USUAL_CEILINGS if top / 2 < most <= top < value and stated <= top), None)


def _unstated_bounds(belief: Belief, options: Sequence[Option]) -> Iterator[str]:
    """Warn of forecasts that depend on whether the target has a bound, if the problem does not say."""
    name, support, results = belief.problem.target, belief.data.supports[belief.outputs[0]], _results(belief)
    if support.kind != "positive" or len(results) < _FEW_ROWS:
        return
    means = [option.target.mean for option in options]
    if ceiling := unstated_ceiling(belief, max(means)):
        yield Message(
            f"{name} has never been above {ceiling}, but is forecast to be.",
            f"If it cannot be, give it [0, {ceiling}] under [bounds].",
        )
    if min(means) < 0:
        yield Message(
            f"{name} has never been negative, but is forecast to be.",
            "If it cannot be, give it [0, inf] under [bounds].",
        )
    elif support.low == 0 and any(option.target.interval[1] < 0.5 * results.min() for option in options):
        yield Message(
            f"{name} has never been negative, so forecasts stop at 0.",
            "If it can be, give it [-inf, inf] under [bounds].",
        )


def _past_limits(belief: Belief, options: Sequence[Option], subject: Subject) -> Iterator[str]:
    """Warn of options that are expected to break a limit."""
    for limit in belief.problem.limits:
        means = np.array([option.outcomes[limit.name].mean for option in options])
        for side, end, broken in (
            ("below", limit.low, means < limit.low),
            ("above", limit.high, means > limit.high),
        ):
            if len(places := np.flatnonzero(broken)):
                yield (
                    f"{subject(places)} {'are' if len(places) > 1 else 'is'} expected to put {limit.name} "
                    f"{side} its limit of {end:.12g}."
                )


def _outside(belief: Belief, column: int, options: Sequence[Option]) -> str:
    """Word one knob's values in `options` beside the values that the measured rows have."""
    name, rows = belief.names[column], measured_rows(belief)
    values = sorted({option.setting[name] for option in options})
    shown = joined(map(_text, values if belief.data.levels[column] else sorted({values[0], values[-1]})), 2)
    if belief.data.levels[column]:
        return f"{name} = {shown} (in no measured row)"
    seen = belief.history.values[rows[belief.data.measured[rows, column]], column]
    if seen.min() == seen.max():
        return f"{name} = {shown} (every row has {seen.min():g})"
    return f"{name} = {shown} (the rows run from {seen.min():g} to {seen.max():g})"


def _text(value: object) -> str:
    return value if isinstance(value, str) else f"{value:g}"
