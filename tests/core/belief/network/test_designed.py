"""What a designed campaign concludes, on logs whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from core.advice.forecast import assess
from core.belief.posterior import believe
from core.campaign.ask import ask
from core.campaign.recommend import recommend
from core.policy.policies import RULES
from core.problem import Bound, Knob, Limit, Problem
from tests.support.beliefs import history_of, normals, predict, width


def uniforms(seed, count, rows):
    return np.random.default_rng([seed, 7]).uniform(-1, 1, (count, rows))


def designed(columns, knobs, reach=1.0, failed=(), levels=None, **options):
    knobs = tuple(Knob(knob, -reach, reach) if isinstance(knob, str) else knob for knob in knobs)
    problem = Problem("Y", "maximize", knobs, designed=True, **options)
    return problem, history_of(columns, dict.fromkeys(problem.knob_names, True), levels, failed=failed)


def belief(*arguments, context=None, **options):
    return believe(*designed(*arguments, **options), 0, context=context)


def adopted(belief):
    answer = recommend(belief, 0)
    return answer.options[0], " ".join(answer.warnings)


def causes(belief):
    return {name for name, chance in belief.parents().items() if chance > 0.5}


def process(rows, seed=0, noise=0.04):
    """Five knobs drive two intermediates, and Y peaks at one value of each."""
    (a, b, c, d, e), shocks = uniforms(seed, 5, rows), noise * normals(seed, 3, rows)
    m, n = a + b + 0.5 * c + shocks[0], d - e + shocks[1]
    y = np.exp(-2 * (m - 0.4) ** 2 - 2 * (n + 0.3) ** 2) + shocks[2] / 2
    return dict(zip("ABCDEMNY", (a, b, c, d, e, m, n, y), strict=True))


def test_intermediates_are_found_and_halve_the_error_of_the_knobs_alone():
    log, truth = process(35), process(200, 1, noise=0)
    settings = [{name: truth[name][row] for name in "ABCDE"} for row in range(200)]
    network, plain = belief(log, "ABCDE"), belief({name: log[name] for name in "ABCDEY"}, "ABCDE")
    errors = [
        np.std([o.target.mean for o in assess(model, settings)] - truth["Y"]) for model in (network, plain)
    ]
    assert causes(network) == {"M", "N"}
    assert errors[0] < errors[1] / 2
    assert network.edges[network.names.index("A"), network.names.index("M")] > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_an_effect_of_the_target_and_an_irrelevant_column_are_no_causes(seed):
    (a, b, c), (y, effect, other) = uniforms(seed, 3, 40), normals(seed, 3, 40)
    y = np.sin(2 * a) + b + 0.3 * y
    found = belief({"A": a, "B": b, "C": c, "Y": y, "E": y + 0.4 * effect, "O": c + 0.3 * other}, "ABC")
    assert causes(found) == {"A", "B"}
    assert found.edges[found.names.index("Y"), found.names.index("E")] > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_near_copy_of_the_target_is_never_a_certain_cause(seed):
    (a, b), (y, effect) = uniforms(seed, 2, 40), normals(seed, 2, 40)
    y = np.sin(2 * a) + b + 0.3 * y
    found = belief({"A": a, "B": b, "Y": y, "E": y + 0.05 * effect}, "AB")
    assert found.parents()["E"] < 0.9
    assert predict(found, A=0.6, B=0.5).target.mean == pytest.approx(np.sin(1.2) + 0.5, abs=0.35)


@pytest.mark.parametrize("seed", range(3))
def test_a_cause_and_an_effect_of_the_target_are_told_apart(seed):
    (a, b), (m, y, effect) = uniforms(seed, 2, 50), normals(seed, 3, 50)
    m = 2 * a**2 + 0.3 * m
    y = m + b + 0.1 * y
    assert causes(belief({"A": a, "B": b, "M": m, "Y": y, "E": y + 0.3 * effect}, "AB")) == {"B", "M"}


def test_what_is_known_of_the_graph_overrules_the_data():
    known = belief(
        process(30), "ABCDE", results=("N",), forbidden=(("A", "Y"),), required=(("C", "Y"),)
    ).parents()
    assert (known["N"], known["A"], known["C"]) == (0, 0, 1)


@pytest.mark.parametrize(("rows", "knobs", "logs"), [(10, 3, 10), (40, 15, 4)])
def test_pure_noise_promises_nothing(rows, knobs, logs):
    names, claims = [f"K{at:02}" for at in range(knobs)], 0
    for seed in range(logs):
        columns = dict(zip(names, uniforms(seed, knobs, rows), strict=True)) | {
            "Y": normals(seed, 1, rows)[0]
        }
        found = belief(columns, names)
        claims += adopted(found)[0].gain.interval[0] > 0 or max(found.parents().values()) > 0.9
    assert claims <= logs // 10


def test_three_causes_are_found_among_forty_knobs():
    names = [f"K{at:02}" for at in range(40)]
    columns = dict(zip(names, uniforms(0, 40, 70), strict=True))
    columns["Y"] = (
        columns["K03"] - 2 * columns["K17"] ** 2 + 0.7 * columns["K31"] + 0.2 * normals(0, 1, 70)[0]
    )
    found = belief(columns, names)
    best, _ = adopted(found)
    truth = best.setting["K03"] - 2 * best.setting["K17"] ** 2 + 0.7 * best.setting["K31"]
    assert causes(found) == {"K03", "K17", "K31"}
    assert truth > 1.5
    assert abs(best.target.mean - truth) < width(best.target) < 1


def test_a_long_log_shows_a_cause_that_is_too_faint_for_the_rows_that_the_chains_see():
    (a, b, c), noise = uniforms(0, 3, 4000), normals(0, 1, 4000)[0]
    found = belief({"A": a, "B": b, "C": c, "Y": 2 * a + 0.17 * b + noise}, "ABC")
    assert causes(found) == {"A", "B"}
    assert predict(found, A=0.5, B=0.6, C=0).target.mean == pytest.approx(1.102, abs=0.15)


def test_a_knobs_range_does_not_change_the_causes():
    assert belief(process(25), "ABCDE").parents() == pytest.approx(
        belief(process(25), "ABCDE", reach=500).parents(), abs=0.02
    )


def test_a_knob_is_cleared_only_where_it_has_been():
    (a, b), noise = uniforms(0, 2, 50), normals(0, 1, 50)[0]
    found = belief({"A": a, "B": b, "Y": a + 0.1 * noise}, "AB", reach=10)
    assert width(predict(found, A=0, B=10).target) > 5 * width(predict(found, A=0, B=0).target)


@pytest.mark.parametrize("slip", [2624.0, -999.0, 12.0], ids=["typo", "placeholder", "within the range"])
def test_an_outlying_result_is_named_and_changes_nothing(slip):
    (a, b, c), noise = uniforms(1, 3, 50), normals(1, 1, 50)[0]
    y = 20 + 8 * b - 6 * a**2 + 0.3 * noise
    y[row := int(y.argmax())] = slip
    found = belief({"A": a, "B": b, "C": c, "Y": y}, "ABC")
    best, warnings = adopted(found)
    assert causes(found) == {"A", "B"}
    assert best.target.mean == pytest.approx(28, abs=0.7)
    assert f"In row {row + 1}, Y = {slip:g}" in warnings


def test_a_lone_success_among_flat_results_is_pursued():
    (a, b), noise = uniforms(2, 2, 25), normals(2, 1, 25)[0]
    y = np.where(np.arange(25) == 11, 80, 2 + 0.3 * noise)
    found = belief({"A": a, "B": b, "Y": y}, "AB")
    assert not found.surrogate.diagnostics.outliers
    assert "counts only as slightly beyond" in adopted(found)[1]


def test_drift_is_named_and_the_forecast_is_for_the_next_run():
    time, (noise, jitter), (a,) = np.linspace(-1, 1, 30), normals(0, 2, 30), uniforms(0, 1, 30)
    found = belief({"A": a, "B": 0.7 * time + 0.15 * jitter, "Y": 65 - 10 * time + noise}, "AB")
    best, warnings = adopted(found)
    assert not causes(found)
    assert best.target.mean == pytest.approx(55, abs=2.5)
    assert best.gain.interval[0] < 0 < best.gain.interval[1]
    assert "Y drifts with time" in warnings


def test_a_log_sorted_by_its_target_has_no_drift():
    columns = process(30)
    found = belief({name: values[columns["Y"].argsort()] for name, values in columns.items()}, "ABCDE")
    assert (found.surrogate.diagnostics.drift, causes(found)) == (0, {"M", "N"})


def test_advice_is_for_the_current_context_and_a_new_one_borrows_from_the_others():
    (a, b), lot, noise = uniforms(0, 2, 44), np.arange(44) % 2, normals(0, 1, 44)[0]
    columns = {"A": a, "B": b, "L": lot, "Y": 2 * b - 2 * (a - np.where(lot, 0.5, -0.5)) ** 2 + 0.1 * noise}
    case = designed(columns, "AB", levels={"L": ("old", "new")})
    problem = replace(case[0], context=("L",))
    latest, old, unseen = (
        adopted(believe(problem, case[1], 0, context=c))[0] for c in ({}, {"L": "old"}, {"L": "next"})
    )
    assert (latest.setting["A"], old.setting["A"]) == pytest.approx((0.5, -0.5), abs=0.2)
    assert unseen.setting["B"] > 0.7
    assert width(unseen.target) > 2 * width(old.target)


def test_a_knob_that_acts_over_decades_gets_a_log_scale():
    dose, noise = 10 ** (2 * uniforms(0, 1, 30)[0] - 1), normals(0, 1, 30)[0]
    columns = {"D": dose, "Y": 60 * np.exp(-(np.log10(dose / 0.05) ** 2)) + 2 * noise}
    best, warnings = adopted(belief(columns, [Knob("D", 0.001, 10)]))
    assert 0.03 < best.setting["D"] < 0.08
    assert "D is modelled and searched on a log scale" in warnings
    assert belief(columns, [Knob("D", 0.001, 10, scale="linear")]).problem.knob("D").scale == "linear"


def test_a_wide_knob_with_a_straight_effect_keeps_its_scale():
    dose = 5.005 + 4.995 * uniforms(0, 1, 30)[0]
    assert (
        belief({"D": dose, "Y": dose + normals(0, 1, 30)[0]}, [Knob("D", 0.01, 10)]).problem.knob("D").scale
        is None
    )


def test_a_rare_event_gets_the_binomial_interval():
    columns = {"A": uniforms(0, 1, 150)[0], "Y": np.arange(150) % 17 == 3}
    option = predict(belief(columns, "A"), A=0)
    assert option.target.interval == pytest.approx((0.034, 0.098), abs=0.015)  # Jeffreys's, for 9 of 150.
    assert option.single_run == (0, 1)


@pytest.mark.parametrize("bounds", [(Bound("Y", 0, 100),), ()], ids=["stated", "never negative"])
def test_a_trend_stops_only_at_bounds_that_were_stated(bounds):
    a = uniforms(0, 1, 30)[0]
    found = belief(
        {"A": a, "Y": np.clip(50 + 48 * a + normals(0, 1, 30)[0], 0.1, 100)}, "A", reach=4, bounds=bounds
    )
    low, high = predict(found, A=-4), predict(found, A=4)
    assert (min(*low.target.interval, *low.single_run) >= 0) == bool(bounds)
    assert (max(*high.target.interval, *high.single_run) <= 100) == bool(bounds)


def test_a_single_run_scatters_by_its_own_noise_and_its_intermediates():
    (a,), (m, y) = uniforms(0, 1, 150), normals(0, 2, 150)
    m = 2 * a + 0.4 * m
    low, high = predict(belief({"A": a, "M": m, "Y": m + 0.3 * y}, "A"), A=0).single_run
    assert (high - low) / 2 == pytest.approx(1.645 * 0.5, rel=0.2)


def test_runs_that_failed_when_hot_keep_the_advice_cool():
    a, b = uniforms(0, 2, 36)
    works = a < 0.3
    columns = {"A": a[works], "B": b[works], "Y": (2 * a + b + 0.1 * normals(0, 1, 36)[0])[works]}
    found = belief(
        columns, "AB", failed=[{"A": x, "B": y} for x, y in zip(a[~works], b[~works], strict=True)]
    )
    suggested = [option.setting["A"] for option in ask(found, RULES["ucb"], 0, batch=4).options]
    assert -0.2 < adopted(found)[0].setting["A"] < 0.3
    assert sum(value < 0.3 for value in suggested) >= 3
    assert predict(found, A=0.9, B=0).success < 0.1 < 0.9 < predict(found, A=-0.5, B=0).success


def test_failures_that_strike_anywhere_only_lower_the_chance():
    a, works = uniforms(0, 1, 60)[0], np.arange(60) % 4 > 0
    found = belief(
        {"A": a[works], "Y": (a + 0.1 * normals(0, 1, 60)[0])[works]},
        "A",
        failed=[{"A": x} for x in a[~works]],
    )
    best, _ = adopted(found)
    assert best.setting["A"] > 0.8
    assert best.success == pytest.approx(0.75, abs=0.12)


def test_a_higher_confidence_keeps_further_from_a_limit():
    (a,), (y, z) = uniforms(0, 1, 20), normals(0, 2, 20)
    columns = {"A": a, "Y": a + 0.05 * y, "Z": a + 0.3 * z}
    bold, careful = (
        adopted(belief(columns, "A", limits=(Limit("Z", high=0.3, confidence=c),)))[0] for c in (0.5, 0.95)
    )
    assert bold.outcomes["Z"].mean == pytest.approx(0.3, abs=0.02)
    assert careful.outcomes["Z"].interval[1] == pytest.approx(0.3, abs=0.04)
    assert careful.setting["A"] < bold.setting["A"] - 0.05


def test_an_untried_label_is_tried_before_a_good_one_is_polished_further():
    (a,), label, labels = uniforms(0, 1, 24), np.arange(24) % 4, tuple("vwxyz")
    columns = {"A": a, "L": label, "Y": 0.4 * label + 0.3 * a + 0.1 * normals(0, 1, 24)[0]}
    found = belief(columns, ["A", Knob("L", choices=labels)], levels={"L": labels})
    assert ask(found, RULES["ucb"], 0).options[0].setting["L"] == "z"
    assert adopted(found)[0].setting["L"] == "y"
    assert width(predict(found, A=0, L="y").target) < 0.3


def test_two_runs_at_one_setting_leave_a_new_context_in_doubt():
    """The old line's yield rises with A. The new line may do so too, or not."""
    a, line = np.r_[uniforms(0, 1, 30)[0], -0.8, -0.8], np.r_[np.zeros(30), 1, 1]
    columns = {"A": a, "L": line, "Y": 10 * a - 4 * line + 0.3 * normals(0, 1, 32)[0]}
    problem, history = designed(columns, "A", levels={"L": ("old", "new")}, context=("L",))
    old, new = (
        predict(believe(problem, history, 0, context={"L": at}), A=0.8).target for at in ("old", "new")
    )
    assert new.interval[0] < 4 < new.interval[1] and width(new) > 5 * width(old)


def test_intermediates_help_along_a_chain_of_five_that_multiply():
    def stages(knobs, noise):
        return np.cumprod((1 - 0.4 * (knobs - 0.3) ** 2) * (1 + 0.02 * noise), 0)

    def miss(columns):
        options = assess(belief(columns, "ABCDE"), [dict(zip("ABCDE", row, strict=True)) for row in probes.T])
        return np.std([option.target.mean for option in options] - stages(probes, 0)[-1])

    knobs, probes = uniforms(0, 5, 25), uniforms(1, 5, 100)
    columns = dict(zip([*"ABCDE", *"MNOPY"], [*knobs, *stages(knobs, normals(0, 5, 25))], strict=True))
    assert miss(columns) < 0.75 * miss({name: columns[name] for name in "ABCDEY"})


def test_of_two_replicates_that_disagree_neither_is_discounted_unless_the_rest_can_tell():
    (a,), (noise,) = uniforms(3, 1, 30), normals(3, 1, 30)
    a, label = np.r_[a, 0.2, 0.2], np.r_[np.arange(30) % 2, 2, 2]

    def outliers(label, last_two):
        columns = {"A": a, "L": label, "Y": a + label + np.r_[0.02 * noise, last_two]}
        found = belief(columns, ["A", Knob("L", choices=tuple("xyz"))], levels={"L": tuple("xyz")})
        return [row for row, _ in found.surrogate.diagnostics.outliers]

    assert outliers(label, [-0.1, 0.1]) == []
    assert outliers(label % 2, [-0.2, 0.0]) == [30]


@pytest.mark.parametrize(("value", "discounted"), [(70.0, []), (10.0, [0])])
def test_a_surprise_towards_the_value_to_match_is_kept_as_a_discovery(value, discounted):
    a, (noise,) = np.resize([-1.0, 0, 1], 60), normals(5, 1, 60)
    problem, history = designed({"A": a, "Y": 40 + 0.8 * a + np.r_[9, noise[1:]]}, "A")
    found = believe(replace(problem, goal="match", value=value), history, 0)
    assert [row for row, _ in found.surrogate.diagnostics.outliers] == discounted
