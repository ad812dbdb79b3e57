"""Whether the advice is right for problems that use the whole language, with the model's part made exact."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from core.advice.forecast import assess
from core.campaign.ask import ask
from core.campaign.pareto import pareto
from core.campaign.recommend import recommend
from core.campaign.state import Campaign
from core.errors import InputError
from core.history import empty_history
from core.policy.policies import RULES
from core.problem import Candidates, Knob, Limit, Objective, Problem
from tests.support.beliefs import history_of
from tests.support.known_beliefs import believe_with
from tests.support.rules import broken, exact_fit

GREEDY = RULES["greedy"]


def unit(names, **options):
    return Problem("Y", "maximize", tuple(Knob(name, 0, 1) for name in names), **{"designed": True} | options)


def knowing(problem, truth, tried=None, **options):
    """A belief that knows `truth(*knobs) -> outputs` almost exactly. `tried` has a row for each knob."""
    if tried is None:
        tried = [np.random.default_rng(at).uniform(k.low, k.high, 12) for at, k in enumerate(problem.knobs)]
    columns = dict(zip(problem.knob_names, tried, strict=True))
    columns |= dict(zip(problem.outputs, truth(*np.array(tried)), strict=True))

    history = history_of(columns, was_set=dict.fromkeys(problem.knob_names, problem.designed), **options)
    return believe_with(exact_fit(truth), problem, history)


def adopted(belief):
    return recommend(belief, 0).options[0]


def suggested(belief, batch=1):
    return [dict(option.setting) for option in ask(belief, GREEDY, 0, batch=batch).options]


def slope(a, b, c):
    return [a + 2 * b + 2 * c - 9]


@pytest.mark.parametrize(
    ("constraints", "optimum"),
    [
        (("a**2 + b**2 + c**2 <= 0.81",), (0.3, 0.6, 0.6)),  # along the gradient, at the radius
        (("a + 3*b + c <= 1.6", "c <= 0.5 * a"), (1, 1 / 30, 0.5)),  # a vertex of the linear programme
        (("(a - 0.5)**2 + (b - 0.5)**2 + (c - 0.5)**2 <= 9e-8",), (0.5001, 0.5002, 0.5002)),
    ],
)
def test_an_optimum_on_a_constraint_is_reached(constraints, optimum):
    belief = knowing(unit("abc", constraints=constraints), slope)
    reach = slope(*optimum)[0] - slope(*[0.5 if len(constraints[0]) > 40 else 0] * 3)[0]
    for setting in (adopted(belief).setting, *suggested(belief)):
        assert not list(broken(belief.problem, setting))
        assert slope(**setting)[0] > slope(*optimum)[0] - 0.005 * reach


def test_a_boundary_that_is_a_round_number_is_printed_as_one():
    belief = knowing(unit("abc", constraints=("a <= 0.25", "b + a <= 0.75")), lambda a, b, c: [2 * a + b + c])
    assert adopted(belief).setting == {"a": 0.25, "b": 0.5, "c": 1}


@pytest.mark.parametrize("steps", [(None, None, None), (0.05, None, 0.1)])
def test_a_limit_on_a_calculated_cost_is_met_at_its_boundary(steps):
    knobs = tuple(Knob(name, 0, 1, step=step) for name, step in zip("abc", steps, strict=True))
    problem = replace(unit("abc", limits=(Limit("cost", high=0.81),)), knobs=knobs)
    option = adopted(knowing(problem, lambda a, b, c: [*slope(a, b, c), a**2 + b**2 + c**2]))
    assert 0.8 < sum(value**2 for value in option.setting.values()) <= 0.81
    assert option.target.mean == pytest.approx(slope(0.3, 0.6, 0.6)[0], abs=0.02)


def test_a_setting_that_keeps_a_limit_outranks_a_far_better_one_that_does_not():
    problem, tried = unit("a", limits=(Limit("Z", high=0.05),)), [np.linspace(0.9, 1, 12)]
    belief = knowing(problem, lambda a: [a**8 - 300 * (1 - a) ** 4, a], tried)
    assert 0.045 < adopted(belief).setting["a"] <= 0.05
    assert all(setting["a"] <= 0.05 for setting in suggested(belief, 3))


def test_a_value_is_matched_and_the_gain_is_the_distance_saved():
    belief = knowing(
        replace(unit("a"), goal="match", value=70), lambda a: [100 * a], [np.linspace(0, 0.8, 12)]
    )
    option = adopted(belief)
    assert (option.setting["a"], suggested(belief)[0]["a"]) == pytest.approx((0.7, 0.7), abs=0.003)
    assert option.gain.mean == pytest.approx(70 - 40, abs=0.3)


def trade(a, b):
    """The front is b = 0.5, where Z = Y ** 2."""
    return [a, a**2 + (b - 0.5) ** 2]


TRADE = unit("ab", objectives=(Objective("Z", "minimize"),))


def test_the_options_lie_on_the_front_and_span_it():
    belief = knowing(TRADE, trade)
    options = pareto(belief, 0).options
    y, z = np.transpose([(option.target.mean, option.outcomes["Z"].mean) for option in options])
    assert z == pytest.approx(y**2, abs=0.01)
    assert (np.diff(y) < 0).all() and (np.diff(z) < 0).all()
    assert y[0] > 0.99 and y[-1] < 0.1 and np.diff(y).min() > -0.25
    assert adopted(belief) == options[0]


def test_a_trifle_in_the_target_is_not_bought_with_much_of_another_objective():
    problem = unit("a", objectives=(Objective("Z", "minimize"),))
    belief = knowing(problem, lambda a: [np.minimum(a, 0.5) + 0.001 * a, a])
    assert adopted(belief).setting["a"] < 0.8 and adopted(belief).target.mean > 0.495


def test_the_front_keeps_a_limit_on_an_objective():
    options = pareto(knowing(replace(TRADE, limits=(Limit("Z", high=0.25),)), trade), 0).options
    assert max(option.outcomes["Z"].mean for option in options) <= 0.25
    assert options[0].setting["a"] == pytest.approx(0.5, abs=0.01)


def test_a_batch_fills_each_gap_in_the_front():
    # Between neighbours p < q, a adds (a - p)(q^2 - a^2), which peaks at (p + sqrt(p^2 + 3 q^2)) / 3.
    tried = np.array([0, 0.02, 0.04, 0.06, 0.1, 0.5, 0.55, 0.6, 0.9, 0.95, 1])
    settings = suggested(knowing(TRADE, trade, [tried, np.full(len(tried), 0.5)]), 2)
    peaks = [(p + np.sqrt(p**2 + 3 * q**2)) / 3 for p, q in ((0.1, 0.5), (0.6, 0.9))]
    assert sorted(setting["a"] for setting in settings) == pytest.approx(peaks, abs=0.05)


def bowl(*knobs):
    return [-sum((knob - 0.6) ** 2 for knob in knobs) - 1]


def test_a_large_table_is_searched_without_scoring_every_row():
    rows, scored = np.random.default_rng(0).random((100_000, 4)), []

    def counted(*knobs):
        scored.append(len(knobs[0]))
        return bowl(*knobs)

    order = np.argsort(-bowl(*rows.T)[0])
    belief = knowing(
        unit("abcd", candidates=Candidates(tuple("abcd"), rows)), counted, rows[order[:120:10]].T
    )
    (setting,) = suggested(belief)
    assert sum(scored) < 2500
    assert [setting[name] for name in "abcd"] in rows[order[1:8]].tolist()
    assert [adopted(belief).setting[name] for name in "abcd"] == rows[order[0]].tolist()


def test_measured_candidates_wait_until_the_others_are_used_up():
    rows = np.random.default_rng(1).random((9, 2))
    belief = knowing(unit("ab", candidates=Candidates(("a", "b"), rows)), bowl, rows[:6].T)
    assert sorted([s["a"], s["b"]] for s in suggested(belief, 3)) == sorted(rows[6:].tolist())
    assert any("repeats" in warning for warning in ask(belief, GREEDY, 0, batch=4).warnings)


def shared(per_batch, **options):
    return Problem(
        "Y", "maximize", (Knob("a", 0, 1), Knob("t", 0, 1, per_batch=per_batch, **options)), designed=True
    )


def test_a_plate_runs_at_the_best_temperature():
    settings = suggested(knowing(shared(1), bowl), 96)
    assert len({setting["a"] for setting in settings}) == 96
    (temperature,) = {setting["t"] for setting in settings}
    assert temperature == pytest.approx(0.6, abs=0.03)


def test_the_first_plate_is_central_and_the_second_is_well_away_from_it():
    (first,) = {option.setting["t"] for option in unstarted(shared(1, step=0.05)).ask(6).options}
    assert first == pytest.approx(0.5, abs=0.051)
    belief = knowing(shared(1, step=0.05), bowl, [np.linspace(0, 1, 6), np.full(6, 0.55)])
    assert abs(suggested(belief, 6)[0]["t"] - 0.55) > 0.2
    assert ask(belief, GREEDY, 0, batch=6, aim="exploit").options[0].setting["t"] == pytest.approx(
        0.6, abs=0.03
    )


def test_a_plate_is_not_given_a_temperature_whose_candidates_cannot_fill_it():
    rows = [{"a": 0.6, "t": 0.6}, *({"a": a / 8, "t": t} for a in range(8) for t in (0.1, 0.5, 0.9))]
    belief = knowing(replace(shared(1), candidates=Candidates.of(rows)), bowl)
    assert suggested(belief) == rows[:1]
    assert {setting["t"] for setting in suggested(belief, 4)} == {0.5}
    with pytest.raises(InputError, match="`per_batch` for t"):
        suggested(belief, 9)


SCREEN = Problem(
    "Y",
    "maximize",
    (
        Knob("a", 0, 1),
        Knob("b", 0, 1),
        *(Knob(name, choices=tuple("pqrstu"[:size])) for name, size in zip("KLM", (6, 4, 3), strict=True)),
    ),
    designed=True,
    limits=(Limit("Z", high=1),),
)


def unstarted(problem, **options):
    return Campaign(
        problem, replace(empty_history(problem, (*problem.outputs, *problem.knob_names)), **options), GREEDY
    )


def test_a_first_design_is_a_spread_latin_hypercube_with_balanced_labels():
    settings = [option.setting for option in unstarted(SCREEN).ask(12).options]
    for name, size in zip("KLM", (6, 4, 3), strict=True):
        assert list(Counter(setting[name] for setting in settings).values()) == [12 // size] * size
    assert len({(setting["L"], setting["M"]) for setting in settings}) >= 9
    for name in "ab":
        assert sorted(setting[name] for setting in settings) == pytest.approx(
            (np.arange(12) + 0.5) / 12, abs=0.08
        )
    # Of random Latin hypercubes of this size, fewer than one in twenty keep their points so far apart.
    plain = [[option.setting[name] for name in "ab"] for option in unstarted(unit("ab")).ask(12).options]
    cubes = (
        np.random.default_rng(0).random((200, 12, 2)).argsort(1)
        + np.random.default_rng(1).random((200, 12, 2))
    ) / 12
    assert pdist(plain).min() > np.quantile([pdist(cube).min() for cube in cubes], 0.95)


def test_without_a_measured_target_nothing_is_forecast_or_claimed():
    for problem in (SCREEN, replace(SCREEN, designed=False), TRADE):
        campaign = unstarted(problem)
        answers = (campaign.ask(2), campaign.recommend())
        for option in (
            *answers[0].options,
            *answers[1].options,
            *assess(campaign.belief, [answers[0].options[0].setting]),
        ):
            estimates = (option.target, option.gain, *option.outcomes.values())
            assert np.isnan(
                [*option.single_run, option.success, *(x for e in estimates for x in (e.mean, *e.interval))]
            ).all()
            assert not list(broken(problem, option.setting))
        (warning,) = {warning for answer in answers for warning in answer.warnings}
        assert "first design" in warning
    assert not campaign.pareto().options


def test_a_first_design_goes_where_nothing_is_pending_or_failed():
    corners = [dict(zip("ab", corner, strict=True)) for corner in product((0.1, 0.3), (0.2, 0.4))]
    for option in unstarted(unit("ab"), pending=corners[:2], failed=corners[2:]).ask(3).options:
        assert min(np.hypot(*(option.setting[n] - corner[n] for n in "ab")) for corner in corners) > 0.25


def test_one_trial_at_a_time_starts_by_filling_space():
    campaign, labels = unstarted(replace(SCREEN, limits=())), []
    for trial in range(5):
        (option,) = campaign.ask().options
        labels.append(option.setting["K"])
        campaign = campaign.tell(option.setting, {"Y": 10.0 * (trial == 0)})
    assert len(set(labels)) == 5
    assert "spreads" in option.reason and "spreads" not in campaign.ask().options[0].reason


def test_the_few_shared_values_of_a_first_design_divide_the_range_evenly():
    settings = [option.setting for option in unstarted(shared(2, step=0.05)).ask(12).options]
    counts = Counter(setting["t"] for setting in settings)
    assert sorted(counts) == pytest.approx([0.25, 0.75], abs=0.11)
    assert list(counts.values()) == [6, 6]
