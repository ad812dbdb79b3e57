"""The aim `causes` in a log of observations."""

import numpy as np

from cbo_cli.storage.stored_policies import load_policy
from core.campaign.state import Campaign
from core.history import History
from core.problem import Knob, Problem

PROBLEM = Problem("Y", "maximize", tuple(Knob(name, -2, 3) for name in "ABC"))


def test_its_runs_set_about_two_knobs_in_three_to_either_end():
    rows = np.random.default_rng(0).normal(size=(40, 4)) @ (np.eye(4) + np.eye(4, k=3))
    campaign = Campaign(
        PROBLEM, History(tuple("ABCY"), rows, np.zeros(rows.shape, bool)), load_policy("pretrained")
    )
    settings = [option.setting for option in campaign.ask(12, aim="causes").options]
    assert {(name, x) for each in settings for name, x in each.items()} == {
        (n, x) for n in "ABC" for x in (-2, 3)
    }
    assert 1.5 < np.mean([len(each) for each in settings]) < 2.7
