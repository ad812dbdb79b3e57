"""Neither time nor a measured column takes the place of the knobs, unless the log shows that it should."""

from itertools import product

import numpy as np
import pytest

from core.belief.posterior import believe
from tests.core.belief.network.test_designed import adopted, belief, causes, designed, uniforms
from tests.support.beliefs import normals, predict

ALIASED = "cannot be told from"


def factorial(seed, repeats=1, jitter=0.0):
    """A 5 x 4 grid in standard order, whose results rise almost evenly from the first row to the last."""
    a, b = np.repeat(list(product(np.linspace(-1, 1, 5), np.linspace(-1, 1, 4))), repeats, 0).T
    noise, *errors = normals(seed, 3, len(a))
    return {"A": a + jitter * errors[0], "B": b + jitter * errors[1], "Y": 50 + 24 * a + 4.5 * b + noise}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"repeats": 2}, {"jitter": 0.006}], ids=str)
def test_a_factorial_in_standard_order_gives_the_knobs_their_effects(seed, options):
    found = belief(factorial(seed, **options), "AB")
    assert causes(found) == {"A", "B"}
    assert found.surrogate.diagnostics.drift == 0
    assert predict(found, A=-1, B=1).target.interval == pytest.approx((30.5, 30.5), abs=3)


def test_a_shuffled_factorial_needs_no_caution():
    order = np.random.default_rng(0).permutation(20)
    found = belief({name: values[order] for name, values in factorial(0).items()}, "AB")
    assert causes(found) == {"A", "B"}
    assert ALIASED not in adopted(found)[1]


def test_a_step_along_a_sweep_belongs_to_the_knob():
    a = np.linspace(-1, 1, 30)
    found = belief({"A": a, "Y": 10 * (a > 0.1) + 0.2 * normals(0, 1, 30)[0]}, "A")
    assert predict(found, A=-0.6).target.mean == pytest.approx(0, abs=1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("drifts", [False, True])
def test_repeating_the_first_run_of_a_sweep_tells_a_drift_from_an_effect(seed, drifts):
    a, b, time = np.r_[np.linspace(-1, 1, 30), -1], uniforms(seed, 1, 31)[0], np.linspace(-1, 1.07, 31)
    b[-1] = b[0]
    columns = {"A": a, "B": b, "Y": 70 - 14 * (time if drifts else a) + normals(seed, 1, 31)[0]}
    warnings = adopted(belief({name: values[:30] for name, values in columns.items()}, "AB"))[1]
    assert f"follows A, so a drift of Y with time {ALIASED}" in warnings
    assert "repeat the earliest run" in warnings
    found = belief(columns, "AB")
    assert (found.surrogate.diagnostics.drift > 0.9, "A" in causes(found)) == (drifts, not drifts)
    assert ALIASED not in adopted(found)[1]


@pytest.mark.parametrize("seed", range(4))
def test_a_second_reading_of_the_target_leaves_the_knobs_as_its_causes(seed):
    (a, b), (noise, error) = uniforms(seed, 2, 40), normals(seed, 2, 40)
    y = 50 + 12 * a - 20 * b**2 + 1.5 * noise
    assert causes(belief({"A": a, "B": b, "Y": y, "E": y + 0.2 * error}, "AB")) == {"A", "B"}


@pytest.mark.parametrize("seed", range(4))
def test_side_products_leave_the_knobs_as_the_causes(seed):
    # The noises are made orthogonal, since a chance correlation between them is real evidence of a cause.
    (a, b, c), noise = uniforms(seed, 3, 30), 30**0.5 * np.linalg.qr(normals(seed, 3, 30).T)[0].T
    columns = {
        "Y": 100 * (1 - np.exp(-np.exp(1.2 * a + 0.5 * b + 0.7 * c))) + 1.5 * noise[0],
        "S": np.exp(1.3 * a + 0.6 * c) * (1 + 0.03 * noise[1]),
        "T": 20 + 6 * b + 5 * c + 0.1 * noise[2],
    }
    chances = belief({"A": a, "B": b, "C": c, **columns}, "ABC").parents()
    assert min(chances[knob] for knob in "ABC") > max(chances["S"], chances["T"], 0.5)
    assert max(chances["S"], chances["T"]) < 0.7


@pytest.mark.parametrize("seed", range(3))
def test_an_intermediate_of_one_knob_is_a_cause_if_its_noise_reaches_the_target(seed):
    """All is linear, so only the count of edges shows the direction: as an effect, M needs B and C too."""
    (a, b, c), noise = uniforms(seed, 3, 40), normals(seed, 2, 40)
    m = a + 0.2 * noise[0]
    columns = {"A": a, "B": b, "C": c, "M": m, "Y": 2 * m + b - c + 0.1 * noise[1]}
    assert causes(belief(columns, "ABC")) == {"B", "C", "M"}


@pytest.mark.parametrize("seed", range(3))
def test_knobs_that_wander_do_not_take_the_credit_for_a_drift(seed):
    """Wandering knobs can fit a drift about as well as time does. Each seed must then show the same doubt."""
    log = designed(dict(zip("ABCDEFY", normals(seed, 7, 60).cumsum(1), strict=True)), "ABCDEF")
    found, again = believe(*log, 0), believe(*log, 1)
    assert found.surrogate.diagnostics.drift > 0.25
    assert found.surrogate.diagnostics.drift == pytest.approx(again.surrogate.diagnostics.drift, abs=0.3)
    assert max(found.parents().values()) < 0.9
