"""An output that is worked out from the target is forecast through its formula."""

import numpy as np
import pytest

from core.analysis.cross_validation import cross_validate
from core.problem import Knob, Limit, Objective, Problem
from tests.support.beliefs import belief_of, normals

KNOBS = (Knob("heat", 0, 1), Knob("flow", 0.01, 1, scale="log"), Knob("conc", 1, 5))
SETTINGS = [{"heat": heat, "flow": flow, "conc": 5 - 4 * flow} for heat in (0.2, 0.9) for flow in (0.02, 0.9)]
NOISE = 0.05


def conversion(heat, flow):
    return 0.3 + heat - 0.1 * np.log(flow)


def fitted(formula, designed=True, rows=30, noise=NOISE, **options):
    """`formula(y, purity, flow, conc)` gives the objective `made`. Of the observations, none sets a knob."""
    (heat, flow, conc), shocks = np.random.default_rng(1).random((3, rows)), normals(2, 2, rows)
    knobs = {"heat": heat, "flow": 0.01 * 100**flow, "conc": 1 + 4 * conc}
    y = conversion(heat, knobs["flow"]) + noise * shocks[0]
    purity = 0.9 - 0.3 * heat + 0.02 * shocks[1]
    columns = knobs | {"purity": purity, "y": y, "made": formula(y, purity, knobs["flow"], knobs["conc"])}
    options = options or {"objectives": (Objective("made", "maximize"),)}
    problem = Problem("y", "maximize", KNOBS, designed=designed, **options)
    return belief_of(problem, columns, was_set=dict.fromkeys(knobs, designed | (np.arange(rows) < rows // 2)))


def draws_of(belief, settings):
    columns, data = list(belief.outputs), belief.data
    z = belief.surrogate.draws(belief.space.encoding.points(settings))
    return data.centre[columns, None, None] + data.scale[columns, None, None] * z


def values_of(name):
    return np.array([[setting[name]] for setting in SETTINGS])


@pytest.mark.parametrize("designed", [True, False])
@pytest.mark.parametrize(
    "formula", [lambda y, _, flow, conc: 7 * y * flow * conc, lambda y, _, flow, conc: 20 * y - 3 * conc - 9]
)
def test_each_draw_is_the_formula_of_the_draw_of_the_target(formula, designed):
    target, made = draws_of(fitted(formula, designed), SETTINGS)
    assert made == pytest.approx(formula(target, None, values_of("flow"), values_of("conc")), abs=1e-4)


def test_a_limited_column_that_is_listed_under_results_follows_too():
    belief = fitted(lambda y, _, flow, __: y / flow, results=("made",), limits=(Limit("made", high=9),))
    target, made = draws_of(belief, SETTINGS)
    assert made == pytest.approx(target / values_of("flow"), rel=1e-4)


@pytest.mark.parametrize("designed", [True, False])
def test_a_measured_term_is_forecast_though_it_is_no_output(designed):
    _, made = draws_of(fitted(lambda y, purity, flow, _: y * purity * flow, designed, rows=60), SETTINGS)
    heat, flow = values_of("heat")[:, 0], values_of("flow")[:, 0]
    assert made.mean(1) == pytest.approx(conversion(heat, flow) * (0.9 - 0.3 * heat) * flow, rel=0.1)


def test_the_mean_of_a_ratio_allows_for_the_noise_of_its_divisor():
    belief = fitted(lambda y, _, __, conc: conc / y, rows=150, noise=0.12)
    target, made = draws_of(belief, [{"heat": 0.2, "flow": 0.3, "conc": 2}])
    runs = target[0][:, None] + 0.12 * normals(3, 1, 2000)
    assert made.mean() == pytest.approx((2 / runs).mean(), rel=0.02)
    assert (2 / target).mean() < 0.98 * made.mean()


def test_a_knob_that_is_left_alone_leaves_the_forecast_to_the_model():
    belief = fitted(lambda y, _, __, conc: y * conc, designed=False, rows=200)
    _, made = draws_of(belief, [{"heat": 0.5, "flow": 0.1}])
    assert made.mean() == pytest.approx(3 * conversion(0.5, 0.1), rel=0.1)


def test_held_out_runs_of_the_formula_are_covered_as_those_of_the_target_are():
    belief = fitted(lambda y, _, flow, conc: 7 * y * flow * conc)
    scores = cross_validate(belief.problem, belief, 0).scores
    assert [row.covered for row in scores["made"].rows] == [row.covered for row in scores["y"].rows]
