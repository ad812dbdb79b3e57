"""What must hold for any right model, whatever the campaign.

Intervals are 90%. A quarter of one's width is 0.8 standard deviations. A mean of 64 independent draws errs by
an eighth of one, so two such means differ by that much less than once in 100,000. Any other comparison
allows what a right model exceeds about once in 1,000.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.stats import binom

from core.campaign.advice import Estimate
from tests.properties.campaigns import COST_NOISE, KINDS
from tests.properties.cases import SDS_WIDE, Case, chosen, error, on, width

shared = cache(Case.of)


@pytest.fixture
def case(request):
    return shared(*request.param)


def shown(estimate):
    centre = estimate.mean if isinstance(estimate, Estimate) else estimate.size
    return f"{centre:.5g} [{estimate.interval[0]:.5g}, {estimate.interval[1]:.5g}]"


def changed_effects(case, other, share):
    """Describe the effects whose size moves by over `share` of their width, or whose width doubles or halves.

    The widths of an effect that may be nothing are not compared: where its chance is near 5%, the top of a
    right interval jumps.
    """
    for knob, first in sorted(case.explanation.effects.items()):
        second = other.explanation.effects[knob]
        narrow, wide = sorted((width(first), width(second)))
        moved = abs(first.size - second.size) > max(share * (narrow + wide) / 2, case.resolution)
        clear = first.interval[0] > 0 or second.interval[0] > 0
        if moved or (clear and wide > 2 * max(narrow, SDS_WIDE * case.resolution)):
            yield f"the effect of {knob} goes from {shown(first)} to {shown(second)}"


def assert_none(case, *faults):
    found = [fault for some in faults for fault in some]
    assert not found, f"{case}: {'; '.join(found)}"


# Another command


def other_forecasts(case, command, options):
    """One posterior gives one forecast, so a hundredth of the width allows only for rounding."""
    for option, forecast in zip(options, case.study.predict([each.setting for each in options]), strict=True):
        for name, first in {**option.outcomes, "y": option.target}.items():
            second = {**forecast.outcomes, "y": forecast.target}[name]
            if not np.allclose(
                (first.mean, *first.interval), (second.mean, *second.interval), 0, width(second) / 100
            ):
                yield f"{command} gives {name} {shown(first)} and predict {shown(second)}"
        if not np.allclose(option.single_run, forecast.single_run, 0, np.ptp(forecast.single_run) / 100):
            yield f"{command} gives one run {option.single_run} and predict {forecast.single_run}"
        if abs(option.success - forecast.success) > 0.01:
            yield f"{command} gives success {option.success:.2f} and predict {forecast.success:.2f}"


@on()
def test_every_command_gives_the_same_forecast(case):
    best = case.study.best()
    assert case.explanation.outlook.best.setting == best.setting
    answers = {
        "ask": case.suggestions,
        "best": [best],
        "pareto": case.study.pareto(),
        "explain": [case.explanation.outlook.best],
    }
    assert_none(case, *(other_forecasts(case, *answer) for answer in answers.items()))


@on("factorial", "plates", "replicates", "side_product", "observed")
def test_every_command_gives_the_same_noise(case):
    """Cross-validation refits to most of the rows. On 8 degrees of freedom, a standard deviation from all new
    rows errs by only a quarter, so one from nearly the same rows is well within a factor of 1.5."""
    explained, validated, best = (
        case.explanation.outlook.noise,
        case.validation.scores.noise,
        case.study.best(),
    )
    assert 1 / 1.5 < validated / explained < 1.5, f"{case}: explain {explained:.3g}, validate {validated:.3g}"
    run, noise = np.ptp(best.single_run), SDS_WIDE * explained
    least = 0 if case.problem.bounds else noise / 1.5  # A bound cuts the interval short.
    assert least <= run < 1.5 * np.hypot(width(best.target), noise), (
        f"{case}: explain gives the noise {explained:.3g}, but one run spans {run:.3g} and its mean "
        f"{width(best.target):.3g}"
    )


@on()
def test_every_command_gives_the_same_causes(case):
    """An effect whose interval excludes 0 has a chance of 95%, and needs an edge that leaves its knob."""
    edges = case.study.edges()
    assert case.study.parents() == {
        cause: chance for (cause, effect), chance in edges.items() if effect == "y"
    }
    for knob, effect in case.explanation.effects.items():
        leaving = sum(chance for (cause, _), chance in edges.items() if cause == knob)
        assert effect.interval[0] == 0 or leaving > 0.75, (
            f"{case}: {knob} has the effect {shown(effect)}, but edges of {leaving:.2f} in all"
        )


# Another seed


def changed_forecasts(case, other):
    pairs = [(a.target, b.target) for a, b in zip(case.forecasts, other.forecasts, strict=True)]
    moves = [abs(a.mean - b.mean) / max((width(a) + width(b)) / 2, 4 * case.resolution) for a, b in pairs]
    if max(moves) > 0.25:
        a, b = pairs[np.argmax(moves)]
        yield f"a forecast moves by {max(moves):.2f} widths, from {shown(a)} to {shown(b)}"
    # From 64 draws a width errs by 11%, so a factor of 1.5 is 2.6 standard errors even if all err together.
    ratio = sum(width(a) for a, _ in pairs) / sum(width(b) for _, b in pairs)
    if not 1 / 1.5 < ratio < 1.5:
        yield f"the intervals' widths differ by a factor of {ratio:.2f}"


def changed_causes(case, other):
    """Two shares of 64 independent draws differ by 0.3, or 3.4 standard errors, less than once in 1,000."""
    for name, chance in case.study.parents().items():
        if abs(chance - other.study.parents()[name]) > 0.3:
            yield f"{name} is a cause at {chance:.2f} and at {other.study.parents()[name]:.2f}"


@on()
def test_another_seed_changes_the_answers_by_far_less_than_their_intervals(case):
    other = case.but(fit_seed=1)
    assert_none(
        case, changed_forecasts(case, other), changed_causes(case, other), changed_effects(case, other, 0.25)
    )


# Changes to the log that tell nothing of the knobs. They may move an effect only within its interval.


@on("factorial", "sweep", "plates", "observed")
def test_shuffling_the_rows_keeps_the_effects(case):
    rows = [case.rows[at] for at in case.random("shuffle").permutation(len(case.rows))]
    assert_none(case, changed_effects(case, case.but(rows=rows), 0.5))


def extra_columns(case):
    """Columns that are no cause of the target. Each has a value for every measured row."""
    y, random = np.array([row["y"] for row in case.measured]), case.random("column")
    z, noise = (y - y.mean()) / y.std(), random.normal(size=len(y))
    first, second = (
        np.array([row[knob.name] for row in case.measured]) / knob.high for knob in case.system.knobs[:2]
    )
    return {
        "effect": 3 + z + 0.2 * z**2 + 0.3 * noise,
        "side_product": np.exp(2 * first + second + 0.05 * noise),
        "near_copy": y + 0.2 * case.system.noise * noise,
        "noise": noise,
    }


@on("factorial", "sweep", "plates", "replicates", "side_product", "contexts", "bounds", "confounded")
def test_a_column_that_is_no_cause_keeps_the_effects(case):
    columns = list(extra_columns(case).items())
    name, values = columns[(list(KINDS).index(case.kind) + case.seed) % len(columns)]
    cells = iter(values.tolist())
    rows = [row if row["y"] == "FAILED" else {**row, "extra": next(cells)} for row in case.rows]
    other = case.but(rows=rows)
    assert_none(f"{case} with the column {name}", changed_effects(case, other, 0.5))


# A setting that was measured


def misfits(case):
    context = case.system.context.items()
    rows = [row for row in case.rows if row.get("intervention") != "" and context <= row.items()]
    pairs = list(zip(rows, case.study.predict(map(case.setting, rows)), strict=True))
    for row, option in pairs:
        chance = 1 - option.success if row["y"] == "FAILED" else option.success
        if chance < 0.001:
            yield f"{row} had a chance of {chance:.2g} to end so"
    pairs = [(row, option) for row, option in pairs if row["y"] != "FAILED"]
    for row, option in pairs:
        if abs(error(row["y"], option.target.mean, option.single_run, case.resolution)) > SDS_WIDE:
            yield f"{row} is forecast at {option.target.mean:.5g}, and one run within {option.single_run}"
        if (cost := option.outcomes.get("cost")) and abs(row["cost"] - cost.mean) > np.hypot(
            width(cost), SDS_WIDE * COST_NOISE
        ):
            yield f"{row} is forecast to cost {shown(cost)}"
    held = sum(option.single_run[0] <= row["y"] <= option.single_run[1] for row, option in pairs)
    if held < binom.ppf(0.001, len(pairs), 0.9):
        yield f"the intervals for one run hold {held} of {len(pairs)} measurements"
    # Wide intervals would pass all that. The true mean misses by the noise, and a fit to these rows by less.
    miss = np.sqrt(np.mean([(row["y"] - option.target.mean) ** 2 for row, option in pairs]))
    if miss > 2 * np.hypot(case.system.noise, case.system.hidden):
        yield f"the forecasts miss the measurements by {miss:.3g}"


@on()
def test_a_measured_setting_gets_a_forecast_that_its_measurements_could_have_come_from(case):
    assert_none(case, misfits(case))


# Observations beside experiments


def miss(case):
    return np.sqrt(
        np.mean([(each.target.mean - case.system.truth(each.setting)) ** 2 for each in case.forecasts])
    )


@on("factorial", "labels", "observed", "confounded")
def test_observations_do_not_make_the_experiments_clearly_worse(case):
    """Clearly worse is twice the error beside that of one run, or a quarter of the possible gain lost.

    Both logs are read as ones that may hold observations, so the rows are all that differs.
    """
    system, problem = case.system, replace(case.problem, designed=False)
    experiments = system.as_experiments([row for row in case.rows if row.get("intervention") != ""])
    observations = system.observations(300, case.random("observations"))
    alone, beside = (case.but(rows=[*rows, *experiments], problem=problem) for rows in ((), observations))
    assert miss(beside) < np.hypot(2 * miss(alone), system.noise), (
        f"{case}: the error goes from {miss(alone):.3g} to {miss(beside):.3g}"
    )
    if not problem.objectives:
        before, after = (system.regret(each.study.best().setting) for each in (alone, beside))
        assert after < before + 0.25, f"{case}: the regret goes from {before:.2f} to {after:.2f}"


# Settings as read back


def changed_verdicts(case, other):
    """A verdict near its threshold may flip, so the figures behind the verdicts are compared."""
    first, second = case.validation.scores, other.validation.scores
    # The settings' errors add a little noise of their own: under 1% of the variance.
    if abs(first.r2 - second.r2) > np.ptp(first.r2_interval) / 2 + 0.01:
        yield f"R² goes from {first.r2:.3f}, within {np.round(first.r2_interval, 3)}, to {second.r2:.3f}"
    if np.isnan(first.replicate_noise) != np.isnan(second.replicate_noise):
        yield f"the replicates' noise goes from {first.replicate_noise:.3g} to {second.replicate_noise:.3g}"
    first, second = case.explanation.outlook, other.explanation.outlook
    if first.stop != second.stop and abs(first.chance - second.chance) > 0.3:
        yield f"'{first.reason}' becomes '{second.reason}'"


def repeats(case, suggestions):
    """The suggestions that the log has measured already, in this context."""
    run = [case.setting(row) for row in case.measured if case.system.context.items() <= row.items()]
    return [dict(option.setting) for option in suggestions if dict(option.setting) in run]


@on("plates", "replicates")
def test_settings_that_are_off_by_a_trifle_keep_the_verdict_and_count_as_run(case):
    random, numbers = (
        case.random("jitter"),
        [knob.name for knob in case.problem.knobs if not knob.categorical],
    )
    rows = [
        {**row, **{name: row[name] * random.uniform(0.997, 1.003) for name in numbers}} for row in case.rows
    ]
    other = case.but(rows=rows)
    assert_none(case, changed_verdicts(case, other))
    if all(knob.grid or knob.categorical for knob in case.problem.knobs):
        assert repeats(case, case.suggestions) or not repeats(case, other.suggestions)


# Ten times the rows


LENGTHENED = ("factorial", "side_product", "bounds", "confounded")
INDEPENDENT = 5  # The errors of one fit go together, and are taken to be worth only so many independent ones.


@on(*LENGTHENED)
def test_ten_times_the_rows_give_intervals_that_still_hold_the_truth(case):
    """A root mean square of 5 independent errors exceeds 2 standard deviations about once in 1,000."""
    long, faults = case.tenfold, []
    if (typical := np.sqrt(np.mean(long.errors**2))) > 2:
        held = np.mean(abs(long.errors) < SDS_WIDE / 2)
        faults.append(
            f"the truth is typically {typical:.1f} sd away, and {held:.0%} of the intervals hold it"
        )
    before, after = (np.mean([width(option.target) for option in each.forecasts]) for each in (case, long))
    if after > 1.5 * before:  # To hold the truth by being wide is no answer.
        faults.append(f"the intervals widen from {before:.3g} to {after:.3g}")
    for at, knob in enumerate(case.problem.knob_names if case.problem.designed else ()):
        effect, truth = long.explanation.effects[knob], case.system.effect(at)
        if abs(error(truth, effect.size, effect.interval, long.resolution)) > SDS_WIDE:
            faults.append(f"the effect of {knob} is {truth:.5g}, and given as {shown(effect)}")
    assert_none(case, faults)


def test_over_all_the_long_logs_nine_intervals_in_ten_hold_the_truth():
    held = [np.mean(abs(shared(*key).tenfold.errors) < SDS_WIDE / 2) for key in chosen(*LENGTHENED)]
    count = INDEPENDENT * len(held)
    assert np.mean(held) >= binom.ppf(0.001, count, 0.9) / count
