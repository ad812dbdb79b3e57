"""A factorisation that fails is reported."""

import numpy as np
import pytest

from core.belief import linalg
from core.errors import RunError


@pytest.mark.parametrize(
    "matrix", [[[1.0, 2], [2, 1]], [[1.0, np.nan], [np.nan, 1]]], ids=["indefinite", "nan"]
)
def test_a_covariance_that_cannot_be_factored_raises(matrix):
    with pytest.raises(RunError, match="could not be built"):
        linalg.inverse_root(np.array(matrix))
