"""A policy that was trained on a family, on systems whose optimum is plain from their equations."""

from dataclasses import replace

import numpy as np
import pytest

from core.campaign.state import Campaign
from core.errors import InputError
from core.history import empty_history
from core.policy.trained import TrainedPolicy
from core.problem import Knob, Limit, Problem
from core.systems.system import build_system, measure, member, sample

TEMP, SOLVENT = Knob("temp", 0, 100), Knob("solvent", choices=("water", "THF", "DMF"))
PROBLEM = Problem("Y", "maximize", (TEMP, SOLVENT), designed=True)
PEAK = "10 * exp(-((temp - best) / 15) ** 2) + 3 * (solvent == 'THF')"


def reactor(best, level="0", gain=1):
    equations = {"Y": f"normal({level} + {gain} * ({PEAK}), 0.1)", "waste": "normal(temp, 1)"}
    return build_system(PROBLEM, equations, parameters={"best": best})


FAMILY = reactor("normal(70, 6)")


class Greedy(TrainedPolicy):
    """In place of a network, it takes the best expected gain."""

    def __call__(self, state):
        return state.mean


def campaign_of(problem=PROBLEM, family=FAMILY, system=None, settings=()):
    policy = Greedy("basic", {}, family=family)
    campaign = Campaign(problem, empty_history(problem, family.variables), policy)
    for row, setting in enumerate(settings):
        campaign = campaign.tell(setting, measure(member(system, 0), setting, row))
    return campaign


def at(*temps):
    return [{"temp": temp, "solvent": "THF"} for temp in temps]


def next_run(campaign):
    answer = campaign.ask()
    return answer.options[0], " ".join(answer.warnings)


def test_the_first_experiment_is_at_the_usual_optimum_however_the_knobs_are_listed():
    problem = replace(PROBLEM, knobs=(replace(SOLVENT, choices=("THF", "DMF")), replace(TEMP, low=20)))
    option, _ = next_run(campaign_of(problem))
    assert dict(option.setting) == {"solvent": "THF", "temp": pytest.approx(70, abs=3)}
    assert np.isnan(option.target.mean)
    assert "family" in option.reason


def test_the_first_experiment_keeps_a_limit_that_only_the_family_knows_about():
    option, _ = next_run(campaign_of(replace(PROBLEM, limits=(Limit("waste", high=60),))))
    assert 45 < option.setting["temp"] < 60  # It leaves a margin, since the simulator may be off.


@pytest.mark.parametrize(
    ("system", "temps"),
    [(reactor("80"), (60, 68)), (reactor("80", level="5", gain=0.7), (10, 30, 50, 60, 68, 95))],
    ids=["a member", "another level and size"],
)
def test_runs_on_the_slope_lead_to_this_systems_own_peak(system, temps):
    campaign = campaign_of(system=system, settings=at(*temps))
    option, warnings = next_run(campaign)
    (best,) = campaign.recommend().options
    assert (option.setting["temp"], best.setting["temp"]) == pytest.approx((80, 80), abs=2.5)
    assert "do not look like" not in warnings
    assert best.target == campaign.predict([best.setting])[0].target


def test_rows_that_contradict_the_family_are_named_and_then_decide_alone():
    campaign = campaign_of(system=reactor("15"), settings=at(70, 60, 80, 25, 10))
    option, warnings = next_run(campaign)
    assert "do not look like" in warnings
    assert option.setting["temp"] < 30
    assert campaign.recommend() == replace(campaign, policy=Greedy("basic", {})).recommend()


@pytest.mark.parametrize("slope", [-1, 1])
def test_observations_tell_the_member_despite_a_hidden_cause(slope):
    """Y rises with X in the observations of either member, by 2 more than its true slope."""
    problem = Problem("Y", "maximize", (Knob("X", -2, 2),))
    equations = {"U": "normal(0, 1)", "X": "normal(U, 1)", "Y": "normal(slope * X + 4 * U, 0.3)"}
    family, system = (
        build_system(problem, equations, ["U"], {"slope": x}) for x in ("normal(0, 1)", str(slope))
    )
    campaign = campaign_of(problem, family)
    rows = np.column_stack(list(sample(member(system, 0), {}, 0, 300).values()))
    history = replace(campaign.history, values=rows, was_set=np.zeros(rows.shape, bool))
    assert next_run(replace(campaign, history=history))[0].setting["X"] == pytest.approx(2 * slope, abs=0.2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"knobs": (TEMP,)}, "the knobs solvent, temp, but"),
        ({"target": "waste"}, "the target 'waste'"),
        ({"knobs": (Knob("temp", 273, 373), SOLVENT)}, "from 0 to 100"),
        ({"knobs": (TEMP, Knob("solvent", choices=("THF", "oil")))}, "only as 'water', 'THF', 'DMF'"),
        ({"knobs": (TEMP, Knob("solvent", 0, 2))}, "only as 'water'"),
        ({"knobs": (Knob("temp", choices=("hot", "cold")), SOLVENT)}, "only as a number"),
    ],
)
def test_other_knobs_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        campaign_of(replace(PROBLEM, **changes))
