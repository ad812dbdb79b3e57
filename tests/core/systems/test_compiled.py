"""Equation systems under JAX, against NumPy's sampling of the same equations."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from core.errors import InputError
from core.problem import Candidates, Knob, Limit, Mixture, Problem
from core.systems.builtin import BUILTIN
from core.systems.compiled import equation_bank
from core.systems.system import build_system, sample
from core.systems.tasks import Actions, take, true_gains

ROWS = 4000
PROBLEM = Problem("Y", "minimize", (Knob("N", 0.5, 3.7, integer=True), Knob("C", choices=(4, 1, 2))))
EQUATIONS = {
    "U": "laplace(1, 2)",
    "N": "uniform(0, 4)",
    "C": "normal(0, 1)",
    "K": "3",
    "H": "2 * N",
    "Y": "U + H + normal(0, 1)",
    "Z": "max(Y, 0) ** 0.5 * sigmoid(C) + uniform(0, 1)",
}
SYSTEMS = (build_system(PROBLEM, EQUATIONS, hidden=("U", "H")), *(BUILTIN[name] for name in sorted(BUILTIN)))


@pytest.fixture(scope="module")
def compiled():
    simulator, bank = equation_bank(SYSTEMS)
    return simulator, jax.device_get(bank), jax.jit(simulator, static_argnums=4)


def actions_of(system, settings, padded):
    values = np.full((len(settings), padded), np.nan)
    for row, setting in zip(values, settings, strict=True):
        row[[system.variables.index(name) for name in setting]] = list(setting.values())
    return Actions(~np.isnan(values), values)


@pytest.mark.parametrize("index", range(len(SYSTEMS)))
def test_every_variable_has_the_distribution_that_numpy_gives(compiled, index):
    (_, bank, simulate), system = compiled, SYSTEMS[index]
    knob = system.problem.knobs[0]
    settings = [{}, {knob.name: 1.0}]
    rows = np.asarray(
        simulate(index, jax.random.key(0), *actions_of(system, settings, bank.knobs.shape[1]), ROWS)
    )
    for setting, columns in zip(settings, rows.swapaxes(1, 2), strict=True):
        assert not columns[len(system.variables) :].any()
        for (name, expected), column in zip(sample(system, setting, 1, ROWS).items(), columns, strict=False):
            assert stats.ks_2samp(column, expected, method="asymp").pvalue > 1e-4, (setting, name)


def test_interventions_meet_the_same_noise(compiled):
    _, bank, simulate = compiled
    actions = actions_of(SYSTEMS[0], [{"N": 1}, {"N": 3}], bank.knobs.shape[1])
    low, high = np.asarray(simulate(0, jax.random.key(0), *actions, ROWS))[..., bank.target[0]]
    assert_allclose(high - low, 4, atol=1e-4)


def test_true_gains_are_in_standard_deviations_and_positive_when_better():
    simulator, bank = equation_bank(SYSTEMS[:1])
    actions = actions_of(SYSTEMS[0], [{"N": 1}, {"C": 4}, {"N": 3}, {"N": 1}], 5)
    gains = jax.jit(true_gains, static_argnums=0)(simulator, take(bank, 0), actions)
    spread = np.sqrt(2 * 2**2 + 8**2 / 12 + 1)  # Laplace, uniform and normal
    assert_allclose(gains, np.array([2, 0, -2, 2]) / spread, atol=0.1)
    assert gains[0] == gains[3]


def test_a_task_describes_its_problem(compiled):
    task = take(compiled[1], 0)
    assert SYSTEMS[0].variables == ("C", "K", "N", "Y", "Z")
    assert task.present.tolist() == [True] * 5 + [False] * 2
    assert np.flatnonzero(task.knobs).tolist() == [0, 2]
    assert np.flatnonzero(task.parents).tolist() == [2]  # N acts through the hidden H.
    assert (task.target, task.sign, task.fewest, task.most) == (3, -1, 1, 2)
    assert (task.low[2], task.high[2], task.integer[2]) == (1, 3, True)
    assert_array_equal(task.choices[[0, 2]], [[4, 1, 2], [np.inf] * 3])
    _, designed = equation_bank([replace(SYSTEMS[0], problem=replace(PROBLEM, designed=True))])
    assert designed.fewest.tolist() == designed.most.tolist() == [2]


@pytest.mark.parametrize(
    ("changes", "target", "message"),
    [
        ({"limits": (Limit("Y", 0),)}, "A", "mixtures or limits"),
        ({"goal": "match", "value": 1, "constraints": ("A <= B",)}, "A", '"match" or `constraints`'),
        ({"exclude": ({"A": 0},), "candidates": Candidates.of([{"A": 0}])}, "A", "`exclude` or `candidates`"),
        (
            {"knobs": (Knob("A", 0, 1, step=0.5), Knob("B", 1, 9, scale="log"))},
            "A",
            "`step` for 'A' or a log",
        ),
        ({"mixtures": (Mixture(("A", "B"), 1),)}, "A", "mixtures or limits"),
        ({}, "B", "barely varies"),
        ({}, "1e9 + A", "barely varies"),
    ],
)
def test_a_system_that_training_cannot_use_is_refused(changes, target, message):
    problem = replace(Problem("Y", "maximize", (Knob("A", 0, 1), Knob("B", 0, 1))), **changes)
    with pytest.raises(InputError, match=message):
        equation_bank([build_system(problem, {"A": "normal(0, 1)", "B": "0", "Y": target})])


def test_each_task_of_a_family_is_one_member_and_unseen_ones_are_others():
    problem = Problem("Y", "maximize", (Knob("A", 0, 1),))
    family = build_system(
        problem, {"A": "normal(0, 1)", "Y": "slope * A"}, parameters={"slope": "uniform(1, 9)"}
    )
    slopes = []
    for unseen in (False, True):
        simulator, bank = equation_bank([family], unseen=unseen)
        rows = simulator(bank.model[3], jax.random.key(0), np.array([[True, False]]), np.ones((1, 2)), 2)
        # With nothing set, the target's standard deviation is the slope too.
        assert np.asarray(rows[0, :, 1]) == pytest.approx(float(bank.spread[3]), rel=0.05)
        slopes += bank.spread.tolist()
    assert len(set(slopes)) == len(slopes) > 100
