"""The basis functions of a curve, against NumPy's polynomials and the kernel that they stand for."""

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebvander
from numpy.testing import assert_allclose, assert_array_equal

from core.belief import curves
from core.priors import PRIORS

Z = np.array([-1e3, -2.2, -0.3, 0.4, 1.7, 50])


def outside(z, low=-2.0, high=2.0):
    return np.maximum(low - z, 0), np.maximum(z - high, 0)


def kernel(z, part, bend=4.0, count=14):
    features = np.array(curves.curve_features(z, outside(z), bend, count))
    return features.T * curves.curve_shares(bend, count, PRIORS.mechanism)[part] @ features


def test_the_curves_are_chebyshev_polynomials_of_the_squashed_value():
    assert_allclose(curves.chebyshev(Z, 3.0, 14), chebvander(Z / np.hypot(3, Z), 14).T[1:], atol=1e-12)


def test_the_scored_terms_are_a_line_and_multiples_of_those_polynomials():
    line, *bends = curves.terms(Z, curves.MOST_TERMS)
    assert_array_equal(line, Z)
    ratios = bends / chebvander(Z / np.hypot(curves.SHORT_BEND, Z), curves.MOST_TERMS).T[2:]
    assert_allclose(np.ptp(ratios, axis=1), 0, atol=1e-12)
    assert_array_equal(curves.terms(Z, 3), [line, *bends[:2]])


@pytest.mark.parametrize(
    ("part", "length"), [*enumerate(PRIORS.mechanism.length_scales, curves.SMOOTH)], ids=str
)
def test_a_smooth_part_is_a_squared_exponential_process_in_the_angle(part, length):
    z = np.linspace(-2, 2, 21)
    distances = 4 * np.subtract.outer(np.arctan(z / 4), np.arctan(z / 4))
    difference = kernel(z, part, count=60) - np.exp(-((distances / length) ** 2) / 2)
    assert np.ptp(difference) < 1e-3  # The intercept supplies the constant.


def test_the_trend_has_a_slope_of_one_and_levels_off():
    near, far, farther = np.sqrt(kernel(np.array([1e-3, 1e2, 1e4]), curves.TREND).diagonal())
    assert near == pytest.approx(1e-3)
    assert far == pytest.approx(farther, rel=0.01)


def test_a_change_of_slope_has_no_variance_inside_the_data_and_ever_more_beyond():
    z = np.array([-5.0, -3, -2, 0, 2, 3, 5])
    assert_allclose(np.sqrt(kernel(z, curves.BEYOND).diagonal()), [3, 1, 0, 0, 0, 1, 3])


def test_a_shift_beyond_the_data_leaves_the_inside_and_the_other_end_alone():
    z = np.array([-4.0, -2, 0, 2, 3, 6])
    features = np.array(curves.shift_features(z, outside(z)))
    covariance = features.T * curves.BEYOND_SHARES @ features
    assert not covariance[1:4].any() and not covariance[0, 4:].any()
    assert 0 < covariance[4, 4] < covariance[0, 0] < covariance[5, 5]
    assert (curves.CONFOUNDED_SHARES @ features**2 > 0).all()


def test_a_curve_that_is_cut_down_keeps_the_variance_of_its_bends():
    parts, count = np.array([0, 0, 0.3, 0.45, 0.02, 0]), curves.MOST_TERMS
    bends, variances = (
        np.array(curves.terms(Z, count)[1:]),
        curves.term_variances(count, parts, PRIORS.mechanism),
    )
    whole = parts @ curves.curve_shares(curves.SHORT_BEND, count, PRIORS.mechanism)
    polynomials = chebvander(Z / np.hypot(curves.SHORT_BEND, Z), count)[:, 2:]
    assert_allclose(bends.T * variances[1:] @ bends, polynomials * whole[4:] @ polynomials.T)


def test_bounding_keeps_small_values_and_the_order():
    assert curves.bounded(np.array(0.1)) == pytest.approx(0.1, rel=1e-3)
    assert (np.diff([-4, *curves.bounded(Z), 4]) > 0).all()
