"""A pass means that the model is of use, and not only that the rows cannot show otherwise."""

import numpy as np
import pytest
from pyrsistent import pmap, pvector

from core.analysis.forecast_scores import CrossValidation, HeldOutRow, Scores, coverage, r_squared
from core.problem import Knob, Problem
from validation.model_checks import judge_model


@pytest.mark.parametrize(
    ("rows", "r2", "held", "fault"),
    [
        (2000, 0.008, 1800, "too little to be of use"),
        (2000, 0.15, 1800, None),
        (15, 0.9, 10, "too narrow"),
        (15, 0.9, 12, None),
    ],
)
def test_slight_skill_and_intervals_that_often_miss_do_not_pass(rows, r2, held, fault):
    groups = np.arange(rows)
    measured, inside = groups - groups.mean(), groups < held
    skill = r_squared(measured, measured * (1 - np.sqrt(1 - r2)), groups)
    listed = pvector(HeldOutRow(at, 0, 0, (0 if holds else 1, 1)) for at, holds in enumerate(inside))
    found = CrossValidation(pmap({"y": Scores(listed, *skill, *coverage(inside, groups))}), 5)
    assert skill[1][0] > 0
    verdict = judge_model(Problem("y", "maximize", (Knob("a", 0, 1),)), found)
    assert verdict.passed == (fault is None) and (fault or "explains") in verdict.verdict
