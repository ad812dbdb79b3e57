"""What a log has left untried, and where its runs fail."""

from dataclasses import replace

import numpy as np
import pytest
from pyrsistent import pmap

from core.advice.forecast import assess
from core.analysis.effects import total_effects
from core.analysis.explanation import about_effects
from core.analysis.stopping import covered_shares, gaps, measured_points
from core.problem import Candidates, Knob, Problem
from tests.support.known_beliefs import known_belief

A, B = Knob("a", 0, 1), Knob("b", 0, 1)
TRIED = Problem("y", "maximize", (A, B), designed=True)


def widened(tried, allowed, failed=()):
    """A belief about the problem `allowed`, whose rows all lie within the problem `tried`."""
    return known_belief(allowed, lambda x: x.b, rows=60, failed=map(pmap, failed), within=tried)


@pytest.mark.parametrize(
    ("changes", "share"),
    [
        ({"knobs": (Knob("a", 0, 10), B)}, 0.1),
        ({"knobs": (Knob("a", 0.8, 2), B)}, 1 / 6),
        ({"knobs": (Knob("a", 5, 6), B)}, 0),
        ({"knobs": (Knob("a", 0, 10), B), "constraints": ("a + b <= 2",)}, 0.5),
        ({"knobs": (Knob("a", 0, 10), B), "candidates": Candidates.of([{"a": 0}, {"a": 1}])}, 1),
    ],
)
def test_the_rows_are_measured_against_the_range_that_is_allowed(changes, share):
    belief = widened(TRIED, replace(TRIED, **changes))
    assert covered_shares(belief, measured_points(belief)) == pytest.approx([share, 1], rel=0.15, abs=0.02)
    assert [gap.knob for gap in gaps(belief)] == ["a"] * (share < 1 / 3)


def test_a_failed_run_counts_as_a_try_and_an_effect_is_said_to_cross_the_failures():
    failed = [{"a": a, "b": b} for a in (2, 4, 6, 8, 10) for b in (0, 0.5, 1)]
    belief = widened(TRIED, replace(TRIED, knobs=(Knob("a", 0, 10), B)), failed)
    assert list(gaps(belief)) == []
    effects = dict(zip("ab", total_effects(belief, np.random.default_rng(0))[0], strict=True))
    cautions = " ".join(about_effects(belief, effects, assess(belief, [{"a": 0.5, "b": 1}])[0]))
    assert "likely to fail over part of the range of a." in cautions


@pytest.mark.parametrize(
    ("tried", "changes", "reasons"),
    [
        ("pq", {}, ["no run has tried a = z"]),
        ("pq", {"exclude": (pmap({"a": "z"}),)}, []),
        ("pqrst", {}, []),
    ],
)
def test_an_untried_label_is_a_gap_unless_many_others_were_tried(tried, changes, reasons):
    allowed = replace(TRIED, knobs=(Knob("a", choices=(*tried, "z")), B), **changes)
    belief = widened(replace(allowed, exclude=(pmap({"a": "z"}),)), allowed)
    assert [gap.reason for gap in gaps(belief)] == reasons
