"""Stored policies score as they did. scores.json is what the release that stored each one computed."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from cbo_cli.storage.stored_policies import aim_cautions, load_policy
from core.policy.aims import AIMS
from core.policy.features import describe
from tests.support.outlooks import made_up_outlook

HERE = Path(__file__).parent
SCORES = json.loads((HERE / "scores.json").read_bytes())


def scores(policy, case, **changes):
    return policy(describe(made_up_outlook(5, 7, case)._replace(**changes)))


@pytest.mark.parametrize("run", SCORES)
def test_a_policy_gives_the_scores_that_it_gave(run):
    policy = load_policy(str(HERE / "stored" / run))
    for case, then in enumerate(SCORES[run]):
        assert_allclose(scores(policy, case, **then["outlook"]), then["scores"], rtol=1e-4, atol=1e-4)


def test_where_every_knob_is_set_it_hears_of_fewer_trials():
    policy, then = load_policy(str(HERE / "stored" / "attention")), SCORES["attention"][3]
    assert then["outlook"]["trials_left"] == pytest.approx(6 + 0.1 * (60 - 6))
    designed = then["outlook"] | {"trials_left": 60, "always_set": 1.0}
    assert_allclose(scores(policy, 3, **designed), then["scores"], rtol=1e-4, atol=1e-4)


def test_asked_for_causes_it_explores_and_the_user_is_warned():
    policy = load_policy(str(HERE / "stored" / "attention"))
    assert_allclose(scores(policy, 0, aim=AIMS["causes"]), scores(policy, 0, aim=AIMS["explore"]))
    assert "'causes'" in aim_cautions(policy, "causes")[0]
    assert not aim_cautions(policy, "explore")
