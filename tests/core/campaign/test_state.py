"""The parts of a campaign can be replaced one at a time."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cbo_cli import Study
from core.belief.posterior import believe
from core.campaign.recommend import recommend
from core.campaign.state import Campaign
from core.policy.policies import RULES
from core.priors import PRIORS
from tests.support.beliefs import history_of, maximise_y, normals
from tests.support.known_beliefs import believe_with
from validation.regret.campaign import Causal


def line(rows=40):
    x, y = normals(0, 2, rows)
    return {"X": x, "Y": x + 0.3 * y}


def test_any_surrogate_can_be_searched():
    usual = believe(maximise_y("X"), history_of(line()), 0).surrogate

    def draws(points, generator=None):
        return np.nan_to_num(9 - 50 * (points - 0.75) ** 2) * np.ones((1, 1, len(usual.baseline)))

    parabola = SimpleNamespace(**vars(usual), draws=draws, run_variance=usual.run_variance)
    belief = believe_with(lambda inputs, generator: parabola, maximise_y("X"), history_of(line()))
    assert recommend(belief, 0).options[0].setting["X"] == pytest.approx(1.5, abs=0.05)


def test_a_prior_can_be_varied():
    campaign = Campaign(maximise_y("X"), history_of(line()), RULES["greedy"])
    graph, confounding = replace(PRIORS.graph, target_as_cause=-30.0), replace(PRIORS.confounding, spurious=0)
    certain = replace(PRIORS, graph=graph, confounding=confounding)
    assert campaign.belief.parents()["X"] < 0.9
    assert replace(campaign, priors=certain).belief.parents()["X"] > 0.999


@pytest.mark.parametrize("designed", [False, True])
def test_the_benchmarks_get_what_a_study_gets(designed):
    rows = [{"X": x, "Y": y} for x, y in zip(*line().values(), strict=True)]
    study = Study(rows, maximise_y("X", designed=designed), policy="ucb", seed=5)
    method = Causal(study.problem, 5, RULES["ucb"])
    assert method.propose(study.history, 7).setting == study.ask(trials_left=7)[0].setting
    assert method.conclude(study.history).interval == study.best().target.interval


def test_telling_leaves_the_old_campaign_as_it_was():
    before = Campaign(maximise_y("X"), history_of(line()), RULES["greedy"])
    asked = before.ask()
    after = before.tell({"X": 2.0}, {"Y": 1.9})
    assert (len(before.history), len(after.history)) == (40, 41)
    assert before.ask() == asked
