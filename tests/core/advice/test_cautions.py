"""Which variables count as tested."""

import numpy as np
import pytest

from core.advice import cautions
from core.problem import Knob, Problem
from tests.support.beliefs import belief_of, normals

PROBLEM = Problem("Y", "maximize", (Knob("A", -3, 3), Knob("B", -3, 3), Knob("L", choices=("p", "q"))))
NAN = np.nan


@pytest.mark.parametrize(
    ("a", "labels", "measured", "expected"),
    [
        ([1, 1, 1], [0, 0, 0], [1, 1, 1], ""),
        ([1, 1.1, 1.2], [1, 1, 1], [1, 1, 1], ""),
        ([1, 1, 2], [0, 0, 0], [1, 1, 1], "A"),
        ([1, 1, NAN], [0, 0, 0], [1, 1, 1], "A"),
        ([1, 1, 1], [0, 1, 0], [1, 1, 1], "L"),
        ([1, 1, 2], [0, 0, 1], [1, 1, NAN], ""),
    ],
)
def test_a_knob_is_tested_only_if_measured_experiments_vary_it(a, labels, measured, expected):
    natural, b, y = normals(0, 3, 33)
    last, y[30:] = np.arange(33) >= 30, y[30:] * measured
    chosen = np.r_[[NAN] * 30, a]
    columns = {
        "A": np.where(np.isnan(chosen), natural, chosen),
        "B": b,
        "L": np.r_[b[:30] > 0, labels],
        "Y": y,
    }
    belief = belief_of(
        PROBLEM, columns, was_set={"A": ~np.isnan(chosen), "L": last}, levels={"L": ("p", "q")}
    )
    assert cautions.tested_variables(belief) == set(expected)
    assert cautions.observed_only(belief, "ABL") == sorted(set("ABL") - set(expected))
