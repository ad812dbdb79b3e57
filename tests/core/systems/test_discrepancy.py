"""Fitting a family's members to measurements, against the dense Gaussian formulas."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from core.systems import discrepancy
from core.systems.discrepancy import ALIKE, Measurements, draw_members

GENERATOR = np.random.default_rng(0)
VALUES, UNIT, SIMULATED = GENERATOR.normal(0, 2, (3, 5))
FEATURES = GENERATOR.normal(0, 2, (5, 3))
# What a gain, an offset and the discrepancy's weights add to the measurements.
DESIGN = np.column_stack([SIMULATED, UNIT, FEATURES])


def accounts():
    """For each fidelity and noise: the joint log density, and the terms' posterior means and variances."""
    for each in ALIKE:
        mean, variances = np.eye(5)[0], np.square([each.gain, each.offset, *[each.discrepancy] * 3])
        for factor, chance in zip(discrepancy._NOISE_FACTORS, discrepancy._NOISE_CHANCES, strict=True):
            covariance = DESIGN * variances @ DESIGN.T + factor**2 * np.eye(5)
            density = stats.multivariate_normal(SIMULATED, covariance).logpdf(VALUES)
            posterior = np.linalg.inv(np.diag(1 / variances) + DESIGN.T @ DESIGN / factor**2)
            shift = posterior @ DESIGN.T @ (VALUES - SIMULATED) / factor**2
            yield density + np.log(each.probability * chance), mean + shift, posterior.diagonal()


def test_the_joint_density_is_that_of_a_multivariate_normal():
    found = Measurements(VALUES, UNIT, FEATURES, ALIKE).log_joint(np.array([SIMULATED, np.nan * SIMULATED]))
    assert found[0] - 2.5 * np.log(2 * np.pi) == pytest.approx([each[0] for each in accounts()])
    assert found[1].max() < -1e8


def test_corrections_have_the_moments_of_the_mixture_of_regressions():
    densities, means, variances = map(np.array, zip(*accounts(), strict=True))
    chances = np.exp(densities - logsumexp(densities))
    mean = chances @ means
    sd = np.sqrt(chances @ (variances + means**2) - mean**2)
    measurements = Measurements(VALUES, UNIT, FEATURES, ALIKE)
    drawn = np.column_stack(
        measurements.correction(np.tile(SIMULATED, (20_000, 1)), np.random.default_rng(1))[:3]
    )
    assert (drawn.mean(0) - mean) / sd == pytest.approx(0, abs=0.04)
    assert drawn.std(0) == pytest.approx(sd, rel=0.06)


def test_members_follow_a_conjugate_posterior_far_from_the_prior():
    seen, sd = np.array([3.0, -2, 0, 1]), 0.1
    members, evidence = draw_members(
        lambda x: stats.norm(seen, sd).logpdf(x).sum(1), 4, np.random.default_rng(0)
    )
    assert members.mean(0) == pytest.approx(seen / (1 + sd**2), abs=0.03)
    assert members.std(0) == pytest.approx(sd / np.hypot(1, sd), rel=0.25)
    assert evidence == pytest.approx(stats.norm(0, np.hypot(1, sd)).logpdf(seen).sum(), abs=1)
