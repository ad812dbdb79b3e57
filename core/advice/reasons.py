"""Why an experiment is suggested: its chance of doing better, how it differs, and what it will test.

The *record* is the best measurement so far. `percent` and `joined` also word the other advice.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from core.acquisition.batch import Decision
from core.acquisition.measured import Tried, row_points, rows_in_context
from core.acquisition.objective import FrontGain, standardised_goals
from core.acquisition.shortlist import reach_of
from core.advice.forecast import assess
from core.belief.posterior import Belief
from core.belief.support import Support, confine
from core.campaign.advice import Option
from core.problem import Objective, Setting
from core.space.layout import knob_distances, squared_distances

_MOST_NAMED = 4  # items of a list, before the rest are counted

_SETTLED = 0.15  # A probability this near to 0 or 1 counts as settled.
_SLIM = 0.05  # Below this chance of beating the record, the chance of beating the baseline is given too.
_SAME = 0.01  # Values that differ by less than this share of a knob's range count as the same.
_AS_GOOD = 0.02  # A gain this near the best, in standard deviations of the target, is called the best.
_MOST_IN_A_REASON = 2  # knobs or labels that one reason names


def percent(chance: float) -> str:
    """Word a probability. It comes from a few hundred draws at most, so it is never given as 0% or 100%."""
    return "under 1%" if chance < 0.005 else "over 99%" if chance >= 0.995 else f"{chance:.0%}"


def joined(parts: Iterable[object], most: int = _MOST_NAMED) -> str:
    """Word a list, as in "a, b and c", or "a, b and 7 more" if it is much longer than `most`."""
    words = [str(part) for part in parts]
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


class Record(NamedTuple):
    """The best measurement of the target so far."""

    row: int  # an index into the belief's history
    value: float  # of the target, in the user's units


def record_of(belief: Belief) -> Record | None:
    """Find the best row of the current context in which no measurement breaks a limit.

    A target that was left out does not count.
    """
    problem, rows = belief.problem, rows_in_context(belief)
    columns = dict(zip(belief.names, belief.history.ranking_values().T, strict=True))
    for limit in problem.limits:
        values = columns[limit.name][rows]
        rows = rows[~((values < limit.low) | (values > limit.high))]
    if not len(rows):
        return None
    row = int(rows[problem.goals[0].merit(columns[problem.target][rows]).argmax()])
    return Record(row, float(belief.history.values[row, belief.outputs[0]]))


def unbeatable(goal: Objective, support: Support, record: float) -> bool:
    """Say whether no value that the target can take is better than `record`."""
    ideal = {"maximize": np.inf, "minimize": -np.inf}.get(goal.goal, goal.value or 0.0)
    return bool(goal.merit(record) >= goal.merit(np.clip(ideal, support.low, support.high)))


@np.errstate(over="ignore")  # Without noise a z-score may be infinite, which gives the right probability.
def chance_of_beating(goal: Objective, support: Support, record: float, means: NDArray, sd: float) -> float:
    """Return the probability that one measurement beats `record`, or equals it if it is `unbeatable`.

    `means` are draws of the expected value, and `sd` is the noise about it. All are in the user's units.
    """
    if support.kind == "binary":
        return float(means.mean() if goal.merit(1.0) >= goal.merit(0.0) else 1 - means.mean())
    # A count has to be a whole step better.
    step = 0.5 * support.discrete * (-1 if unbeatable(goal, support, record) else 1)
    if goal.value is None:
        return float(ndtr((goal.merit(means) - goal.merit(record) - step) / max(sd, 1e-300)).mean())
    reach = max(abs(record - goal.value) - step, 0)
    ends = ndtr((goal.value + np.array([[-reach], [reach]]) - means) / max(sd, 1e-300))
    return float((ends[1] - ends[0]).mean())


def explained(
    belief: Belief, settings: Sequence[Setting], decisions: Sequence[Decision], for_causes: bool
) -> list[Option]:
    """Forecast the settings that a policy chose, and give each its reason and its chance of improvement.

    Like the forecasts, these figures are for each run by itself, and ignore the rest of the batch.
    """
    data, points, record = belief.data, belief.space.encoding.points(settings), record_of(belief)
    forecasts, variances = belief.surrogate.draws(points), belief.surrogate.run_variance(points)
    first = decisions[0].pool_draws  # The user's guesses bear on the choice, but not on what is expected.
    pool = replace(first, utility=replace(first.utility, pull=0.0)).gains.mean(1)
    expected = pool[[decision.choice for decision in decisions]]
    leader = expected.argmax() if expected.max() >= pool.max() - _AS_GOOD else None
    options = []
    for at, option in enumerate(assess(belief, settings, (forecasts, variances))):
        draws = {
            data.names[column]: data.centre[column]
            + data.scale[column] * confine(forecasts[k, at], *data.limits(column))
            for k, column in enumerate(belief.outputs)
        }
        means, sd = draws[belief.problem.target], float(data.scale[belief.outputs[0]] * variances[at] ** 0.5)
        if isinstance(objective := decisions[0].pool_draws.utility.objective, FrontGain):
            chance, event = objective.chance_of_extending(forecasts[:, [at]]), "extending the Pareto front"
        else:
            chance, event = _against(belief, record, means, sd)
        chance *= option.success
        events = [(chance, event)] * bool(event)
        if not chance >= _SLIM and not belief.problem.objectives:  # A lucky row can be out of all reach.
            events.append(_gaining(belief, forecasts[0, at]))
        odds = _odds([*events, *_limits_kept(belief, draws)])
        aim = "is expected to do best" if at == leader and not belief.problem.objectives else None
        narrowing = 1 - sd / (np.hypot(sd, means.std()) or 1)
        news = (
            f"It {aim or _difference(belief, points, at, record)}, and should narrow its interval by "
            f"{percent(narrowing)}."
        )
        causes = [*_causes_tested(belief, points[at], for_causes)]
        sentences = [*causes, news, odds] if for_causes else [odds, news, *causes]
        options.append(replace(option, reason=" ".join(filter(None, sentences)), improvement=chance))
    return options


def by_family(
    belief: Belief, fitted: Belief, settings: Sequence[Setting], decisions: Sequence[Decision]
) -> list[Option]:
    """Forecast from the log the settings that a family's policy chose, and say what the family expects."""
    target, problem = fitted.outputs[0], belief.problem
    draws = fitted.surrogate.draws(fitted.space.encoding.points(settings))[0]
    ends = fitted.data.centre[target] + fitted.data.scale[target] * np.quantile(draws, (0.05, 0.95), axis=1)
    # The decisions' Pareto front is in the family's units, so the log's forecasts cannot be set against it.
    plain = problem.objectives or not len(rows_in_context(belief))
    options = assess(belief, settings) if plain else explained(belief, settings, decisions, False)
    hopes = [f"By the policy's family, {problem.target} should be {a:.4g} to {b:.4g}." for a, b in ends.T]
    return [replace(x, reason=f"{hope} {x.reason}".strip()) for x, hope in zip(options, hopes, strict=True)]


def spread_over(belief: Belief, settings: Sequence[Setting], tried: Tried) -> list[Option]:
    """Forecast the settings of a first design. Each one's reason says what no earlier run has tried."""
    space, points = belief.space, belief.space.encoding.points(settings)
    runs, options = np.vstack([tried.run, tried.planned, tried.failed, points]), []
    for at, option in enumerate(assess(belief, settings), len(runs) - len(points)):
        point, earlier, news = runs[at], runs[:at], "it is the starting point"
        labels = [
            f"{knob.name} = {option.setting[knob.name]}"
            for knob, value, column in zip(space.knobs, point, earlier.T, strict=True)
            if knob.categorical and knob.name in option.setting and value not in column
        ]
        if labels:
            news = f"it is the first with {joined(labels, _MOST_IN_A_REASON)}"
        elif len(earlier):
            nearest = earlier[squared_distances(space, point[None], earlier).argmin()]
            gaps = knob_distances(space, point, nearest)
            knob = int((gaps * np.where(space.ordered, 1, _SETTLED)).argmax())  # A numeric knob is preferred.
            measurable = space.ordered[knob] and not np.isnan(point[knob] - nearest[knob])
            by = f" by {percent(gaps[knob])} of its range" * bool(measurable)
            news = f"it differs from the nearest so far in {space.knobs[knob].name}{by}"
        options.append(replace(option, reason=f"It spreads the first experiments: {news}."))
    return options


def _against(belief: Belief, record: Record | None, means: NDArray, sd: float) -> tuple[float, str]:
    """Return the probability that a run which does not fail beats the record, and that event in words."""
    goal, support = belief.problem.goals[0], belief.data.supports[belief.outputs[0]]
    if record is None or (record.value == goal.value and not support.discrete):
        return np.nan, ""
    verb = "equalling" if unbeatable(goal, support, record.value) else "beating"
    event = verb if goal.value is None or verb == "equalling" else f"coming nearer to {goal.value:g} than"
    chance = chance_of_beating(goal, support, record.value, means, sd)
    return chance, f"{event} the best so far ({record.value:.6g})"


def _gaining(belief: Belief, forecast: NDArray) -> tuple[float, str]:
    """Return the probability that the expected target beats the baseline, and that event in words."""
    goal, designed = standardised_goals(belief)[0], belief.problem.designed
    limits = belief.data.limits(belief.outputs[0])
    own, usual = (goal.merit(confine(draws, *limits)) for draws in (forecast, belief.surrogate.baseline))
    chance = float((own > usual).mean())
    return chance, f"a gain over {'the average row' if designed else 'doing nothing'}"


def _limits_kept(belief: Belief, draws: dict[str, NDArray]) -> Iterator[tuple[float, str]]:
    """Yield the probability that each limit is kept, and that event in words."""
    for limit in belief.problem.limits:
        if not belief.unmeasured(belief.names.index(limit.name)):
            kept = (draws[limit.name] >= limit.low) & (draws[limit.name] <= limit.high)
            yield float(kept.mean()), f"keeping the limit on {limit.name}"


def _odds(events: Sequence[tuple[float, str]]) -> str:
    """Word events and their probabilities as one sentence, which is empty if there are none."""
    parts = [
        f"{percent(chance)}{' chance' * (not at)} of {event}" for at, (chance, event) in enumerate(events)
    ]
    text = ", ".join(parts)
    return text and f"{text[0].upper()}{text[1:]}."


def _difference(belief: Belief, points: NDArray, at: int, record: Record | None) -> str:
    """Word how point `at` differs most from the nearest earlier one, or else from the best row."""
    space, point, weights = belief.space, points[at], reach_of(belief, ~np.isnan(points[at])) + _SAME
    if at:
        nearest = int(((knob_distances(space, point, points[:at]) * weights) ** 2).sum(1).argmin())
        other, whose = points[nearest], f"#{nearest + 1}"
    elif record is None:
        seen = len(rows_in_context(belief))
        return "looks for a setting that keeps the limits" if seen else "is the first in this context"
    else:
        values = row_points(belief, np.array([record.row]), as_set=False)[0]
        other, whose = np.where(np.isnan(point), np.nan, values), "the best row"
    gaps = knob_distances(space, point, other)
    if gaps.max() < _SAME:
        return f"all but repeats {whose}"
    place = int((gaps * weights).argmax())
    name = space.knobs[place].name
    if np.isnan(point[place]):
        return f"leaves {name} alone, unlike {whose}"
    if np.isnan(other[place]):
        return f"sets {name}, unlike {whose}"
    if not space.ordered[place]:
        return f"tries another {name} than {whose}"
    return f"sets {name} {'higher' if point[place] > other[place] else 'lower'} than {whose}"


def _causes_tested(belief: Belief, point: NDArray, for_causes: bool) -> Iterator[str]:
    """Yield sentences on which uncertain causes of the target this experiment tests.

    A knob that every run sets is named only `for_causes`, since no one run tests it more than another does.
    """
    names, target = belief.names, belief.outputs[0]
    parents, is_set = belief.edges[:, target], ~np.isnan(point)
    chosen = belief.knobs.columns[is_set & (belief.space.optional | for_causes)].tolist()
    moved = np.flatnonzero(belief.edges[chosen].max(0, initial=0) > 0.5).tolist() if for_causes else []
    alike = {names.index(name) for group in belief.copies for name in group}  # No run tells these apart.
    tested = sorted({*chosen, *moved} - {target, *alike}, key=lambda at: (abs(parents[at] - 0.5), at))
    unsettled = [at for at in tested if _SETTLED < parents[at] < 1 - _SETTLED]
    if named := unsettled or tested[:1] * for_causes:
        listed = joined((f"{names[at]} (now {parents[at]:.2f})" for at in named), _MOST_IN_A_REASON)
        yield f"It tests whether {names[target]} depends directly on {listed}."
    spare = belief.knobs.columns[is_set & belief.space.optional & (reach_of(belief, is_set) < _SETTLED)]
    if idle := [names[at] for at in spare if at not in named]:
        yield f"Setting {joined(idle, _MOST_IN_A_REASON)} probably changes nothing, and checks that."
