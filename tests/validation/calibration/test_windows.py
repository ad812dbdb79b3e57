"""The truth that windows are judged by, the baseline, and that each check can fail."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.support.window_results import AFTER, GOOD_WINDOW
from validation.calibration.largest_box import largest_box, volume_of
from validation.calibration.response_surface import DEMANDS, normal_scores, quadratic_windows
from validation.calibration.window_processes import Verdict, process
from validation.calibration.windows import PROCESSES, Widened, window_checks


@pytest.mark.parametrize("knobs", [2, 3, 4])
def test_the_largest_box_in_a_ball_is_its_inscribed_cube(knobs):
    box = largest_box(lambda points: 10 * (0.4 - np.linalg.norm(points - 0.47, axis=1)), knobs)
    assert volume_of(box) == pytest.approx((0.8 / knobs**0.5) ** knobs, rel=0.01)


def test_the_true_chance_is_the_share_of_runs_that_meet_the_specifications():
    made = process(1, 6)
    points = made.random_points(4000)
    outputs = made.measure(points)
    met = ((outputs >= made.ends[0]) & (outputs <= made.ends[1])).all(1)
    chances = stats.norm.cdf(made.scores(points))
    doubtful = np.abs(chances - 0.6) < 0.3
    assert met[doubtful].mean() == pytest.approx(chances[doubtful].mean(), abs=1.5 / doubtful.sum() ** 0.5)


def test_with_many_runs_the_quadratic_finds_the_true_box_of_a_quadratic():
    made = process(1, 0)
    points = made.random_points(5000)
    verdict = made.judge(quadratic_windows(points, made.measure(points), made.ends)[0])
    assert (verdict.share, verdict.worst) == pytest.approx((1, 0.9), abs=0.04)
    assert normal_scores(np.array(3.0), 24) == pytest.approx(stats.norm.ppf(stats.t.cdf(3, 24)), abs=0.01)


@pytest.mark.parametrize(
    ("change", "failing"),
    [
        ({}, []),
        ({"window": Verdict(0.95, 0.84)}, [0]),
        ({"window": Verdict(0.45, 0.9)}, [1]),
        ({"window": Verdict(0, None)}, [0, 1, 2]),
        ({"quadratic": (Verdict(0.7, 0.86),) * len(DEMANDS)}, [2]),
        ({"widened": Widened(AFTER | {"balanced": AFTER["window"]}, 2, 1)}, [3]),
        ({"widened": Widened(AFTER | {"random": AFTER["window"]}, 2, 1)}, [4]),
        ({"widened": Widened(AFTER, 3.1, 1)}, [5]),
    ],
)
def test_each_check_can_fail(change, failing):
    checks = window_checks([replace(GOOD_WINDOW, **change)] * PROCESSES)
    assert [at for at, check in enumerate(checks) if not check.passed] == failing
