from types import SimpleNamespace

import numpy as np
import pytest

from core.errors import InputError
from core.policy.policies import rule_named, usual_spelling

STATE = SimpleNamespace(mean=np.array([1.0, 0.5, 0.0]), spread=np.array([0.0, 2.0, 4.0]))


@pytest.mark.parametrize(
    ("names", "scores"),
    [(["ucb:0", "greedy"], [1, 0.5, 0]), (["ucb:0.25"], [1, 1, 1]), (["ucb:2", "ucb"], [1, 4.5, 8])],
)
def test_a_rule_adds_k_standard_deviations(names, scores):
    for name in names:
        assert rule_named(name)(STATE).tolist() == scores


@pytest.mark.parametrize("k", ["", "K", "-1", "nan", "inf", "0,5", "1:2", "1e300"])
def test_a_bad_k_is_named_with_the_remedy(k):
    with pytest.raises(InputError, match=f"'ucb:{k}'.*as in ucb:0.5"):
        rule_named(f"ucb:{k}")


def test_one_rule_has_one_spelling():
    given = ["ucb:.50", "ucb:1.0", "ucb:10", "ucb:-0", "ucb", "botorch"]
    assert list(map(usual_spelling, given)) == ["ucb:0.5", "ucb:1", "ucb:10", "ucb:0", "ucb", "botorch"]
