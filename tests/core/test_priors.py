"""The constants that docs/model.md quotes from outside the record of priors."""

import numpy as np

from core.belief import curves
from core.belief.graph import regression
from tests.support.paths import ROOT

PAGE = (ROOT / "docs" / "model.md").read_text(encoding="utf-8")


def test_the_page_gives_the_fixed_constants_of_the_regression():
    # Far out the argument of every Chebyshev polynomial is 1, and so is its value.
    spreads = ", ".join(f"{term:.3g}" for term in curves.terms(np.array(1e9), curves.MOST_TERMS)[1:])
    assert f"relative to that of z | {spreads} |" in PAGE
    assert f"in units of s | {regression.INTERCEPT:g} |" in PAGE
    assert f"prior | k + {regression.degrees(0, 0):g} |" in PAGE
