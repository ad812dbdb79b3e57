"""Guesses shape the first experiments, fade, and never bear on a forecast."""

from dataclasses import replace

import numpy as np
import pytest

from core.campaign.state import Campaign
from core.errors import InputError
from core.history import empty_history
from core.policy.policies import UpperBound
from core.problem import Knob, Problem

KNOBS = Knob("A", 0, 100), Knob("B", 0, 1), Knob("L", choices=tuple("pqrstu"))


def campaign_with(guesses, seed=0, **options):
    knobs = tuple(replace(knob, guess=guesses.get(knob.name)) for knob in KNOBS)
    problem = Problem("Y", "maximize", knobs, designed=True, **options)
    return Campaign(problem, empty_history(problem, "ABLY"), UpperBound(1.0), seed)


def truth(setting):
    return (setting["L"] == "s") - 4 * (setting["A"] / 100 - 0.8) ** 2 - 2 * (setting["B"] - 0.3) ** 2


def run(campaign, batches, size=2):
    for _ in range(batches):
        for option in campaign.ask(size).options:
            campaign = campaign.tell(option.setting, {"Y": truth(option.setting)})
    return campaign


def test_the_first_design_starts_at_the_guesses_and_still_spreads():
    settings = [option.setting for option in campaign_with({"A": 80, "L": ("s", "t")}).ask(8).options]
    assert settings[0]["A"] == 80
    assert all(one["L"] in "st" and abs(one["A"] - 80) < 30 for one in settings[::2])
    assert min(one["A"] for one in settings) < 30
    assert len({one["L"] for one in settings}) >= 5


def test_a_guess_that_breaks_a_rule_is_not_suggested():
    options = campaign_with({"A": 80, "B": 0.9}, constraints=("A + 100 * B <= 100",)).ask(4).options
    assert all(one.setting["A"] + 100 * one.setting["B"] <= 100 + 1e-6 for one in options)


def test_a_good_guess_improves_the_first_runs():
    good, none = (
        np.mean([run(campaign_with(guesses, seed), 4).history.values[:, -1] for seed in range(2)])
        for guesses in ({"A": 75, "B": 0.4, "L": "s"}, {})
    )
    assert good > none + 0.3


def test_a_bad_guess_is_outgrown_and_bends_no_forecast():
    misled = run(campaign_with({"A": 10, "B": 0.9, "L": "p"}), 8, 3)
    best = misled.recommend().options[0]
    assert truth(best.setting) > 0.95
    assert replace(campaign_with({}), history=misled.history).recommend().options[0] == best


@pytest.mark.parametrize(("knob", "guess"), [(0, 101), (0, "hot"), (0, (1, 2)), (2, "z"), (2, ()), (2, 3)])
def test_a_guess_must_be_a_value_of_its_knob(knob, guess):
    with pytest.raises(InputError, match="guess"):
        replace(KNOBS[knob], guess=guess)
